package browser_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/fermata/fermata/internal/test/testenv/browser"
)

func TestTabRunsScriptsFromLoopback(t *testing.T) {
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, `<!doctype html><script>document.title = 6 * 7</script>`)
	}))
	t.Cleanup(site.Close)

	tab := browser.Tab(browser.Start(t), t)
	if err := chromedp.Do(tab, chromedp.Navigate(site.URL)); err != nil {
		t.Fatal(err)
	}
	if title, err := chromedp.Run(tab, chromedp.Title()); err != nil || title != "42" {
		t.Errorf("title = %q, %v; want 42", title, err)
	}
}
