// Package job is how the harness talks to a contender: a process that reads one
// job a line, does it, and writes one reply a line. The contender holds the
// stopwatch, so neither its start nor the talk is timed.
package job

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"
)

// Job is one piece of work.
type Job struct {
	Work string `json:"work"`
	// Store is empty, "memory", "sqlite:PATH" or a PostgreSQL URL. A contender
	// keeps it open until the work "close".
	Store      string `json:"store"`
	Durability string `json:"durability"`
	// Keys, if any, encrypt Fermata's store.
	Keys string `json:"keys,omitempty"`
	// Size counts the steps, sends, turns or threads.
	Size int `json:"size"`
	// After is how many turns a chat has had already.
	After int `json:"after"`
	// AtLeast is for how many seconds to repeat the work.
	AtLeast float64 `json:"at_least"`
}

// Reply is what came of a job.
type Reply struct {
	// Seconds is the mean time of one repetition.
	Seconds float64 `json:"seconds"`
	// Result is what the work computed, as read back from the store if there is one.
	Result string `json:"result"`
	// Figures are measurements other than time.
	Figures map[string]float64 `json:"figures,omitempty"`
	Error   string             `json:"error,omitempty"`
}

// Works are the jobs that a contender can do, by name.
type Works map[string]func(Job) (Reply, error)

// Serve does jobs until its input ends.
func (w Works) Serve(in io.Reader, out io.Writer) error {
	jobs, replies := json.NewDecoder(in), json.NewEncoder(out)
	for {
		var j Job
		if err := jobs.Decode(&j); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if err := replies.Encode(w.do(j)); err != nil {
			return err
		}
	}
}

func (w Works) do(j Job) Reply {
	work, ok := w[j.Work]
	if !ok {
		return Reply{Error: fmt.Sprintf("no work is called %q", j.Work)}
	}
	reply, err := work(j)
	if err != nil {
		return Reply{Error: err.Error()}
	}
	return reply
}

// Time repeats work for as long as the job says, and returns the mean in seconds.
func (j Job) Time(work func() error) (float64, error) {
	began := time.Now()
	for times := 1.0; ; times++ {
		if err := work(); err != nil {
			return 0, err
		}
		if took := time.Since(began).Seconds(); took >= j.AtLeast {
			return took / times, nil
		}
	}
}

// Digest stands for a list of values, in their order.
func Digest[T any](values []T) string {
	hash := sha256.New()
	for _, value := range values {
		fmt.Fprintln(hash, value)
	}
	return fmt.Sprintf("%d:%x", len(values), hash.Sum(nil)[:8])
}

// Text returns message n of a chat, counting from 0: 200 bytes that no other
// message has.
func Text(n int) string {
	var text strings.Builder
	for part := range 4 {
		sum := sha256.Sum256([]byte(strconv.Itoa(4*n + part)))
		text.WriteString(hex.EncodeToString(sum[:25]))
	}
	return text.String()
}
