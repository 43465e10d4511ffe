package adapt

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/fermata/fermata/llm"
)

// ErrBrokenOff is the cause of a stream that ends before its reply does. The
// SDKs take a closed connection for a normal end.
var ErrBrokenOff = fmt.Errorf("the reply broke off: %w", io.ErrUnexpectedEOF)

const (
	maxErrorBody    = 64 << 10
	maxErrorMessage = 1024
	maxRetryAfter   = 24 * time.Hour
)

// Call is one call to a provider through its SDK. It reads a refusal itself:
// the SDKs lose the status or the message of one that is not in their maker's shape.
type Call struct {
	Provider string

	// These are of the last response, if that was a refusal.
	status int
	header http.Header
	body   []byte
}

// Watch is the call's middleware, in the form that both SDKs take.
func (c *Call) Watch(req *http.Request, next func(*http.Request) (*http.Response, error)) (*http.Response, error) {
	c.status, c.header, c.body = 0, nil, nil
	res, err := next(req)
	if err != nil || res.StatusCode < http.StatusBadRequest {
		return res, err
	}
	c.status, c.header = res.StatusCode, res.Header
	c.body, _ = io.ReadAll(io.LimitReader(res.Body, maxErrorBody)) // a part still says what is wrong
	_ = res.Body.Close()
	res.Body = io.NopCloser(bytes.NewReader(c.body))
	if outOfCredit.Match(c.body) || tooLarge.Match(c.body) {
		res.Header.Set("X-Should-Retry", "false") // both SDKs obey it
	}
	return res, nil
}

// Failure returns an [*llm.Error] for the SDK's error. The event is the provider's
// report of it, if that came inside the stream. If the caller gave up, the error
// is the context's: that is no fault of the provider, and not worth another attempt.
func (c *Call) Failure(ctx context.Context, err error, event []byte) error {
	if ctx.Err() != nil {
		return fmt.Errorf("%s: %w", c.Provider, ctx.Err())
	}
	report := event
	if c.status != 0 {
		report = c.body
	}
	e := &llm.Error{Provider: c.Provider, Status: c.status, Message: explain(report), Err: err, RetryAfter: retryAfter(c.header, report)}
	switch {
	case outOfCredit.Match(report):
		e.Permanent = true
	case c.status == http.StatusRequestEntityTooLarge, tooLarge.Match(report):
		e.Permanent = true
		e.Err = &llm.OverflowError{Tokens: number(requestSize, e.Message), Limit: number(sizeLimit, e.Message), Err: err}
	case bytes.Contains(report, []byte(`"tool_use_failed"`)):
		e.Status = 0 // Groq's 400 for a call that its model garbled: the request was sound
	}
	return e
}

var (
	outOfCredit = match(`"insufficient_quota"|spend_limit_reached|"billing_(error|hard_limit_reached|not_active)"`)

	// tooLarge also takes in a request that alone is over a limit of tokens a minute.
	tooLarge = match(`context_length_exceeded|maximum (context|prompt|model) length|(prompt|input) (is )?too long|request too large|` +
		`exceeds? (the )?(available |model's )?context|input token count.* exceeds|(greater|longer) than the (model's )?context|` +
		`reduce the length of the messages|exceeded model token limit|input tokens exceed|(content|output)'?: string too long`)
	sizeLimit = match(`(\d+) maximum|(?:maximum (?:context|prompt|model) length (?:is|of)|allowed|context size|limit(?: of)?|\d >) \(?(\d+)`)
	// requestSize is that of the prompt, or of the prompt and the room asked for the reply.
	requestSize = match(`(?:too long:|resulted in|requested(?: about)?|contains(?: at least)?|has|token count|request) \(?([1-9]\d*)`)

	// Gemini gives the delay as a detail of the error, and OpenAI and Groq in its message.
	delayInReport = match(`(?:"retryDelay":\s*"|try again in )(\d[\dhms.]*s)`)
)

// number returns what a pattern captures first in text, or zero.
func number(pattern *regexp.Regexp, text string) int {
	groups := pattern.FindStringSubmatch(text)
	if groups == nil {
		return 0
	}
	n, _ := strconv.Atoi(cmp.Or(groups[1:]...))
	return n
}

// explain finds the message in a provider's report of an error.
func explain(report []byte) string {
	type detail struct {
		Message  string
		Metadata struct{ Raw string }
	}
	var body struct {
		detail
		Error detail
	}
	// Gemini puts its report in a list. Whatever does not fit is shown whole.
	_ = json.Unmarshal(bytes.Trim(report, "[] \r\n"), &body)
	message := cmp.Or(body.Error.Message, body.Message, string(bytes.TrimSpace(report)))
	if upstream := body.Error.Metadata.Raw; upstream != "" { // OpenRouter's own message says only that there was an error
		message += ": " + explain([]byte(upstream))
	}
	return strings.ToValidUTF8(message[:min(len(message), maxErrorMessage)], "")
}

func retryAfter(header http.Header, report []byte) time.Duration {
	asked := []string{header.Get("Retry-After-Ms") + "ms", header.Get("Retry-After") + "s"}
	if date, err := http.ParseTime(header.Get("Retry-After")); err == nil {
		asked = append(asked, time.Until(date).String())
	}
	if found := delayInReport.FindSubmatch(report); found != nil {
		asked = append(asked, string(found[1]))
	}
	for _, text := range asked {
		if delay, err := time.ParseDuration(text); err == nil {
			return min(max(delay, 0), maxRetryAfter)
		}
	}
	return 0
}
