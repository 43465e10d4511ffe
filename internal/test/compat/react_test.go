package compat_test

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/fermata/fermata/internal/test/testenv/browser"
	"github.com/fermata/fermata/server"
)

// hooks are the builds of the chat page.
var hooks = []struct {
	name, entry string
	flags       []string
	classic     bool
}{
	{"langchain-react", "current.tsx", nil, false},
	{"langgraph-sdk", "classic.tsx", nil, true},
	{"langgraph-sdk-of-agent-chat-ui", "classic.tsx", []string{"--alias:@langchain/langgraph-sdk=langgraph-sdk-1.8"}, true},
}

func TestUseStream(t *testing.T) {
	t.Parallel()
	installed(t, jsDir, "node_modules/react")
	chromium := browser.Start(t)
	for _, hook := range hooks {
		t.Run(hook.name, func(t *testing.T) {
			// The page has an origin of its own, as a front end does.
			site := servePage(t, bundle(t, hook.entry, append(hook.flags, "--minify")...))
			api := serve(t, server.Config{Origins: []string{site}, BundleApprovals: hook.classic})
			play := func(name string, scene func(*page)) {
				t.Run(name, func(t *testing.T) {
					p := &page{t, browser.Tab(chromium, t), api}
					p.do(chromedp.Navigate(site + "?" + url.Values{"api": {api}, "key": {apiKey}}.Encode()))
					scene(p)
				})
			}
			play("tokens", streamTokens)
			play("stop", stopAReply)
			play("approvals", decideOnToolCalls)
			play("moving on", ignoreAToolCall)
			play("edit", editAMessage)
			if hook.classic {
				play("branches", switchBranches)
				play("resolve", resolveAToolCall)
				play("approvals together", approveCallsTogether)
			} else {
				play("approvals in turn", approveCallsInTurn)
			}
		})
	}
}

func streamTokens(p *page) {
	p.press("send", "hold on")
	p.shows("human: hold on", "ai: You said: hold", "busy")
	p.do(chromedp.Reload())
	p.shows("human: hold on", "ai: You said: hold", "busy")
	p.release()
	p.shows("human: hold on", "ai: You said: hold on", "idle")
}

func stopAReply(p *page) {
	p.press("send", "hold on")
	p.shows("human: hold on", "ai: You said: hold", "busy")
	p.press("stop", "")
	p.endsWith("idle")
	p.press("send", "hello") // it would wait for ever behind a run that was not cancelled
	p.await("text.includes(want) && text.endsWith('idle')", []string{"human: hello", "ai: You said: hello"})
}

const asked = "approve,edit,reject: "

func decideOnToolCalls(p *page) {
	p.press("send", "publish one")
	p.shows("human: publish one", "ai: publish()", asked+"one", "idle")
	p.do(chromedp.Reload())
	p.shows("human: publish one", "ai: publish()", asked+"one", "idle")
	p.press("approve", "")
	p.shows("human: publish one", "ai: publish()", "tool: published one", "ai: The tool said: published one", "idle")

	p.press("send", "publish two")
	p.endsWith("ai: publish()", asked+"two", "idle")
	p.press("amend", "three")
	p.endsWith("published three", "idle")

	p.press("send", "publish four")
	p.endsWith("ai: publish()", asked+"four", "idle")
	p.press("reject", "too soon")
	p.endsWith("too soon", "idle")
}

func approveCallsTogether(p *page) {
	p.press("send", "publish one two")
	p.endsWith("ai: publish() publish()", asked+"one", asked+"two", "idle")
	p.press("approve", "")
	p.endsWith("tool: published one", "tool: published two", "ai: The tool said: published two", "idle")
}

func approveCallsInTurn(p *page) {
	p.press("send", "publish one two")
	p.endsWith("ai: publish() publish()", asked+"one", asked+"two", "idle")
	p.press("approve", "")
	p.endsWith("tool: published one", asked+"two", "idle")
	p.press("approve", "")
	p.endsWith("tool: published one", "tool: published two", "ai: The tool said: published two", "idle")
}

func ignoreAToolCall(p *page) {
	p.press("send", "publish one")
	p.endsWith(asked+"one", "idle")
	p.press("send", "never mind")
	p.endsWith("human: never mind", "ai: You said: never mind", "idle")
}

func resolveAToolCall(p *page) {
	p.press("send", "publish one")
	p.endsWith(asked+"one", "idle")
	p.press("resolve", "")
	p.lacks(asked)
	p.press("send", "hello")
	p.endsWith("human: hello", "ai: You said: hello", "idle")
}

func editAMessage(p *page) {
	p.press("send", "one")
	p.shows("human: one", "ai: You said: one", "idle")
	p.press("edit", "uno")
	p.shows("human: uno", "ai: You said: uno", "idle")
	p.press("send", "two")
	p.endsWith("ai: You said: two", "idle")
	p.press("edit", "dos")
	p.shows("human: uno", "ai: You said: uno", "human: dos", "ai: You said: dos", "idle")
}

func switchBranches(p *page) {
	editAMessage(p)
	p.press("back", "")
	p.shows("human: uno", "ai: You said: uno", "human: two", "ai: You said: two", "idle")
	p.press("regenerate", "")
	p.shows("human: uno", "ai: You said: uno", "human: two", "ai: You said: two [2 of 2]", "idle")
}

func servePage(t *testing.T, script string) string {
	t.Helper()
	mux := http.NewServeMux()
	mux.HandleFunc("/app.js", func(w http.ResponseWriter, r *http.Request) { http.ServeFile(w, r, script) })
	mux.HandleFunc("/{$}", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, `<!doctype html><meta charset="utf-8"><body><script src="/app.js"></script>`)
	})
	site := httptest.NewServer(mux)
	t.Cleanup(site.Close)
	return site.URL
}

// page is the chat page in a tab.
type page struct {
	t   *testing.T
	tab context.Context
	api string
}

func (p *page) do(actions ...chromedp.Action[chromedp.Void]) {
	p.t.Helper()
	must(p.t, chromedp.Do(p.tab, actions...))
}

// press works by scripts, since chromedp's own actions race with a page that changes.
func (p *page) press(button, typed string) {
	p.t.Helper()
	for _, script := range []string{
		`(id, text) => {
			const input = document.querySelector("input");
			input?.focus();
			return !!input && (text === "" || document.execCommand("insertText", false, text));
		}`,
		`id => {
			const button = document.getElementById(id);
			return !!button && !button.disabled && (button.click(), true);
		}`,
	} {
		_, err := chromedp.Run(p.tab, chromedp.PollFunction[bool](script,
			chromedp.WithPollingArgs(button, typed), chromedp.WithPollingMutation(), chromedp.WithPollingTimeout(patience)))
		must(p.t, err)
	}
}

func (p *page) shows(lines ...string) {
	p.t.Helper()
	p.await("text === want", lines)
}

func (p *page) endsWith(lines ...string) {
	p.t.Helper()
	p.await("text.endsWith(want)", lines)
}

func (p *page) lacks(text string) {
	p.t.Helper()
	p.await("!text.includes(want) && text.endsWith('idle')", []string{text})
}

func (p *page) await(condition string, lines []string) {
	p.t.Helper()
	want := strings.Join(lines, "\n")
	_, err := chromedp.Run(p.tab, chromedp.PollFunction[bool](
		`want => { const text = document.querySelector("pre")?.textContent ?? ""; return `+condition+` }`,
		chromedp.WithPollingArgs(want), chromedp.WithPollingMutation(), chromedp.WithPollingTimeout(patience),
	))
	if err != nil {
		text, _ := chromedp.Run(p.tab, chromedp.Evaluate[string]("document.body.innerText"))
		p.t.Fatalf("%v\nwaited until %s, with want:\n%s\n\nand text:\n%s", err, condition, want, text)
	}
}

const patience = 45 * time.Second

func (p *page) release() {
	p.t.Helper()
	thread, err := chromedp.Run(p.tab, chromedp.Evaluate[string](`new URLSearchParams(location.search).get("thread")`))
	must(p.t, err)
	reply, err := http.Post(p.api+"/test/release/"+thread, "", nil)
	must(p.t, err)
	must(p.t, reply.Body.Close())
}
