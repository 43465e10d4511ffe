package ui_test

import (
	"bytes"
	"regexp"

	"github.com/chromedp/chromedp/kb"

	"github.com/fermata/fermata"
)

var typing = []visit{
	{name: "Enter sends nothing half-written", run: enterIsANewLine},
	{name: "what is typed outlasts sending, other views and a changing thread", run: keptText},
	{name: "faults are shown by their fields", run: fieldFaults},
	{name: "a number that does not fit is refused by its field, and stays there", run: hugeNumbers},
	{name: "an edit changes no more than was typed", run: exactEdits},
}

func enterIsANewLine(p *page) {
	p.run("refunds", "t", saying("refund 10"))
	p.visit("threads/t")
	p.click(button("Change…"))
	p.fill(control("Euros"), "1"+kb.Enter+"2")
	p.fill(control("Note"), "one"+kb.Enter+"two")
	p.contains(control("Note"), "one\ntwo")
	p.submit()
	p.sees(card("Approved with changes")+text("The run has finished"), card("Before the change")+text("Euros: 10"))
	p.did("refund 12")

	p.run("shop", "order", `{"item":"book"}`)
	p.visit("threads/order/history")
	p.click(button("Fork…"))
	p.fill(control("item"), "one"+kb.Enter+"two")
	p.contains(control("item"), "one\ntwo")
	p.submit()
	p.sees(row(1, "Fork"), status("Done"))
	p.holds("shop", "order", "item", `"one\ntwo"`)
}

func keptText(p *page) {
	p.run("refunds", "t", saying("hello"))
	p.visit("threads/t/chat")
	release := p.holdPosts(after)
	p.fill("//textarea", "refund 10"+kb.Enter)
	p.sees(pay(10))
	p.press("and then")
	release()
	p.contains("//textarea", "and then")

	p.click(button("Change…"))
	p.fill(control("Note"), "half a thought")
	p.fill(control("Euros"), "1x")
	p.click(anchor("Trace"))
	p.lacks(pay(10))
	p.reload()
	p.click(anchor("Chat"))
	p.contains(control("Note"), "half a thought")
	p.contains(control("Euros"), "1x")
	p.contains(`//textarea[@aria-label='Message']`, "and then")

	p.run("shop", "order", `{"item":"book"}`)
	p.visit("threads/order/history")
	p.click(button("Edit…"))
	p.fill(control("item"), "two books")
	p.run("shop", "order", `{"item":"pen"}`)
	p.sees(text("The thread has changed item"))
	p.contains(control("item"), "two books")
}

func fieldFaults(p *page) {
	p.run("survey", "t", `{"question":"Book a room","schema":{"type":"object","required":["day","seats"],"properties":{
		"day":{"type":"string","format":"date"},
		"email":{"type":"string","format":"email"},
		"seats":{"type":"integer","maximum":50},
		"floor":{"type":"integer","default":2},
		"view":{"enum":["sea","yard"]},
		"food":{"type":"object","required":["kind"],"properties":{"kind":{"enum":["tea","lunch"]}}}}}}`)
	p.visit("inbox")
	p.sees(text("The default is 2"), `//label[.='Seats'][@class='required']`, `//label[.='Floor'][not(@class)]`)
	p.fill(control("Email"), "ann")
	p.fill(control("Seats")+"[@inputmode='numeric']", "500")
	p.submit()
	p.sees(fault("Day", "is required"), fault("Email", "must be an email address"))

	p.fill(control("Email"), "ann@example.com")
	p.script(control("Day")+"[@type='date']", `e => (e.focus(), true)`)
	p.press("02312027")
	p.submit()
	p.sees(fault("Day", "must be a date that exists"))
	p.script(control("Day"), `e => (e.value = "2027-02-28", e.dispatchEvent(new Event("input", {bubbles: true})))`)
	choose := func(label, option string) {
		p.script(control(label), `e => (e.selectedIndex = [...e.options].findIndex(o => o.text === "`+option+`"), e.dispatchEvent(new Event("change")))`)
	}
	choose("Kind", "tea")
	choose("View", "sea")
	p.click(button("Send answer"))
	p.sees(fault("Seats", "must be at most 50"))

	p.click(button("Leave this out"))
	choose("View", "Not set")
	p.fill(control("Seats"), "50")
	p.lacks(`//*[@role='alert'][contains(@class, 'mistake')]`)
	p.submit()
	p.sees(text("accepted"))
	p.holds("survey", "t", "answer", `{"email":"ann@example.com","seats":50,"day":"2027-02-28"}`)
}

func hugeNumbers(p *page) {
	const huge = "12345678901234567890"
	asked := p.run("booking", "new", `{}`).Interrupts[0]

	// The first release stored the same question with no bounds, so it takes the number and asks again.
	var lines bytes.Buffer
	p.run("booking", "old", `{}`)
	must(0, fermata.Export(p.t.Context(), p.store, "old", &lines))
	must(0, fermata.Delete(p.t.Context(), p.store, "old"))
	must(fermata.Import(p.t.Context(), p.store, bytes.NewReader(regexp.MustCompile(`,"exclusiveM\w+":-?\d+`).ReplaceAll(lines.Bytes(), nil))))

	for thread, complaint := range map[string]string{"new": "is too large", "old": "is out of range"} {
		p.visit("threads/" + thread)
		p.fill(control("Name"), "Ann")
		p.fill(control("Seats"), huge)
		p.submit()
		p.sees(fault("Seats", complaint), `//*[count(article)=1]`)
		p.contains(control("Seats"), huge)
		if open := must(p.thread("booking", thread).State(p.t.Context())).Interrupts[0]; thread == "new" && open.ID != asked.ID {
			p.t.Errorf("the number was taken, and the question asked again: %s", open.Rejected)
		}
		p.fill(control("Seats"), "2")
		p.submit()
		p.sees(text("accepted"))
		p.holds("booking", thread, "name", `"Ann"`)
	}
}

func exactEdits(p *page) {
	p.run("shop", "t", `{"item":"a\r\nb\nc"}`)
	p.visit("threads/t")
	p.click(button("Edit…"))
	p.fill(control("stock"), `{"a":null}`)
	p.submit()
	p.sees(text("stock › a cannot be null"))
	p.click(button("Discard"))
	p.fill(control("lines"), `[{"id":"1"},{"id":"1"}]`)
	p.submit()
	p.sees(`//*[label='lines']` + text("two elements have the same key"))
	p.click(button("Discard"))

	p.script(control("item"), `e => (e.focus(), e.setSelectionRange(3, 3), true)`)
	p.press("x")
	p.submit()
	p.lacks("//dialog")
	p.holds("shop", "t", "item", `"a\u000d\nbx\nc"`)
}
