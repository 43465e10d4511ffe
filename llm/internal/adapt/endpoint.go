package adapt

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"sync/atomic"

	"github.com/fermata/fermata/llm"
)

// Endpoint is a model at a server, with the rules that it is known to have.
type Endpoint struct {
	// Origin tells this endpoint's replies from another's, without naming its host to whoever reads them.
	Origin string
	rules  atomic.Uint64
}

// NewEndpoint looks up the rules of a model at a base URL.
func NewEndpoint(baseURL, model string) *Endpoint {
	address, err := url.Parse(baseURL)
	if err != nil {
		address = &url.URL{} // the SDK reports it, at the first call
	}
	e := &Endpoint{Origin: fmt.Sprintf("%.4x", sha256.Sum256([]byte(address.Hostname()+" "+model)))}
	e.rules.Store(uint64(rulesWhere(address.Host, func(d difference) *regexp.Regexp { return d.host }) |
		rulesWhere(model, func(d difference) *regexp.Regexp { return d.model })))
	return e
}

// Ask calls send with the rules of an API and those of the endpoint. While a
// refusal names a rule that was not among them, it adds that and calls again.
// What made the request pass is remembered, so each refusal is met once.
func (e *Endpoint) Ask(api Rules, send func(Rules) (llm.Message, error)) (llm.Message, error) {
	known := api | Rules(e.rules.Load())
	for rules := known; ; {
		reply, err := send(rules)
		if err == nil {
			e.rules.Or(uint64(rules &^ known &^ ofOneConversation))
			return reply, nil
		}
		missing := demanded(err) &^ rules
		if missing == 0 {
			return llm.Message{}, err
		}
		rules |= missing
	}
}

// demanded returns the rules that a refusal points to.
func demanded(err error) Rules {
	e, ok := errors.AsType[*llm.Error](err)
	if _, overflow := errors.AsType[*llm.OverflowError](err); !ok || overflow {
		return 0
	}
	switch e.Status {
	// OpenRouter refuses with a 404, and llama.cpp with a 500.
	case http.StatusBadRequest, http.StatusNotFound, http.StatusUnprocessableEntity, http.StatusInternalServerError:
		return rulesWhere(e.Message, func(d difference) *regexp.Regexp { return d.refusal })
	}
	return 0
}
