package ui_test

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/chromedp/chromedp/kb"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/agent"
	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/internal/wire/native"
	"github.com/fermata/fermata/server"
)

var answering = []visit{
	{name: "a card that closes moves no other", run: steadyCards, setup: setup{replicas: true}},
	{name: "a click on a card that has moved does nothing", run: movedCard},
	{name: "a run that starts moves no card on a phone", run: steadyHeader},
	{name: "a card says what came of its answer", run: outcomes},
	{name: "a late answer names the default", run: lateAnswer},
	{name: "many pending answers hold no connection, and outlast a reload", run: pendingAnswers, setup: setup{replicas: true}},
	{name: "an action whose reply is lost happens once", run: lostReplies, setup: setup{replicas: true}},
	{name: "an approver answers on a phone, and sees nothing else", run: approver, setup: setup{replicas: true, adjust: withRoles}},
}

func pay(euros int) string { return card(fmt.Sprintf("Pay €%d,", euros)) }

func steadyCards(p *page) {
	approve := button("Approve")
	for i, view := range []string{"threads/t0", "inbox?thread=t1"} {
		thread := fmt.Sprint("t", i)
		paused := p.run("refunds", thread, saying("refund 10 20 900"))
		p.resize([]int64{1280, 390}[i], 1400)
		p.visit(view)
		last := p.centre(pay(900) + approve)

		at := p.pointAt(pay(10) + approve)
		must(p.thread("refunds", thread).Resume(p.t.Context(), fermata.Answers{paused.Interrupts[0].ID: agent.Reject("Not this one")}))
		p.sees(pay(10)+text("Rejected"), pay(10)+text("Not this one"))
		p.clickAt(at)

		at = p.pointAt(pay(20) + approve)
		p.clickAt(at)
		p.sees(pay(20) + text("Your answer was accepted"))
		p.clickAt(at)
		if now := p.centre(pay(900) + approve); now != last {
			p.t.Errorf("in %s, the last button has moved from %v to %v", view, last, now)
		}
	}
	p.did("refund 20", "refund 20")
}

func movedCard(p *page) {
	p.run("refunds", "t", saying("refund 10 900"))
	p.visit("inbox")
	at := p.pointAt(pay(10) + button("Approve"))
	p.script(pay(10), `e => (e.style.display = "none", true)`)
	p.clickAt(at)
	p.sees(text("had moved under the pointer"), pay(900)+button("Approve"))
	p.did()
	p.clickAt(at)
	p.sees(pay(900) + text("Approved"))
}

func steadyHeader(p *page) {
	const thread = "5c18b68b-afa7-4b39-93c4-1881153dc344"
	p.run("refunds", thread, saying(fmt.Sprint("refund 900 ", slowRefund)))
	p.resize(390, 800)
	p.visit("threads/" + thread)
	before := p.centre(pay(900) + button("Approve"))
	p.click(pay(slowRefund) + button("Approve"))
	p.sees(button("Stop"))
	if now := p.centre(pay(900) + button("Approve")); now != before {
		p.t.Errorf("the button has moved from %v to %v", before, now)
	}
}

func outcomes(p *page) {
	p.run("refunds", "dearer", saying("refund 30"))
	p.run("refunds", "failing", saying(fmt.Sprint("refund ", fatalRefund)))
	p.run("refunds", "declined", saying(fmt.Sprint("refund ", declinedRefund)))
	p.visit("inbox")
	p.click(pay(fatalRefund) + button("Approve"))
	p.sees(pay(fatalRefund) + text("It then failed: the bank is down"))
	p.click(pay(declinedRefund) + button("Approve"))
	p.sees(pay(declinedRefund) + text("It then failed: the card has expired"))

	p.fee.Store(25)
	p.click(pay(30) + button("Approve"))
	p.sees(card("fee of €0")+text("Nothing went ahead on it"), card("fee of €25")+button("Approve"))
	p.lacks(text("was accepted"))
	p.did()
}

func lateAnswer(p *page) {
	paused := p.run("survey", "t", fmt.Sprintf(`{"question":"Which colour?","schema":{"enum":["red","none"]},"wait":%d}`, 2*time.Second))
	// Until it posts, the page is shown the inbox as it was, however long it takes to load.
	stale := wire.InboxPage{Total: 1, Entries: []wire.InboxEntry{native.Describe(must(p.store.Get(p.t.Context(), "t")))}}
	stale.Entries[0].Questions = []wire.Question{native.QuestionOf(paused.Interrupts[0])}
	p.through(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method == http.MethodPost {
			p.mendNetwork()
		}
		if strings.HasSuffix(r.URL.Path, "/inbox") {
			_, _ = w.Write(wire.Raw(stale))
			return
		}
		next.ServeHTTP(w, r)
	})
	p.visit("inbox")
	time.Sleep(time.Until(paused.Interrupts[0].Deadline))
	p.click(button("red"))
	const verdict = `The deadline passed. By default, the answer was "none".`
	p.sees(text(verdict + " Your answer was not used."))
	p.visit("threads/t/decisions")
	p.sees(card("Which colour?") + text(verdict))
}

func pendingAnswers(p *page) {
	const threads = 8
	slow := func(i int) string { return card(fmt.Sprint("slow-", i)) }
	for i := range threads {
		p.run("refunds", fmt.Sprint("slow-", i), saying(fmt.Sprint("refund ", slowRefund)))
	}
	streams := p.countStreams()
	p.visit("inbox")
	for i := range threads {
		p.click(slow(i) + button("Approve"))
	}
	allSay := func(words string) {
		for i := range threads {
			p.sees(slow(i) + text(words))
		}
	}
	allSay("Your answer was received")
	p.reload()
	allSay("Your answer was received")
	p.release()
	allSay("The run has finished")
	if n := streams.Load(); n > 0 {
		p.t.Errorf("the inbox opened %d streams", n)
	}
}

func lostReplies(p *page) {
	p.cutReplies(firstTry())
	p.visit("graphs/shop")
	p.fill(control("Item"), "book")
	p.fill(control("Thread ID"), "order")
	p.submit()
	p.sees(status("Done"))
	p.click(anchor("History"))
	p.click(row(1, "Before charge"))
	p.sees(`//h2[contains(., 'Before charge')]`)
	p.click(button("Replay…"))
	p.click(button("Replay"))
	p.lacks("//dialog")
	p.sees(row(1, "Old branch"), status("Done"))
	p.did("charge", "charge")

	// Now every reply is lost, until the user has reloaded and tried again.
	p.run("refunds", "talk", saying("hello"))
	p.visit("threads/talk/chat")
	p.cutReplies(always)
	p.fill("//textarea", "refund 40"+kb.Enter)
	p.sees(text("It is safe to try again"))
	p.cutReplies(firstTry())
	p.reload()
	p.contains("//textarea", "refund 40")
	p.click(button("Send"))
	p.contains("//textarea", "")
	p.click(button("Approve"))
	p.sees(pay(40)+text("Your answer was accepted"), `//*[@role='log'][count(*[contains(., 'refund 40')])=1]`)
	p.did("charge", "charge", "refund 40")
}

// withRoles takes a key for a caller's name. Fay is in finance.
func withRoles(config *server.Config) {
	config.Guarded = map[string][]string{"payouts": {"purpose"}}
	config.Authenticate = func(r *http.Request) (server.Caller, error) {
		caller := server.Caller{ID: r.Header.Get("X-Api-Key")}
		switch caller.ID {
		case "":
			return caller, errors.New("no key")
		case "fay":
			caller.Roles = []string{"finance"}
		}
		return caller, nil
	}
}

func approver(p *page) {
	const secret = "a private matter"
	signIn := func(name string) {
		p.fill(`//input[@type='password']`, name+kb.Enter)
		p.sees(anchor("Inbox"))
	}
	signOut := func() { p.click(`//button[@aria-label='Sign out']`) }
	p.visit("graphs/payouts")
	signIn("cal")
	p.fill(control("Purpose"), secret)
	p.lacks(text("Other fields"))
	p.fill(control("Thread ID"), "claim")
	p.submit()
	p.sees(card("Pay out?")+text("This is for someone in finance to answer"), panel("State")+text(secret))
	p.lacks(button("Yes") + "|" + button("Edit…"))
	signOut()

	p.resize(390, 700)
	signIn("fay")
	replies := p.record()
	p.reload()
	p.sees(text("Not found"))
	p.click(anchor("Threads"))
	p.sees(text("No threads yet"))
	p.click(anchor("Inbox"))
	p.inView(card("from cal") + button("Yes"))
	p.lacks(card("Pay out?") + "//a")
	p.script("//html", `e => e.scrollWidth <= innerWidth`)
	p.clickAt(p.pointAt(button("Yes")))
	p.sees(text("Your answer is stored"), button("Clear those that are settled"))
	if seen := replies(); strings.Contains(seen, secret) || !strings.Contains(seen, "Pay out?") {
		p.t.Errorf("the approver was sent: %s", seen)
	}
	p.mendNetwork()
	signOut()

	signIn("cal")
	p.lacks(card("Pay out?")) // the last person's cards went with their key
	p.visit("threads/claim/decisions")
	p.sees(card("Pay out?")+text("Answered Yes by fay"), status("Done"))
}
