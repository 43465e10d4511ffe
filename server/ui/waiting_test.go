package ui_test

import (
	"context"
	"fmt"
	"time"

	"github.com/chromedp/chromedp/kb"

	"github.com/fermata/fermata"
)

var waiting = []visit{
	{name: "signals are shown and sent, once", run: signals, setup: setup{replicas: true}},
	{name: "a cancelled thread is undone, with its child", run: cancelling},
	{name: "a working agent is steered from the chat", run: steering},
}

type payment struct {
	Cents int `json:"cents"`
}

var (
	paid  = fermata.NewTopic[payment]("paid")
	notes = fermata.NewTopic[string]("notes")
)

func reminders() *fermata.Graph[payment] {
	return must(fermata.Workflow("reminders", func(ctx context.Context, _ *payment) error { return fermata.Sleep(ctx, 24*time.Hour) }))
}

// invoices spawns a reminder, and waits three days to be paid.
func invoices(w *world, reminder *fermata.Graph[payment]) *fermata.Graph[payment] {
	b := fermata.NewBuilder[payment]("invoices")
	b.Node("collect", func(ctx context.Context, s *payment) error {
		if _, err := fermata.Spawn(ctx, reminder, nil, fermata.SpawnOptions{}); err != nil {
			return err
		}
		_, err := fermata.First(ctx, paid.Into(s), fermata.After(72*time.Hour))
		return err
	})
	b.Node("void", func(context.Context, *payment) error {
		w.act("void")
		return nil
	})
	b.Edge(fermata.Start, "collect")
	b.Topics(paid, notes)
	b.OnCancel("void")
	return must(b.Compile())
}

func signals(p *page) {
	p.run("invoices", "t", `{}`)
	p.visit("threads/t")
	p.sees(panel("Waiting for")+text("waits for a signal on “paid”, until"), panel("Waiting for")+text("in 3 days"))

	p.cutReplies(firstTry())
	p.click(button("Send a signal…"))
	p.click(`//label[.='notes']/input`)
	p.fill(control("Value"), "Call first")
	p.submit()
	p.sees(panel("Signals")+text("Call first"), panel("Signals")+text("Unread"))
	p.lacks("//dialog")

	p.click(button("Send a signal…"))
	p.fill(control("Cents"), "250")
	p.submit()
	p.sees(status("Done"), panel("State")+text("250"))
	if unread := must(p.thread("invoices", "t").State(p.t.Context())).Signals; len(unread) != 1 {
		p.t.Errorf("the unread signals are %v, want the one note", unread)
	}
}

func cancelling(p *page) {
	p.run("invoices", "bill", `{}`)
	p.visit("threads/bill")
	p.click(panel("Threads that it started") + `//a[contains(., 'reminders')]`)
	p.sees(panel("Waiting for") + text("waits until"))
	p.click(`//header//p[contains(., 'started by')]/a[.='bill']`)
	p.sees(`//h1[.='bill']`)

	p.click(button("Cancel thread…"))
	p.sees(text("undoes the work, by running: void"))
	p.fill(control("Reason (optional)"), "Sent twice")
	p.click(button("Cancel the thread"))
	p.sees(status("Cancelled"), text("“Sent twice”"), panel("Threads that it started")+text("Cancelled"))
	p.lacks(panel("Waiting for"))
	p.did("void")
}

func steering(p *page) {
	p.run("refunds", "t", saying(fmt.Sprint("refund ", slowRefund)))
	p.visit("threads/t/chat")
	p.click(button("Approve"))
	p.fill(`//textarea[@placeholder='Steer it as it works']`, "Be brief"+kb.Enter)
	p.sees(`//*[small='Not read yet']` + text("Be brief"))
	p.release()
	p.sees(`//*[@role='log']//*[@class='markdown'][.='Be brief']`, `//summary[code='refund']/*[.='Done']`)
	p.lacks(text("Not read yet"))
}
