package main

import (
	"strings"
	"testing"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/agent"
	"github.com/fermata/fermata/store/memory"
)

func TestRefundWaitsForApproval(t *testing.T) {
	graph, err := newAgent(newModel())
	if err != nil {
		t.Fatal(err)
	}
	thread := graph.Thread(memory.New(), "test")

	paused, err := thread.Run(t.Context(), agent.Say("refund order 42"))
	if err != nil || len(paused.Interrupts) != 1 {
		t.Fatalf("got %d questions and %v; want one question", len(paused.Interrupts), err)
	}
	done, err := thread.Resume(t.Context(), fermata.Answers{paused.Interrupts[0].ID: agent.Approve()})
	if reply := done.State.Messages.Last().Text; err != nil || !strings.Contains(reply, "refunded") {
		t.Errorf("got %q and %v; want a refund", reply, err)
	}
}
