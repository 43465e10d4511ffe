package ui_test

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/test/testenv/browser"
	"github.com/fermata/fermata/internal/test/testenv/stores"
	"github.com/fermata/fermata/server"
	"github.com/fermata/fermata/store"
)

// prefix is where every test mounts its server, so none passes unless the page works under one.
const prefix = "/some/where"

const wait = 40 * time.Second

// page is a tab on the inspector of a server of its own. Elements are named by
// XPath, and each action waits for its element.
type page struct {
	*world
	t      *testing.T
	tab    context.Context
	url    string
	store  store.Store
	graphs []fermata.AnyGraph
	// requested holds the URL of every request, as its keys.
	requested sync.Map
	// network, if set, stands between the page and the server.
	network atomic.Pointer[middleware]
}

// setup is how a test's server differs from one replica on a store in memory.
type setup struct {
	// replicas serves from two, in turns, on PostgreSQL.
	replicas bool
	adjust   func(*server.Config)
}

func open(chromium context.Context, t *testing.T, how setup) *page {
	t.Helper()
	fixture, count := stores.Memory(t), 1
	if how.replicas {
		fixture, count = stores.Postgres(t), 2
	}
	p := &page{t: t, world: newWorld(), store: fixture.Open(t)}
	p.graphs = graphs(t, p.world)
	var replicas []*server.Server
	for range count {
		config := server.Config{Store: fixture.Open(t), Graphs: p.graphs, Logger: slog.New(slog.DiscardHandler)}
		if how.adjust != nil {
			how.adjust(&config)
		}
		replicas = append(replicas, must(server.New(t.Context(), config)))
	}
	var turn atomic.Int64
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if p.requested.Store(r.URL.String(), true); !strings.HasPrefix(r.URL.Path, prefix) {
			t.Errorf("the page asked for %s, which is outside its prefix", r.URL)
		}
		replica := http.StripPrefix(prefix, replicas[int(turn.Add(1))%count])
		if network := p.network.Load(); network != nil {
			(*network)(w, r, replica)
		} else {
			replica.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(func() {
		for _, replica := range replicas {
			_ = replica.Shutdown(t.Context()) // which has ended, so runs that are still going are stopped
		}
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
	ctx, cancel := context.WithTimeout(p.tab, wait)
	defer cancel()
	if err := chromedp.Do(ctx, steps...); err != nil {
		text, _ := chromedp.Run(p.tab, chromedp.Evaluate[string]("document.body.innerText"))
		p.t.Fatalf("%s: %v\nThe page says: %.1500s", what, err, strings.Join(strings.Fields(text), " "))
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
		for tick := time.Tick(50 * time.Millisecond); ; <-tick {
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

func (p *page) reload() {
	p.t.Helper()
	p.do("reload", chromedp.Reload())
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

// submit sends the form that has the focus, from the keyboard.
func (p *page) submit() {
	p.t.Helper()
	p.do("submit", chromedp.KeyEvent(kb.Enter, chromedp.KeyModifiers(chromedp.ModifierCtrl)))
}

// contains waits until a control holds a text.
func (p *page) contains(path, text string) {
	p.t.Helper()
	p.script(path, fmt.Sprintf(`e => e?.value === %s`, must(json.Marshal(text))))
}

// inView waits until an element can be seen without scrolling.
func (p *page) inView(path string) {
	p.t.Helper()
	p.script(path, `e => { const box = e?.getBoundingClientRect()
		return !!box && e.contains(document.elementFromPoint(box.x + box.width / 2, box.y + box.height / 2)) }`)
}

type point struct{ X, Y float64 }

// centre returns where in the window an element is.
func (p *page) centre(path string) point {
	p.t.Helper()
	p.script(path, `e => { const box = e?.getBoundingClientRect()
		return !!box && !!(window.centre = {X: box.x + box.width / 2, Y: box.y + box.height / 2}) }`)
	return must(chromedp.Run(p.tab, chromedp.Evaluate[point]("window.centre")))
}

// pointAt rests the real pointer on an element.
func (p *page) pointAt(path string) point {
	p.t.Helper()
	at := p.centre(path)
	p.do("point at "+path, chromedp.MouseEvent(chromedp.MouseMoved, at.X, at.Y))
	return at
}

// clickAt clicks whatever is there by now.
func (p *page) clickAt(at point) {
	p.t.Helper()
	p.do("click", chromedp.MouseClickXY(at.X, at.Y))
}

func (p *page) resize(width, height int64) {
	p.t.Helper()
	p.do("resize", chromedp.EmulateViewport(width, height))
}

// did checks all that has been done to the world.
func (p *page) did(want ...string) {
	p.t.Helper()
	if got := p.effects(); !slices.Equal(got, want) {
		p.t.Errorf("the effects are %q, want %q", got, want)
	}
}

// run starts a thread as another program on the same store would.
func (p *page) run(graph, thread, input string) fermata.Snapshot[fermata.Values] {
	return must(p.thread(graph, thread).Run(p.t.Context(), writing(input)))
}

// post calls the API as another client would.
func (p *page) post(path, body string) {
	p.t.Helper()
	request := must(http.NewRequestWithContext(p.t.Context(), http.MethodPost, p.url+path, strings.NewReader(body)))
	request.Header.Set("Content-Type", "application/json")
	request.Close = true
	reply, err := http.DefaultClient.Do(request)
	if err != nil {
		p.t.Fatal(err)
	}
	defer reply.Body.Close()
	if reply.StatusCode >= 300 {
		p.t.Fatalf("POST %s: %s", path, must(io.ReadAll(reply.Body)))
	}
}

// fail is run for a thread that is to fail.
func (p *page) fail(graph, thread, input string) {
	p.t.Helper()
	if _, err := p.thread(graph, thread).Run(p.t.Context(), writing(input)); err == nil {
		p.t.Fatalf("%s did not fail", thread)
	}
}

func writing(input string) func(*fermata.Values) {
	return func(values *fermata.Values) { must(values, json.Unmarshal([]byte(input), values)) }
}

// saying is the input of an agent that is told something.
func saying(text string) string {
	return fmt.Sprintf(`{"messages":[{"id":%q,"role":"user","text":%s}]}`, rand.Text(), must(json.Marshal(text)))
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

// text is the innermost element that holds some text.
func text(part string) string {
	return fmt.Sprintf(`//*[contains(., '%s')][not(*[contains(., '%[1]s')])]`, part)
}
func button(name string) string { return fmt.Sprintf(`//button[normalize-space()='%s']`, name) }
func anchor(name string) string {
	return fmt.Sprintf(`//a[starts-with(normalize-space(), '%s')]`, name)
}
func control(label string) string {
	return fmt.Sprintf(`//label[.='%s']/following-sibling::*[1]`, label)
}
func card(part string) string { return fmt.Sprintf(`//article[contains(., '%s')]`, part) }
func fault(label, message string) string {
	return fmt.Sprintf(`//*[label='%s']/*[@role='alert'][.='%[1]s %s.']`, label, message)
}
func status(name string) string {
	return fmt.Sprintf(`//header//*[contains(@class, 'status')][.='%s']`, name)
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
