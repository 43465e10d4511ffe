package ui_test

import "github.com/fermata/fermata"

var travelling = []visit{
	{name: "an edit says where it does not reach, and a branch what runs again", run: branchWarnings},
	{name: "a fork starts from what was stored", run: forkInMidStep},
}

func branchWarnings(p *page) {
	p.fail("shop", "t", `{"item":"glass"}`)
	p.visit("threads/t")
	p.sees(text("will not run again"))
	p.click(button("Edit…"))
	p.sees(text("This edit does not reach pack"))
	p.fill(control("item"), "cup")
	p.submit()
	p.sees(text("but not inside its subgraphs"))

	p.click(button("Edit…"))
	p.click(button("Edit inside pack…"))
	p.sees(text("so this runs again: charge"), text("will not have the changes made at #"))
	p.fill(control("item"), "mug")
	p.submit()
	p.sees(row(1, "in pack", "Fork")+`[@aria-current='true']`, panel("Changes")+text("mug"))
	p.sees(text("runs again, side effects included: charge, pack"))
	p.lacks(text("will not run again"))
	p.click(button("Continue"))
	p.sees(status("Done"))
	p.did("charge", "charge")
}

func forkInMidStep(p *page) {
	p.run("halfway", "t", `{"log":["first"]}`)
	must(p.thread("halfway", "t").Edit(p.t.Context(), func(values *fermata.Values) { (*values)["cents"] = []byte("1") }))
	p.visit("threads/t/history")
	p.click(button("Fork…"))
	p.sees(text("will write again to log"))
	p.contains(control("log"), "[\n  \"first\"\n]")
	p.fill(control("log"), `["first","mine"]`)
	p.submit()
	p.lacks("//dialog")
	p.holds("halfway", "t", "log", `["first","mine","noted "]`)
}
