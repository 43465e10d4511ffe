package llm

import (
	"fmt"
	"net/http"
	"time"
)

// Error is a call to a provider that failed, after the retries of its SDK.
type Error struct {
	// Provider is "openai", "anthropic" or the like.
	Provider string
	// Status is the HTTP status. It is zero if there was no response, or if the
	// stream of the reply broke off.
	Status int
	// Message is the provider's own account, if it gave one.
	Message string
	// Err is the SDK's error, or an [*OverflowError] around it.
	Err error
	// Permanent says that waiting will not help, whatever Status suggests, as
	// with a 429 for an account that has no credit left.
	Permanent bool
	// RetryAfter is how long the provider asked to be left alone, or zero.
	RetryAfter time.Duration
}

// Error describes the failure.
func (e *Error) Error() string {
	cause := e.Message
	if cause == "" && e.Err != nil {
		cause = e.Err.Error()
	}
	if e.Status == 0 {
		return fmt.Sprintf("%s: %s", e.Provider, cause)
	}
	return fmt.Sprintf("%s: status %d: %s", e.Provider, e.Status, cause)
}

// Unwrap returns the SDK's error.
func (e *Error) Unwrap() error { return e.Err }

// OverflowError says that a request is too large for the model. The same request
// will always fail, and a shorter one may not. Find it with [errors.As].
type OverflowError struct {
	// Tokens is the size of the request and Limit the most that the model takes,
	// as the provider counts. Each is zero if the provider did not say.
	Tokens, Limit int
	Err           error
}

// Error describes the failure.
func (e *OverflowError) Error() string {
	if e.Tokens > 0 && e.Limit > 0 {
		return fmt.Sprintf("the request has %d tokens, and the model takes %d", e.Tokens, e.Limit)
	}
	return "the request is too large for the model"
}

// Unwrap returns the cause.
func (e *OverflowError) Unwrap() error { return e.Err }

// Temporary reports whether err is an [Error] that a later attempt may not meet: a
// rate limit, a fault of the provider or a broken connection. For the error of a
// [Fallback], it is enough that one of the models may recover.
func Temporary(err error) bool { return len(temporary(err)) > 0 }

// RetryAfter returns how long the provider asked to be left alone, or zero, for use as
// [fermata.Retry.After]. For the error of a [Fallback], that is until the first of the models may recover.
func RetryAfter(err error) (delay time.Duration) {
	for i, e := range temporary(err) {
		if i == 0 || e.RetryAfter < delay {
			delay = e.RetryAfter
		}
	}
	return delay
}

// temporary returns the errors in err's tree that a later attempt may not meet.
func temporary(err error) (found []*Error) {
	switch err := err.(type) { //nolint:errorlint // errors.As would stop at the first
	case *Error:
		if err.temporary() {
			found = append(found, err)
		}
	case interface{ Unwrap() error }:
		found = temporary(err.Unwrap())
	case interface{ Unwrap() []error }:
		for _, inner := range err.Unwrap() {
			found = append(found, temporary(inner)...)
		}
	}
	return found
}

func (e *Error) temporary() bool {
	switch e.Status {
	case 0, http.StatusRequestTimeout, http.StatusConflict, http.StatusTooManyRequests:
		return !e.Permanent
	}
	return !e.Permanent && e.Status >= http.StatusInternalServerError
}
