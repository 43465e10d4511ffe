package ui_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/test/testenv/browser"
	"github.com/fermata/fermata/server"
	"github.com/fermata/fermata/store"
	"github.com/fermata/fermata/store/memory"
)

// prefix is where every test mounts its server, so none passes unless the page works under one.
const prefix = "/some/where"

// page is a tab on the inspector of a server of its own. Elements are named by
// XPath, and each action waits for its element.
type page struct {
	t      *testing.T
	tab    context.Context
	url    string
	store  store.Store
	graphs []fermata.AnyGraph
	// release lets the nodes that wait at the gate go on.
	release func()
	// requested holds the URL of every request, as its keys.
	requested *sync.Map
}

func open(chromium context.Context, t *testing.T, adjust func(*server.Config)) *page {
	t.Helper()
	gate := make(chan struct{})
	p := &page{t: t, store: memory.New(), graphs: graphs(t, gate), release: func() { close(gate) }, requested: &sync.Map{}}
	config := server.Config{Store: p.store, Graphs: p.graphs, Logger: slog.New(slog.DiscardHandler)}
	if adjust != nil {
		adjust(&config)
	}
	s := must(server.New(t.Context(), config))
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if p.requested.Store(r.URL.String(), true); !strings.HasPrefix(r.URL.Path, prefix) {
			t.Errorf("the page asked for %s, which is outside its prefix", r.URL)
		}
		http.StripPrefix(prefix, s).ServeHTTP(w, r)
	}))
	t.Cleanup(func() {
		_ = s.Shutdown(t.Context()) // which has ended, so runs that are still going are stopped
		web.Close()
	})
	p.url, p.tab = web.URL+prefix, browser.Tab(chromium, t)
	p.watchConsole()
	return p
}

// watchConsole fails the test on an exception, or on anything that the content security policy had to block.
func (p *page) watchConsole() {
	ctx, stop := context.WithCancel(p.tab)
	messages := chromedp.Console(ctx)
	var watching sync.WaitGroup
	watching.Go(func() {
		for message, err := range messages {
			if err == nil && message.Source != "network" && (message.IsException() || message.Type == "error") {
				p.t.Errorf("in the console: %s", message)
			}
		}
	})
	p.t.Cleanup(func() {
		stop()
		watching.Wait()
	})
}

func (p *page) do(what string, steps ...chromedp.Action[chromedp.Void]) {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.tab, 40*time.Second)
	defer cancel()
	if err := chromedp.Do(ctx, steps...); err != nil {
		text, _ := chromedp.Run(p.tab, chromedp.Evaluate[string]("document.body.innerText"))
		p.t.Fatalf("%s: %v\nThe page says:\n%.1500s", what, err, text)
	}
}

// script waits until a function of the first element at a path returns true. It
// looks the element up and acts in one go, as the page may redraw at any time.
func (p *page) script(path, function string) {
	p.t.Helper()
	expression := fmt.Sprintf(`(%s)(document.evaluate(%s, document, null, XPathResult.FIRST_ORDERED_NODE_TYPE).singleNodeValue)`,
		function, must(json.Marshal(path)))
	p.do(path, chromedp.Func(func(ctx context.Context, _ *chromedp.Target) error {
		// chromedp.Poll gives up if the page is replaced while it waits.
		for tick := time.Tick(20 * time.Millisecond); ; <-tick {
			done, err := chromedp.Run(ctx, chromedp.Evaluate[bool](expression))
			if done {
				return nil
			} else if ctx.Err() != nil {
				return errors.Join(ctx.Err(), err)
			}
		}
	}))
}

func (p *page) visit(view string) {
	p.t.Helper()
	p.do("visit "+view, chromedp.Navigate("about:blank"), chromedp.Navigate(p.url+"/ui#/"+view))
}

func (p *page) sees(paths ...string) {
	p.t.Helper()
	for _, path := range paths {
		p.script(path, `e => !!e?.checkVisibility()`)
	}
}

func (p *page) lacks(path string) {
	p.t.Helper()
	p.script(path, `e => !e`)
}

func (p *page) click(path string) {
	p.t.Helper()
	p.script(path, `e => !!e?.checkVisibility() && !e.matches(":disabled") &&
		(e.dispatchEvent(new MouseEvent("click", {bubbles: true, cancelable: true})), true)`)
}

// fill replaces what a control holds, by typing.
func (p *page) fill(path, text string) {
	p.t.Helper()
	p.script(path, `e => !!e && (e.focus(), e.select(), document.activeElement === e)`)
	p.press(text)
}

func (p *page) press(keys string) {
	p.t.Helper()
	p.do("press "+keys, chromedp.KeyEvent(keys))
}

// run starts a thread as another program on the same store would.
func (p *page) run(graph, thread, input string) fermata.Snapshot[fermata.Values] {
	write := func(values *fermata.Values) { must(values, json.Unmarshal([]byte(input), values)) }
	return must(p.thread(graph, thread).Run(p.t.Context(), write))
}

func (p *page) thread(graph, id string) *fermata.Thread[fermata.Values] {
	i := slices.IndexFunc(p.graphs, func(g fermata.AnyGraph) bool { return g.Name() == graph })
	return p.graphs[i].JSON().Thread(p.store, id).With(fermata.Options{Wait: true})
}

// holds checks the JSON of a field, once whatever is running on the thread has ended.
func (p *page) holds(graph, thread, field, want string) {
	p.t.Helper()
	if got := string(must(p.thread(graph, thread).Continue(p.t.Context())).State[field]); got != want {
		p.t.Errorf("%s is %s, want %s", field, got, want)
	}
}

func text(part string) string   { return fmt.Sprintf(`//*[text()[contains(., '%s')]]`, part) }
func button(name string) string { return fmt.Sprintf(`//button[normalize-space()='%s']`, name) }
func anchor(name string) string {
	return fmt.Sprintf(`//a[starts-with(normalize-space(), '%s')]`, name)
}
func control(label string) string {
	return fmt.Sprintf(`//label[.='%s']/following-sibling::*[1]`, label)
}
func card(part string) string { return fmt.Sprintf(`//article[contains(., '%s')]`, part) }
func status(name string) string {
	return fmt.Sprintf(`//header/*[contains(@class, 'status')][.='%s']`, name)
}
func panel(title string) string {
	return fmt.Sprintf(`//section[header/h2[starts-with(., '%s')]]`, title)
}
func lit(node, light string) string {
	return fmt.Sprintf(`//*[@data-node='%s'][contains(@class, '%s')]`, node, light)
}

// row is the nth row, from the top, of those that hold all the parts.
func row(n int, parts ...string) string {
	return fmt.Sprintf(`(//*[@data-row][contains(., '%s')])[%d]`, strings.Join(parts, `')][contains(., '`), n)
}
