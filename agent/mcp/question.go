package mcp

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/url"
	"slices"

	"github.com/google/jsonschema-go/jsonschema"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/fermata/fermata"
)

// Question is what a server asks the user during a tool call, which MCP calls
// elicitation. The thread pauses until it is resumed with an [Answer].
type Question struct {
	// ID is the interrupt's.
	ID string `json:"-"`
	// Tool is the name by which the model called the tool.
	Tool    string `json:"mcp_tool"`
	Message string `json:"message"`
	// Schema is the JSON Schema of the form to fill in. A question has that or a URL.
	Schema json.RawMessage `json:"schema,omitempty"`
	// URL is a page for the user to visit, as to sign in. Accept once they have.
	URL string `json:"url,omitempty"`
}

// Questions returns those of the interrupts that come from an MCP server.
func Questions(interrupts []fermata.Interrupt) []Question {
	var questions []Question
	for _, interrupt := range interrupts {
		q := Question{ID: interrupt.ID}
		if json.Unmarshal(interrupt.Question, &q) == nil && q.Tool != "" {
			questions = append(questions, q)
		}
	}
	return questions
}

// Answer is the answer to a [Question], for [fermata.Answers]. Its JSON is MCP's own.
type Answer struct {
	// Action is "accept", "decline" or "cancel".
	Action string `json:"action"`
	// Content is the form that was filled in: any value whose JSON fits [Question.Schema].
	Content any `json:"content,omitempty"`
}

const (
	actionAccept  = "accept"
	actionDecline = "decline"
	actionCancel  = "cancel"
)

// Accept answers a question with its form filled in, or with nil if it has a URL.
// Resume refuses content that does not fit the form.
func Accept(content any) Answer { return Answer{Action: actionAccept, Content: content} }

// Decline tells the server that the user will not answer.
func Decline() Answer { return Answer{Action: actionDecline} }

func (a Answer) result() *sdk.ElicitResult {
	result := &sdk.ElicitResult{Action: a.Action}
	if a.Action == actionAccept {
		result.Content, _ = a.Content.(object)
	}
	return result
}

// elicitation is a question as a server puts it.
type elicitation struct {
	Message string          `json:"message"`
	Schema  json.RawMessage `json:"requestedSchema,omitempty"`
	URL     string          `json:"url,omitempty"`
}

// answered is a question of an earlier round, with its answer.
type answered struct {
	question elicitation
	answer   Answer
}

func elicitationOf(params *sdk.ElicitParams) elicitation {
	e := elicitation{Message: params.Message, URL: params.URL}
	if params.RequestedSchema != nil {
		e.Schema, _ = json.Marshal(params.RequestedSchema) //nolint:errchkjson // it was decoded from JSON
	}
	return e
}

func (e elicitation) same(other elicitation) bool {
	return e.Message == other.Message && e.URL == other.URL && (bytes.Equal(e.Schema, other.Schema) || sameJSON(e.Schema, other.Schema))
}

// check refuses a URL that a front end could not safely make a link of.
func (e elicitation) check() error {
	if address, err := url.Parse(e.URL); e.URL != "" && (err != nil || address.Scheme != "https" && address.Scheme != "http") {
		return fmt.Errorf("the server asks the user to open %q, which is not a web page", e.URL)
	}
	return nil
}

// answerSchema includes the form's own, so that a bad answer is refused while the question can still be answered.
func (e elicitation) answerSchema() (json.RawMessage, error) {
	form := checkable(e.Schema)
	form.Schema, form.ID = "", "https://fermata.invalid/form" // keeps its references pointing into itself
	answer := &jsonschema.Schema{
		Type: "object", Required: []string{"action"}, AdditionalProperties: &jsonschema.Schema{Not: &jsonschema.Schema{}},
		Properties: map[string]*jsonschema.Schema{"action": {Type: "string", Enum: []any{actionAccept, actionDecline, actionCancel}}},
	}
	if e.URL == "" {
		answer.Properties["content"] = form
	}
	if len(form.Required) > 0 {
		answer.If = &jsonschema.Schema{Properties: map[string]*jsonschema.Schema{"action": {Enum: []any{actionAccept}}}}
		answer.Then = &jsonschema.Schema{Required: []string{"content"}}
	}
	return json.Marshal(answer)
}

// askAll puts the questions of one round to the user, all at once. Outside a graph there is nobody to ask.
func askAll(ctx context.Context, name, tool string, questions map[string]elicitation) (map[string]Answer, error) {
	keys, answers := slices.Sorted(maps.Keys(questions)), map[string]Answer{}
	var futures []*fermata.Future[json.RawMessage]
	for _, key := range keys {
		answers[key] = Answer{Action: actionCancel}
		if _, inNode := fermata.Info(ctx); inNode {
			futures = append(futures, fermata.Go(ctx, name, func(ctx context.Context, _ string) (json.RawMessage, error) {
				return ask(ctx, tool, questions[key])
			}))
		}
	}
	given, err := fermata.WaitAll(futures...)
	if err != nil {
		return nil, err
	}
	for i, data := range given {
		var answer Answer
		if err := decodeExactly(data, &answer); err != nil {
			return nil, err
		}
		answers[keys[i]] = answer
	}
	return answers, nil
}

func ask(ctx context.Context, tool string, e elicitation) (json.RawMessage, error) {
	schema, err := e.answerSchema()
	if err != nil {
		return nil, err
	}
	question := Question{Tool: tool, Message: e.Message, Schema: e.Schema, URL: e.URL}
	return fermata.AskWith(ctx, question, fermata.AskOptions[json.RawMessage]{Bind: true, Schema: schema})
}
