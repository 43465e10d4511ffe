package providers

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"

	"github.com/fermata/fermata/llm"
	"github.com/fermata/fermata/llm/anthropic"
	"github.com/fermata/fermata/llm/openai"
)

// provider is a service as its mock plays it.
type provider struct {
	name, host, model string
	// serve checks a request and answers it.
	serve func(*exchange)
	// tooLong words the refusal of a request of so many tokens.
	tooLong func(tokens, limit int) string
}

// mock is a provider's server, as an HTTP transport: no request leaves the process.
type mock struct {
	provider
	// decide gives the model's reply, knowing the names of the tools on offer.
	decide func(tools []string) llm.Message
	// limit is the context window, in tokens of four bytes. Zero is no limit.
	limit int
	// down reports whether to answer the next request with a 503.
	down func() bool

	mu       sync.Mutex
	bodies   []string
	refusals []string
	// dropped counts the thinking blocks that no longer fitted their conversation.
	dropped int
}

// connect returns an adapter for the mock, under a host and a model name.
func (m *mock) connect(host, model string) llm.Model {
	client, url := &http.Client{Transport: m}, "https://"+host
	if strings.HasPrefix(m.name, "anthropic") {
		thinking := m.name == "anthropic, thinking on request"
		return anthropic.New(anthropic.Config{Model: model, BaseURL: url, APIKey: "k", HTTPClient: client, MaxRetries: -1, Thinking: thinking})
	}
	config := openai.Config{Model: model, BaseURL: url, HTTPClient: client, MaxRetries: -1, MaxTokens: 500}
	if strings.HasPrefix(m.name, "responses") {
		config.API = openai.Responses
	}
	return openai.New(config)
}

func (m *mock) RoundTrip(req *http.Request) (*http.Response, error) {
	defer req.Body.Close()
	data, err := io.ReadAll(req.Body)
	if err != nil {
		return nil, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.bodies = append(m.bodies, string(data))
	x := &exchange{mock: m, req: req, w: httptest.NewRecorder(), serial: len(m.bodies)}
	if err := json.Unmarshal(data, &x.body); err != nil {
		return nil, err
	}
	switch tokens := len(data) / 4; {
	case m.down != nil && m.down():
		x.fail(http.StatusServiceUnavailable, "overloaded")
	case m.limit > 0 && tokens > m.limit:
		x.fail(http.StatusBadRequest, m.tooLong(tokens, m.limit))
	default:
		m.serve(x)
	}
	return x.w.Result(), nil
}

// exchange is one request and its response.
type exchange struct {
	*mock
	req     *http.Request
	body    object
	w       *httptest.ResponseRecorder
	serial  int
	refused bool
}

// refuseIf answers with a 400 if a rule is broken, and this is the first that is.
func (x *exchange) refuseIf(broken bool, format string, args ...any) {
	if broken && !x.refused {
		x.refused = true
		x.refusals = append(x.refusals, fmt.Sprintf(format, args...))
		x.fail(http.StatusBadRequest, fmt.Sprintf(format, args...))
	}
}

func (x *exchange) fail(status int, message string) {
	var report any = object{"type": "error", "error": object{"type": "invalid_request_error", "message": message}}
	switch x.name {
	case "gemini":
		report = []any{report}
	case "mistral":
		report = object{"object": "error", "message": message}
	case "openrouter":
		report = object{"error": object{"message": "Provider returned error", "metadata": object{"raw": encode(report)}}}
	}
	x.w.Header().Set("Content-Type", "application/json")
	x.w.WriteHeader(status)
	fmt.Fprint(x.w, encode(report))
}

func (x *exchange) event(data object) {
	x.w.Header().Set("Content-Type", "text/event-stream")
	if name := data.text("type"); name != "" {
		fmt.Fprintf(x.w, "event: %s\n", name)
	}
	fmt.Fprintf(x.w, "data: %s\n\n", encode(data))
}

// thought is the reasoning of this exchange's reply.
func (x *exchange) thought() string { return fmt.Sprint("Thought ", x.serial, ".") }

// sign stands in for a signature that only this provider can make.
func (x *exchange) sign(content ...any) string {
	return fmt.Sprintf("%.8x", sha256.Sum256([]byte(x.name+encode(content))))
}

// object is a JSON object. Its methods give zero for a member that is missing or of another type.
type object map[string]any

func asObject(value any) object {
	members, _ := value.(map[string]any)
	return members
}

func (o object) has(name string) bool { _, ok := o[name]; return ok }

func (o object) text(name string) string {
	text, _ := o[name].(string)
	return text
}

func (o object) child(name string) object { return asObject(o[name]) }

func (o object) list(name string) (children []object) {
	values, _ := o[name].([]any)
	for _, value := range values {
		children = append(children, asObject(value))
	}
	return children
}

// stray returns a member that is not among those allowed, or "".
func (o object) stray(allowed ...string) string {
	for _, name := range slices.Sorted(maps.Keys(o)) {
		if !slices.Contains(allowed, name) {
			return name
		}
	}
	return ""
}

func encode(value any) string {
	data, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return string(data)
}

func blank(text string) bool { return strings.TrimSpace(text) == "" }

// eachSchema calls visit for a schema and those inside it. One that is a boolean is nil.
func eachSchema(s object, visit func(object)) {
	visit(s)
	if s.has("items") {
		eachSchema(s.child("items"), visit)
	}
	for _, name := range []string{"anyOf", "oneOf", "allOf", "prefixItems"} {
		for _, inner := range s.list(name) {
			eachSchema(inner, visit)
		}
	}
	for _, name := range []string{"properties", "$defs"} {
		for _, inner := range s.child(name) {
			eachSchema(asObject(inner), visit)
		}
	}
}
