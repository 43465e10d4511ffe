package ui_test

import (
	"github.com/fermata/fermata"
	"github.com/fermata/fermata/agent"
)

var travelling = []visit{
	{name: "an edit says where it does not reach, and a branch what runs again", run: branchWarnings},
	{name: "a fork in mid-step ends with the list that was typed, or says what writes again", run: forkInMidStep, setup: setup{replicas: true}},
	{name: "a rerun is previewed, and pays only for what changed", run: rerun},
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
	p.run("halfway", "kept", `{}`)
	p.visit("threads/kept/history")
	p.click(button("Fork…"))
	p.sees(text("does not run again: note"))
	p.contains(control("log"), "[\n  \"noted \"\n]")
	p.fill(control("log"), `["noted ","mine"]`)
	p.submit()
	p.sees(row(1, "Fork", "Current"))
	p.holds("halfway", "kept", "log", `["noted ","mine"]`)

	p.run("halfway", "afresh", `{"log":["first"]}`)
	p.visit("threads/afresh/history")
	p.click(button("Fork…"))
	p.click(`//label[.='Nothing']/input`)
	p.sees(text("will write again to log"))
	p.contains(control("log"), "[\n  \"first\"\n]")
	p.fill(control("log"), `["first","mine"]`)
	p.submit()
	p.sees(row(1, "Fork", "Current"))
	p.holds("halfway", "afresh", "log", `["first","mine","noted "]`)
}

func rerun(p *page) {
	paused := p.run("refunds", "t", saying("refund 10"))
	must(p.thread("refunds", "t").Resume(p.t.Context(), fermata.Answers{paused.Interrupts[0].ID: agent.Approve()}))
	p.visit("threads/t/history")
	p.click(row(1, "Before model", "Input"))
	p.sees(`//h2[contains(., 'Before model')]`)
	p.click(button("Fork…"))
	p.click(`//label[.='Results and answers']/input`)
	p.sees(`//div[dt='Reused']/dd[contains(., 'tools')]`, `//div[dt='Runs again']/dd[.='Nothing']`)
	p.fill(control("Text"), "refund 20")
	p.sees(`//div[dt='Runs again']/dd[.='model']`, `//div[dt='May run again']/dd[contains(., 'tools')]`)

	p.click(button("Discard"))
	p.click(button("Fork and run"))
	p.lacks("//dialog")
	p.sees(row(1, "Finished", "Old branch"), row(1, "Finished", "Current"), status("Done"))
	p.did("refund 10")
}
