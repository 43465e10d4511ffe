package llm_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/fermata/fermata/llm"
)

func TestAFallbackMayRecoverIfOneOfItsModelsMay(t *testing.T) {
	noCredit, overloaded := &llm.Error{Status: 429, Permanent: true}, &llm.Error{Status: 503}
	if err := fmt.Errorf("node: %w", errors.Join(noCredit, overloaded)); !llm.Temporary(err) {
		t.Errorf("%v is not temporary", err)
	}
	if err := errors.Join(noCredit, &llm.Error{Status: 400}); llm.Temporary(err) || llm.Temporary(nil) {
		t.Errorf("%v or nil is temporary", err)
	}
}

func TestRetryAfterWaitsForTheFirstModelThatMayRecover(t *testing.T) {
	limited := func(d time.Duration) error { return &llm.Error{Status: 429, RetryAfter: d} }
	noCredit := &llm.Error{Status: 429, Permanent: true, RetryAfter: time.Second}
	for err, want := range map[error]time.Duration{
		fmt.Errorf("node: %w", limited(time.Hour)):                      time.Hour,
		errors.Join(limited(time.Hour), noCredit, limited(time.Minute)): time.Minute,
		errors.Join(limited(time.Hour), &llm.Error{Status: 503}):        0,
		errors.New("other"): 0,
	} {
		if got := llm.RetryAfter(err); got != want {
			t.Errorf("%v gave %v, want %v", err, got, want)
		}
	}
}
