// Package browser gives tests a headless Chromium to drive with chromedp.
package browser

import (
	"cmp"
	"context"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/fermata/fermata/internal/test/testenv"
)

// patience ends a wait for something that never appears on the page.
const patience = 2 * time.Minute

// Start launches Chromium with an empty profile until the test ends, and
// returns the chromedp context of its first tab. It uses the program named in
// FERMATA_TEST_CHROMIUM or else one on PATH, and skips the test if there is none.
// Launching takes a second or more, so let subtests share it through [Tab].
func Start(t testing.TB) context.Context {
	t.Helper()
	program := cmp.Or(os.Getenv("FERMATA_TEST_CHROMIUM"), find())
	if program == "" {
		testenv.Missing(t, "Chromium (install it, or name it in FERMATA_TEST_CHROMIUM)")
	}
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(program),
		chromedp.DisableGPU,
		chromedp.WindowSize(1280, 800),
		chromedp.Flag("disable-quic", true),
		chromedp.Flag("disable-component-update", true),
		// Tests stay on loopback, and so does whatever the browser does unasked.
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"),
		// Chromium refuses to start as root with its sandbox on.
		chromedp.Flag("no-sandbox", os.Geteuid() == 0),
	)
	allocator, stop := chromedp.NewExecAllocator(context.Background(), options...)
	t.Cleanup(stop)
	return Tab(allocator, t)
}

// Tab opens a tab, until the test ends, in the browser that [Start] returned.
// Actions on it fail once it is two minutes old.
func Tab(browser context.Context, t testing.TB) context.Context {
	t.Helper()
	tab, closeTab := chromedp.NewContext(context.WithoutCancel(browser)) // each tab has its own time limit
	t.Cleanup(closeTab)
	if err := chromedp.Do(tab); err != nil {
		t.Fatalf("opening a tab in Chromium: %v", err)
	}
	tab, cancel := context.WithTimeout(tab, patience)
	t.Cleanup(cancel)
	return tab
}

func find() string {
	for _, name := range []string{"chromium", "chromium-browser", "google-chrome"} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	return ""
}
