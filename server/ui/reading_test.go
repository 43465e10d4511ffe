package ui_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/store"
)

var reading = []visit{
	{name: "the trace tells an agent's story", run: agentStory},
	{name: "the trace shows what runs, and where a failure began", run: failures},
	{name: "a long chat has its error and Stop by the last message", run: longChat},
	{name: "replies are Markdown that loads and runs nothing", run: markdown},
	{name: "files are attached to a message", run: attachments},
	{name: "links and Back lead to the right place", run: linksAndBack},
	{name: "a diff can be read in both themes, and a time that is not set says so", run: legibility},
	{name: "a queued run says why", run: queuedRuns},
	{name: "threads are found by name, and any ID opens", run: findingThreads},
}

func figure(name string, n int) string { return fmt.Sprintf(`//div[dt='%s'][dd='%d']`, name, n) }
func part(title string) string         { return fmt.Sprintf(`//section[h3='%s']`, title) }

func agentStory(p *page) {
	p.run("refunds", "t", saying(fmt.Sprint("refund 10 ", declinedRefund, " 900")))
	p.visit("threads/t")
	p.click(pay(10) + button("Approve"))
	p.click(pay(declinedRefund) + button("Approve"))
	p.click(pay(900) + button("Reject…"))
	p.click(pay(900) + button("Reject"))
	p.sees(pay(900) + text("It does not go ahead"))
	p.sees(status("Done"))

	p.click(anchor("Trace"))
	p.sees(figure("Failed", 1), row(1, "model", "calls refund, refund"), row(1, "approval", "Approved"), row(1, "approval", "Rejected"))
	p.click(row(1, "refund", "Error", "the card has expired"))
	p.sees(part("Arguments")+text("7"), part("Error")+text("the card has expired"))
	p.click(row(1, "model", "was rejected"))
	prompt := part("Prompt")
	p.sees(prompt+text("You handle refunds."), prompt+text("refund 10 7"), prompt+text("marked as an error"), prompt+text("Paid."), prompt+text("1 tool: refund"))
	p.sees(part("Reply") + text("was rejected"))
	p.lacks(row(1, "policy"))
	p.click(`//label[contains(., 'internal calls')]/input`)
	p.sees(row(1, "policy"))
}

func failures(p *page) {
	p.fail("batches", "t", `{"files":["a.csv",""]}`)
	p.visit("threads/t/trace")
	p.sees(figure("Failed", 1), row(1, "load", `"a.csv"`), row(1, "load", `""`, "Failed inside"))
	p.click(row(1, "parse", "index out of range"))
	p.sees(text("at world_test.go:"))
	p.visit("threads/t/history?subgraphs=true")
	p.sees(row(1, "parse, call 1"), row(1, "parse, call 2"))

	p.visit("graphs/expenses")
	p.click(button("Start"))
	p.click(anchor("Trace"))
	p.sees(row(1, "audit", "Running"), row(1, "scan", "Running"))
	p.release()
	p.lacks(row(1, "scan", "Running"))
}

func longChat(p *page) {
	p.run("refunds", "t", saying(strings.Repeat("A line.\n", 100)))
	p.visit("threads/t/chat")
	p.fill("//textarea", "fail"+kb.Enter)
	p.inView(text("the model is overloaded"))
	p.contains("//textarea", "")
	p.fill("//textarea", "wait")
	p.click(button("Send"))
	p.inView(button("Stop"))
	p.click(button("Stop"))
	p.inView(button("Continue"))
}

func markdown(p *page) {
	p.run("refunds", "t", saying("## Plan\n\n3. **Pay** `now` &amp; later\n\n| a |\n|--:|\n| 1 |\n\n1. one\n\n"+
		"[good](https://example.com/) [bad](javascript:alert(1)) [local](#/inbox) ![pixel](pixel.png) <b id=injected>x</b> &#x202e;"))
	p.visit("threads/t/chat")
	const reply = `//*[@class='markdown']`
	p.sees(reply+`/h2[.='Plan']`, reply+`/ol[@start=3]/li[strong='Pay'][code='now'][contains(., '& later')]`, reply+`//td[.='1']`,
		reply+`//a[@href='https://example.com/'][contains(@rel, 'noreferrer')]`, reply+text("<b id=injected>"), reply+text(`\u202e`))
	p.script(reply+`/ol[li='one']`, `e => e?.start === 1`)
	p.lacks(reply + `//*[self::img or @id='injected' or self::a and .!='good']`)
}

func legibility(p *page) {
	p.run("survey", "t", `{"question":{"patch":"--- a/f\n+++ b/f\n@@ -1 +1 @@\n-size: small\n+size: large\n","since":"0001-01-01T00:00:00Z"}}`)
	p.visit("threads/t")
	p.sees(panel("State")+text("no time set"), card("Since")+text("None"))
	p.lacks(text("0001"))
	for _, theme := range []string{"light", "dark"} {
		p.script("//html", fmt.Sprintf(`e => !!(e.dataset.theme = %q)`, theme))
		for _, word := range []string{"small", "large"} {
			p.script(fmt.Sprintf(`//article//mark[.='%s']`, word), readable)
		}
	}
}

// readable is true of an element whose text has a contrast of 4.5 to 1 with the layers behind it, as WCAG asks.
const readable = `e => {
	const pen = new OffscreenCanvas(1, 1).getContext("2d")
	const paint = colour => { pen.fillStyle = colour; pen.fillRect(0, 0, 1, 1) }
	const paintBehind = e => { if (e) { paintBehind(e.parentElement); paint(getComputedStyle(e).backgroundColor) } }
	const light = () => [...pen.getImageData(0, 0, 1, 1).data]
		.reduce((sum, value, i) => sum + [0.2126, 0.7152, 0.0722, 0][i] * ((value / 255 + 0.055) / 1.055) ** 2.4, 0.05)
	paintBehind(e)
	const behind = light()
	paint(getComputedStyle(e).color)
	return Math.max(behind / light(), light() / behind) >= 4.5
}`

func attachments(p *page) {
	const dot = "GIF89a\x01\x00\x01\x00\x80\x00\x00\x00\x00\x00\xff\xff\xff,\x00\x00\x00\x00\x01\x00\x01\x00\x00\x02\x02D\x01\x00;"
	var paths []string
	for name, content := range map[string]string{"dot.gif": dot, "notes.txt": "three"} {
		paths = append(paths, filepath.Join(p.t.TempDir(), name))
		must(0, os.WriteFile(paths[len(paths)-1], []byte(content), 0o600))
	}
	p.run("refunds", "t", `{"messages":[{"id":"1","role":"user","text":"see","images":[{"url":"https://example.com/a.png"}]}]}`)
	p.visit("threads/t/chat")
	p.sees(`//*[@role='log']//a[@href='https://example.com/a.png']`)
	p.do("attach", chromedp.SetUploadFiles(`//input[@type='file']`, paths))
	p.sees("//form" + button("notes.txt"))
	p.fill("//textarea", "Here"+kb.Enter)
	p.sees(`//*[@role='log']` + button("notes.txt 5 B"))
	p.script(`//*[@role='log'][count(.//img)=1]//img`, `e => e?.naturalWidth === 1`)
	p.lacks("//form" + button("notes.txt"))
}

func linksAndBack(p *page) {
	p.run("counting", "t", `{"until":150}`)
	for checkpoint, err := range p.thread("counting", "t").History(p.t.Context(), fermata.HistoryOptions{}) {
		if step := must(checkpoint, err).Step; step == 10 || step == 80 { // on the second page, and far down the first
			p.visit(fmt.Sprint("threads/t/history?at=", checkpoint.ID))
			p.inView(row(1, fmt.Sprint("Step ", step, " ")) + `[@aria-current='true']`)
		}
	}

	traced := func(step int) string { return fmt.Sprintf(`//*[@data-row][.//small='step %d']`, step) }
	p.visit("threads/t/trace?outcome=done&action=120")
	p.inView(traced(120) + `[@aria-expanded='true']`)
	p.script(traced(60), `e => (addEventListener("scroll", () => window.scrolled = true), e.scrollIntoView({block: "center"}), window.scrolled)`)
	p.click(anchor("Inbox"))
	p.sees(`//h1[.='Inbox']`)
	p.script("//body", `() => (history.back(), true)`)
	p.inView(traced(60))
	p.click(anchor("History"))
	p.sees(panel("Checkpoints"))
	p.click(anchor("Trace"))
	p.contains(`//select[@aria-label='Outcome']`, "done")
}

func findingThreads(p *page) {
	for _, id := range []string{".", "..", "-"} {
		p.run("booking", id, fmt.Sprintf(`{"name":"the thread %s!"}`, id))
	}
	must(0, p.store.Annotate(p.t.Context(), "..", store.Metadata{"name": []byte(`"Summer party"`)}))
	p.visit("threads/.")
	p.sees(text("the thread .!"))

	p.visit("threads")
	p.fill("//input", "PARTY")
	p.click(`//*[count(a[@data-row])=1]/a`)
	p.sees(text("the thread ..!"))
	p.fill(control("Seats"), "3")
	p.submit()
	p.sees(status("Done"))
	p.holds("booking", "..", "seats", "3")
}

func queuedRuns(p *page) {
	p.run("booking", "later", `{}`)
	p.post("/threads/later/runs", `{"assistant_id":"booking","input":{},"after_seconds":86400}`)
	p.post("/threads/busy/runs", `{"assistant_id":"expenses","input":{},"if_not_exists":"create"}`)
	p.post("/threads/busy/runs", `{"assistant_id":"expenses","input":{}}`)
	p.visit("threads/later")
	p.sees(status("Queued"), text("It is to start at"))
	p.visit("threads/busy")
	p.sees(status("Running"), text("It waits for the work that is under way"))
}
