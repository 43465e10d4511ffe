package ui_test

import (
	"encoding/json"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/chromedp/chromedp/kb"
	"go.uber.org/goleak"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/demo/deploygate"
	"github.com/fermata/fermata/internal/test/testenv/browser"
	"github.com/fermata/fermata/server"
	"github.com/fermata/fermata/store"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestInChromium(t *testing.T) {
	chromium := browser.Start(t)
	for _, test := range slices.Concat(basics, answering, typing, travelling, reading, waiting) {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel() // much of a test is waiting for the page to poll
			test.run(open(chromium, t, test.setup))
		})
	}
}

// visit is one test. They share a browser, which is slow to start.
type visit struct {
	name  string
	run   func(*page)
	setup setup
}

var basics = []visit{
	{name: "the deploy gate is approved, forked and rejected", run: deployGate},
	{name: "markup shows as text", run: markup},
	{name: "nodes light up, and the trace shows attempts", run: liveGraph},
	{name: "numbers keep every digit", run: bigNumbers},
	{name: "a nested checkpoint is forked, edited and replayed", run: nestedTravel},
	{name: "an edit does not repeat a finished task's appends", run: editInMidStep},
	{name: "one answer leaves the others open, and a stale one says so", run: parallelQuestions},
	{name: "forms follow the schema", run: schemaForms},
	{name: "a tool call is approved with changes", run: changedApproval},
	{name: "chat streams tokens", run: streamingChat},
	{name: "long lists are paged, and the keyboard gets around", run: pagesAndKeys},
	{name: "a server with keys and no graphs", run: lockedAndReadOnly, setup: setup{adjust: func(config *server.Config) {
		config.Graphs, config.APIKeys = nil, []string{key}
	}}},
}

func deployGate(p *page) {
	p.visit("graphs/deploygate")
	p.fill(control("Message"), "ship v2.3")
	p.fill(control("Thread ID"), "rollout-42")
	p.click(button("Start"))
	p.sees(status("Waiting"), lit("tools", "paused"), lit("model", "done"))

	p.click(anchor("Inbox"))
	p.sees(`//h1[.='Inbox']`, card("rollout-42")+`//*[@class='added']/mark[.='v2.3']`)
	p.click(button("Approve"))
	p.sees(text("Your answer was accepted."))
	p.click(anchor("rollout-42"))
	p.sees(status("Done"))

	p.click(anchor("History"))
	p.click(row(1, "Before tools"))
	p.sees(panel("Changes") + text(deploygate.Reviewer))
	p.click(button("Fork…"))
	p.click(button("Fork and run"))
	p.lacks("//dialog")
	p.click(anchor("Show the question"))
	p.sees(text(deploygate.Unchanged)) // the first branch has already changed the manifest
	p.click(button("Reject…"))
	p.fill(control("Reason (optional)"), "Not today")
	p.click(button("Reject"))
	p.sees(status("Done"))

	p.click(anchor("History"))
	p.click(row(1, "Finished", "Old branch") + `[@data-branch=0]`)
	p.sees(panel("Changes") + text(deploygate.Applied))
	p.click(row(1, "Finished", "Current") + `[@data-branch!=0]`)
	p.sees(panel("Changes")+text(deploygate.Cancelled), row(1, "Replay")) // a fork that edits nothing
	p.click(anchor("Chat"))
	p.sees(`//summary[code='reviewer']/*[.='Rejected']`)
}

func markup(p *page) {
	const tag = `<img id="injected" src="x"><b id="injected">bold</b>`
	const id = "a/b?c#d%20 " + tag
	p.release()
	p.run("expenses", id, fmt.Sprintf(`{"purpose":%s}`, must(json.Marshal(tag+"\x1b[31m\u202e"))))
	p.run("chat", "talk", fmt.Sprintf(`{"messages":[{"id":"1","role":"user","text":%q}]}`, "publish "+tag))
	must(0, p.store.Annotate(p.t.Context(), "talk", store.Metadata{"name": must(json.Marshal("named " + tag))}))

	thread := "threads/" + url.PathEscape(id)
	for view, shown := range map[string][]string{
		"threads":           {text(id), text("named " + tag)},
		"inbox":             {anchor(id), text("Pay for " + tag + `\u001b[31m\u202e?`), card("publish") + "//dd" + text(tag)},
		thread:              {"//h1" + fmt.Sprintf("[.='%s']", id), panel("State") + text(tag)},
		thread + "/history": {panel("Changes") + text(tag)},
		"threads/talk/chat": {`//*[@role='log']` + text("publish "+tag)},
	} {
		p.visit(view)
		p.sees(shown...)
		p.lacks(`//*[@id='injected']`)
	}
}

func liveGraph(p *page) {
	p.visit("graphs/expenses")
	p.fill(control("Purpose"), "lunch")
	p.submit()
	p.sees(status("Running"), lit("audit", "running"))
	p.lacks(`//*[@data-node='audit/scan']`)
	p.click(`//*[@data-node='audit']`)
	p.sees(lit("audit/scan", "running"), lit("rates", "done"))

	p.click(button("Stop"))
	p.sees(status("Stopped"))
	p.release()
	p.click(button("Continue"))
	p.sees(lit("audit/match", "done"), lit("review", "paused"), text("Due"))

	p.click(anchor("Trace"))
	p.sees(row(1, "rates", "Failed", "the bank is closed"), row(1, "rates", "attempt 2"), row(1, "scan", "Cancelled"))
	p.click(row(1, "quote", "Reused"))
	p.sees(text("its record was returned"))
}

func bigNumbers(p *page) {
	const odd, largest, huge = "9007199254740993", "18446744073709551615", "123456789012345678901234567890"
	p.release()
	p.visit("graphs/expenses")
	p.click(`//summary`)
	p.fill(control("Cents"), largest)
	p.fill(control("Serial"), huge)
	p.fill(control("Thread ID"), "big")
	p.submit()
	p.sees(card("Pay for")+text(largest), panel("State")+text(huge))

	p.click(button("Edit…"))
	p.fill(control("serial"), huge+"1")
	p.click(button("Save"))
	p.sees(panel("State") + text(huge+"1"))

	p.click(`//label[.='Yes']/input`)
	p.fill(control("Limit"), "1.5")
	p.sees(text("Enter a whole number"))
	p.fill(control("Limit"), odd)
	p.click(button("Send answer"))
	p.sees(status("Done"))
	p.holds("expenses", "big", "verdict", `{"approved":true,"limit":`+odd+`,"note":""}`)
	p.holds("expenses", "big", "cents", largest)
	p.holds("expenses", "big", "serial", huge+"1")
}

func nestedTravel(p *page) {
	p.release()
	p.run("expenses", "t", `{"purpose":"lunch"}`)
	p.visit("threads/t/history?subgraphs=true")
	p.click(row(1, "Before match", "in audit"))
	p.sees(text("Inside audit"))
	p.click(button("Fork…"))
	p.fill(control("purpose"), "dinner")
	p.submit()
	p.lacks("//dialog")
	p.sees(row(1, "Before match", "Fork"), row(1, "Before review", "Old branch"), status("Waiting"))
	p.holds("expenses", "t", "log", `["matched dinner"]`)

	p.click(row(1, "Before scan"))
	p.sees(`//h2[contains(., 'Before scan')]`)
	p.click(button("Edit…"))
	p.fill(control("purpose"), "tea")
	p.submit()
	p.lacks("//dialog")
	p.click(button("Continue"))
	p.sees(status("Waiting"))
	p.holds("expenses", "t", "log", `["matched tea"]`)

	p.click(row(1, "Before review", "Current"))
	p.sees(`//h2[contains(., 'Before review')]`)
	p.click(button("Replay…"))
	p.click(button("Replay"))
	p.sees(row(1, "Before review", "Replay", "Current"))
}

func editInMidStep(p *page) {
	p.run("halfway", "t", `{"log":["first"]}`)
	p.visit("threads/t")
	p.sees(panel("State") + text("noted"))
	p.click(button("Edit…"))
	p.script(control("log"), `e => !!e && (e.focus(), e.setSelectionRange(1, 1), true)`)
	p.press(`"zeroth",`)
	p.click(button("Save"))
	p.lacks("//dialog")
	p.holds("halfway", "t", "log", `["zeroth","first","noted "]`)
}

func parallelQuestions(p *page) {
	paused := p.run("shapes", "t", `{"messages":[{"id":"1","role":"user","text":"go"}]}`)
	p.visit("inbox")
	p.fill(card("square")+"//textarea", "red")
	p.submit()
	p.sees(card("square")+text("accepted"), card("circle")+"//textarea", card("triangle")+"//textarea")

	p.fill(card("circle")+"//textarea", "green")
	answered := p.holdPosts(before)
	p.submit()
	left := must(p.thread("shapes", "t").Resume(p.t.Context(), fermata.Answers{paused.Interrupts[0].ID: "blue"}))
	if len(left.Interrupts) != 1 || left.Interrupts[0].ID != paused.Interrupts[2].ID {
		p.t.Fatalf("open questions: %v", left.Interrupts)
	}
	answered()
	p.sees(card("circle")+text("no longer open"), card("circle")+text(`Answered "blue"`))

	p.fill(card("triangle")+"//textarea", "gold")
	p.submit()
	p.sees(card("triangle") + text("accepted"))
	p.click(button("Clear those that are settled"))
	p.sees(text("Nothing is waiting for you"))
	p.visit("threads/t/chat")
	p.sees(text("Created: blue circle, red square, gold triangle."))
}

func schemaForms(p *page) {
	const several = `{"action_requests":[{"name":"a","args":{}},{"name":"b","args":{}}],"review_configs":[]}`
	clicks := func(names ...string) func(string) {
		return func(within string) {
			for _, name := range names {
				p.click(within + button(name))
			}
		}
	}
	forms := []struct {
		question, schema, want string
		answer                 func(within string)
	}{
		{`"?"`, `{"type":"boolean"}`, `false`, clicks("No")},
		{`"?"`, `{"type":"string"}`, `""`, clicks("Send a blank answer")},
		{`"?"`, `{"type":"null"}`, `null`, clicks("Carry on")},
		{`"?"`, `{"oneOf":[{"const":1,"title":"Low"},{"const":2,"title":"High"}]}`, `2`, clicks("High")},
		{several, `{}`, `{"decisions":[{"type":"approve"},{"type":"reject"}]}`, clicks("Approve", "Reject…", "Reject", "Send decisions")},
		{
			`{"mcp_tool":"book","message":"How many?"}`, `{"properties":{"content":{"properties":{"n":{"type":"integer"}}}}}`,
			`{"action":"accept","content":{"n":3}}`, func(within string) {
				p.fill(within+control("N"), "3")
				p.submit()
			},
		},
		{`"?"`, `{"type":"integer","maximum":5}`, `0`, func(within string) {
			p.fill(within+"//input", "7")
			p.submit()
			p.sees(within + `//*[@role='alert'][.='Your answer must be at most 5.']`)
			p.fill(within+"//input", " 00 ")
			p.submit()
		}},
		{
			`"?"`, `{"type":"array","items":{"$ref":"#/$defs/n"},"$defs":{"n":{"properties":{"__proto__":{"type":"number"}}}}}`,
			`[{"__proto__":0.10}]`, func(within string) {
				p.click(within + button("Add an item"))
				p.fill(within+"//input", ".10")
				p.submit()
			},
		},
	}
	for i, form := range forms {
		p.run("survey", fmt.Sprint("form-", i), fmt.Sprintf(`{"question":%s,"schema":%s}`, form.question, form.schema))
	}
	p.visit("inbox")
	for i, form := range forms {
		thread := fmt.Sprint("form-", i)
		form.answer(card(thread))
		p.sees(card(thread) + text("accepted"))
		p.holds("survey", thread, "answer", form.want)
	}
}

func changedApproval(p *page) {
	p.run("chat", "t", `{}`)
	p.visit("threads/t/chat")
	p.fill("//textarea", "publish a draft"+kb.Enter)
	p.click(button("Change…"))
	p.fill(control("Text"), "the final text")
	p.click(button("Approve with changes"))
	p.sees(`//*[@role='log']/*[last()]`+text("Published: the final text"), `//summary[code='publish']/*[.='Done']`)
	for _, view := range []string{"Chat", "Decisions"} {
		p.click(anchor(view))
		p.sees(card("Approved with changes")+"//dd"+text("the final text"), card("Before the change")+text("a draft"))
	}
}

func streamingChat(p *page) {
	p.visit("graphs/hesitant")
	p.fill(control("Message"), "Well?")
	p.submit()
	p.click(anchor("Chat"))
	p.sees(`//*[@role='log']//p[.='Let me think']`)
	p.release()
	p.sees(status("Done"), `//*[@role='log'][count(*)=2]//p[.='Let me think it over.']`)
	p.click(anchor("Trace"))
	p.sees(text("1,200 / 34"), row(1, "model", "1,234 tokens", "cost 0.00685"))
}

func pagesAndKeys(p *page) {
	p.run("counting", "long", `{"until":250}`)
	for i := range 60 {
		p.run("counting", fmt.Sprintf("short-%02d", i), `{}`)
	}
	p.visit("nowhere")
	p.sees(text("There is no such page"))
	p.press("gt")
	p.sees(`//span[.='Page 1 of 2']`)
	p.press("/") // which chromedp also types, as it sends the character whatever became of the key
	p.script("//input", `e => document.activeElement === e`)
	p.fill("//input", "lo")
	p.sees(`//*[count(a[@data-row])=1]`)
	p.script("//input", `e => (e.blur(), true)`)
	p.press("j" + kb.Enter)
	p.sees(panel("State") + text("250"))

	p.press("2")
	p.click(button("Older"))
	p.click(row(1, "Step 151"))
	p.sees(panel("Changes") + `//*[contains(@class, 'added')]//*[.='150']`)
	p.reload()
	p.sees(row(1, "Step 151")+`[@aria-current='true']`, panel("State")+text("150"))

	p.press("3")
	p.click(button("Last"))
	p.sees(`//*[count(*[@class='action'])=50]`)
	p.visit("threads?page=9")
	p.click(anchor("Go to the last page"))
	p.sees(`//span[.='Page 2 of 2']`)
	p.press("?")
	p.sees(`//dialog` + text("Next row"))
	p.visit("threads/missing")
	p.sees(text("Not found"))
}

const key = "open-sesame"

func lockedAndReadOnly(p *page) {
	p.run("chat", "t", `{"messages":[{"id":"1","role":"user","text":"publish this"}]}`)
	p.visit("threads/t/chat")
	p.script("//input", `e => document.activeElement === e`)
	p.press("wrong" + kb.Enter)
	p.sees(text("does not accept this key"))
	p.fill("//input", " "+key+kb.Enter)
	p.sees(text("Read-only"), text("publish this"), card("publish")+text("To answer this"))
	p.lacks("//textarea")

	p.visit("threads/t/history")
	p.sees(panel("Changes") + text("publish"))
	p.sees(text("To replay, fork or edit from here"))
	p.lacks(button("Fork…"))

	p.fail("shop", "broken", `{"item":"glass"}`)
	p.visit("threads")
	p.script(`//select[@aria-label='Graph'][option='chat']`, `e => !!e && (e.value = "shop", e.dispatchEvent(new Event("input")))`)
	p.click(`//*[count(a[@data-row])=1]/a[contains(., 'broken')]`)
	p.sees(text("To continue it, open the inspector"))
	p.click(`//button[@aria-label='Sign out']`)
	p.sees(button("Sign in"))
	for requested := range p.requested.Range {
		if strings.Contains(requested.(string), key) {
			p.t.Errorf("the key is in the URL %s", requested)
		}
	}
}
