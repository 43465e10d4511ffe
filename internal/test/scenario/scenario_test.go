package scenario_test

import (
	"bytes"
	"context"
	"encoding/json"
	"flag"
	"os"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/test/scenario"
	"github.com/fermata/fermata/internal/test/testenv/stores"
	"github.com/fermata/fermata/store"
)

var all = flag.Bool("all", false, "play every scenario on every store in every mode")

var modes = []fermata.Durability{fermata.Sync, fermata.Async, fermata.Exit}

type expectation struct {
	scenario.Scenario
	Expect []scenario.Observation `json:"expect"`
}

func load(t *testing.T, file string) (scenarios []expectation) {
	t.Helper()
	data, err := os.ReadFile("testdata/" + file)
	if err != nil {
		t.Fatal(err)
	}
	for line := range bytes.Lines(data) {
		var s expectation
		if err := json.Unmarshal(line, &s); err != nil {
			t.Fatal(err)
		}
		scenarios = append(scenarios, s)
	}
	return scenarios
}

func on(s store.Store, mode fermata.Durability) scenario.Config {
	return scenario.Config{Durability: mode, Open: func(context.Context) (store.Store, func() error, error) {
		return s, func() error { return nil }, nil
	}}
}

// By default each named scenario is played everywhere. Each random one is played
// on memory in one of the modes, and one in forty also on the other stores.
func TestScenarios(t *testing.T) {
	const readableWaits = 9
	waits := load(t, "waits.jsonl")
	named, random := append(load(t, "named.jsonl"), waits[:readableWaits]...), append(load(t, "random.jsonl"), waits[readableWaits:]...)
	stores.Each(t, func(t *testing.T, f stores.Fixture) {
		t.Parallel()
		s, stride := f.Open(t), 40*len(modes)
		if f.Name == "memory" {
			stride = len(modes)
		}
		for m, mode := range modes {
			for i, want := range append(named[:len(named):len(named)], random...) {
				if !*all && i >= len(named) && i%stride != m {
					continue
				}
				got, err := scenario.Play(t.Context(), &want.Scenario, on(s, mode))
				if diff := cmp.Diff(want.Expect, got); err != nil || diff != "" {
					t.Errorf("%s in %s mode: %v (-want +got):\n%s", want.ID, mode, err, diff)
				}
			}
		}
	})
}
