package llm_test

import (
	"errors"
	"fmt"
	"testing"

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
