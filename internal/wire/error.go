package wire

import (
	"fmt"
	"net/http"
)

// Code names a kind of error. Codes never change.
type Code string

// Codes of requests that were refused.
const (
	CodeBadRequest       Code = "bad_request"
	CodeUnauthorized     Code = "unauthorized"
	CodeForbidden        Code = "forbidden"
	CodeNotFound         Code = "not_found"
	CodeMethodNotAllowed Code = "method_not_allowed"
	CodeExists           Code = "already_exists"
	CodeConflict         Code = "conflict"
	CodeTooLarge         Code = "too_large"
	CodeInvalid          Code = "invalid_argument"
	CodeUnsupported      Code = "unsupported"
	CodeKeyReused        Code = "idempotency_key_reused"
	CodeBusy             Code = "thread_busy"
	CodeQueueFull        Code = "queue_full"
	CodeEventsExpired    Code = "events_expired"
	CodeUnavailable      Code = "unavailable"
	CodeInternal         Code = "internal"
	CodeCancelled        Code = "cancelled"
)

// QueryFailOnCancel asks a wait or a join to reply with [Cancelled] for a run that was.
const QueryFailOnCancel = "fail_on_cancel"

// Cancelled is the error of a run that was cancelled, for those who want one.
func Cancelled(run string) *Error {
	return Errorf(CodeCancelled, "run %s was cancelled on the server", run)
}

// Codes of what a graph or its thread refused or failed to do.
const (
	CodeUnknownInterrupt Code = "unknown_interrupt"
	CodeAmbiguousResume  Code = "ambiguous_resume"
	CodeInvalidAnswer    Code = "invalid_answer"
	CodeDeadlinePassed   Code = "deadline_passed"
	CodeIncompatible     Code = "incompatible_graph"
	CodeInvalidState     Code = "invalid_state"
	CodeUnknownNode      Code = "unknown_node"
	CodeWriteConflict    Code = "write_conflict"
	CodeStepLimit        Code = "step_limit"
	CodeStuckJoin        Code = "stuck_join"
	CodeNodeFailed       Code = "node_failed"
	CodeCrashed          Code = "crashed"
	CodeCorrupt          Code = "corrupt"
)

// Status is the HTTP status of a request refused with this code.
func (c Code) Status() int {
	switch c {
	case CodeBadRequest:
		return http.StatusBadRequest
	case CodeUnauthorized:
		return http.StatusUnauthorized
	case CodeForbidden:
		return http.StatusForbidden
	case CodeNotFound:
		return http.StatusNotFound
	case CodeMethodNotAllowed:
		return http.StatusMethodNotAllowed
	case CodeExists, CodeConflict, CodeUnknownInterrupt, CodeDeadlinePassed, CodeIncompatible:
		return http.StatusConflict
	case CodeEventsExpired:
		return http.StatusGone
	case CodeTooLarge:
		return http.StatusRequestEntityTooLarge
	case CodeQueueFull:
		return http.StatusTooManyRequests
	case CodeUnavailable:
		return http.StatusServiceUnavailable
	case CodeInternal, CodeCorrupt:
		return http.StatusInternalServerError
	default:
		return http.StatusUnprocessableEntity
	}
}

// Error is the body of a refused request, the data of an error event, and the
// "__error__" member of a failed wait.
type Error struct {
	// Code is under "error", where LangGraph puts the exception's class name.
	Code    Code   `json:"error"`
	Message string `json:"message"`
	// Node, Field and Interrupt say where the error is, when that is known.
	Node      string `json:"node,omitempty"`
	Field     string `json:"field,omitempty"`
	Interrupt string `json:"interrupt_id,omitempty"`
	// Faults say what is wrong with each field of a value that does not meet its schema.
	Faults []Fault `json:"faults,omitempty"`
}

// Fault is one thing that is wrong with one field.
type Fault struct {
	// Path leads to the field, by member names and indexes.
	Path List[string] `json:"path"`
	// Message completes a sentence that starts with the field's name: "must be at most 50".
	Message string `json:"message"`
}

// Errorf makes an [Error].
func Errorf(code Code, format string, args ...any) *Error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

func (e *Error) Error() string { return e.Message }
