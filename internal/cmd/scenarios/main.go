// Command scenarios plays the scenarios on its standard input, one JSON object a
// line, and prints what it observed. internal/test/scenario/testdata/README.md
// describes both formats.
package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/storeurl"
	"github.com/fermata/fermata/internal/test/scenario"
	"github.com/fermata/fermata/store"
	"github.com/fermata/fermata/store/memory"
)

func main() {
	kind := flag.String("store", "memory", "memory, sqlite, or postgres at $FERMATA_TEST_POSTGRES")
	durability := flag.String("durability", "async", "sync, async or exit")
	remote := flag.Bool("remote", false, "call every subgraph over HTTP, on a server on loopback")
	flag.Parse()
	config := scenario.Config{Durability: fermata.Durability(strings.ToLower(*durability)), Remote: *remote}
	if err := run(context.Background(), strings.ToLower(*kind), config); err != nil {
		fmt.Fprintln(os.Stderr, "scenarios:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, kind string, config scenario.Config) error {
	if !slices.Contains([]fermata.Durability{fermata.Sync, fermata.Async, fermata.Exit}, config.Durability) {
		return fmt.Errorf("the durability %q is not sync, async or exit", config.Durability)
	}
	switch kind {
	case "memory":
		s := memory.New()
		config.Open = func(context.Context) (store.Store, func() error, error) { return s, func() error { return nil }, nil }
	case "sqlite":
		dir, err := os.MkdirTemp("", "scenarios")
		if err != nil {
			return err
		}
		defer os.RemoveAll(dir)
		config.Open = opener("sqlite:" + filepath.Join(dir, "threads.db"))
	case "postgres":
		url := os.Getenv("FERMATA_TEST_POSTGRES")
		if url == "" {
			return errors.New("set FERMATA_TEST_POSTGRES to the URL of a PostgreSQL database")
		}
		config.Open = opener(url)
	default:
		return fmt.Errorf("the store %q is not memory, sqlite or postgres", kind)
	}
	return playAll(ctx, config, os.Stdin, os.Stdout)
}

func opener(url string) func(context.Context) (store.Store, func() error, error) {
	return func(ctx context.Context) (store.Store, func() error, error) {
		s, err := storeurl.Open(ctx, url, storeurl.Config{})
		if err != nil {
			return nil, nil, err
		}
		return s, s.Close, nil
	}
}

type report struct {
	ID       string                 `json:"id"`
	Observed []scenario.Observation `json:"observed,omitzero"`
	Error    string                 `json:"error,omitempty"`
}

func playAll(ctx context.Context, config scenario.Config, in io.Reader, out io.Writer) error {
	lines, reports := bufio.NewScanner(in), json.NewEncoder(out)
	lines.Buffer(nil, 64<<20)
	for lines.Scan() {
		line := bytes.TrimSpace(bytes.TrimPrefix(lines.Bytes(), []byte("\uFEFF")))
		if len(line) == 0 {
			continue
		}
		var s scenario.Scenario
		var observed []scenario.Observation
		err := json.Unmarshal(line, &s)
		if err == nil {
			observed, err = scenario.Play(ctx, &s, config)
		}
		result := report{ID: s.ID, Observed: observed}
		if err != nil {
			result = report{ID: s.ID, Error: err.Error()}
		}
		if err := reports.Encode(result); err != nil {
			return err
		}
	}
	return lines.Err()
}
