package main

import (
	"strings"
	"testing"
)

func TestAClickResumesTheRunOnce(t *testing.T) {
	for click, outcome := range map[string]string{"approve": "Paid.", "reject": "Not paid."} {
		var out strings.Builder
		if err := run(t.Context(), &out, click); err != nil {
			t.Fatal(err)
		}
		want := "bot: Pay for a standing desk? [approve] [reject]\nyou: (click " + click + ")\nbot: " + outcome +
			"\nyou: (click " + click + " again)\nbot: that has been decided already\n"
		if out.String() != want {
			t.Errorf("got:\n%swant:\n%s", &out, want)
		}
	}
	if err := run(t.Context(), new(strings.Builder), "maybe"); err == nil || !strings.Contains(err.Error(), "does not fit the question") {
		t.Errorf("a button that is not there gave %v", err)
	}
}
