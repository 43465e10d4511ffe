package llm

import (
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
)

// Role says who a message is from.
type Role string

// The roles of a conversation.
const (
	RoleSystem    Role = "system"
	RoleUser      Role = "user"
	RoleAssistant Role = "assistant"
	RoleTool      Role = "tool"
)

// Stop says why a reply ended early. It is empty when the model finished.
type Stop string

// The reasons for a reply to end early.
const (
	// StopLength means that the reply ran into a token limit.
	StopLength Stop = "length"
	// StopRefusal means that the model, or a filter in front of it, declined.
	StopRefusal Stop = "refusal"
	// StopCancelled means that the reply was stopped while it was being written.
	StopCancelled Stop = "cancelled"
)

// Message is one entry in a conversation.
type Message struct {
	// ID identifies the message in a [History], which assigns one if needed.
	ID   string `json:"id,omitempty"`
	Role Role   `json:"role"`
	// Name is the agent that wrote a reply, or the tool that gave a result.
	Name   string  `json:"name,omitempty"`
	Text   string  `json:"text,omitempty"`
	Images []Image `json:"images,omitempty"`
	Files  []File  `json:"files,omitempty"`

	// Reasoning is the thinking that went into a reply.
	Reasoning []Reasoning `json:"reasoning,omitempty"`
	// ToolCalls are the calls that a reply asks for. Each needs one result.
	ToolCalls []ToolCall `json:"tool_calls,omitempty"`
	Stop      Stop       `json:"stop,omitempty"`
	// Model is the model that wrote a reply, as its provider names it.
	Model string `json:"model,omitempty"`

	// CallID is the ID of the [ToolCall] that a tool result answers.
	CallID string `json:"call_id,omitempty"`
	// IsError marks a tool result that reports a failure.
	IsError bool `json:"is_error,omitempty"`

	// Usage is what it took to produce the message. On a tool result it counts
	// the models that the tool called, a sub-agent's included.
	Usage Usage `json:"usage,omitzero"`

	// Extra holds what a front end, a provider or your own code attached, each
	// under a name of its own. It is stored with the message, and a provider is
	// sent only what that provider put there. Copies of a message share the
	// map, so clone it before a change.
	Extra map[string]json.RawMessage `json:"extra,omitempty"`
}

// Key returns the message's ID, by which a [History] replaces and removes it.
func (m Message) Key() string { return m.ID }

// System returns a message of instructions for the model.
func System(text string) Message { return Message{Role: RoleSystem, Text: text} }

// User returns a message from the user.
func User(text string, images ...Image) Message {
	return Message{Role: RoleUser, Text: text, Images: images}
}

// Assistant returns a reply, as a model would give it.
func Assistant(text string, calls ...ToolCall) Message {
	return Message{Role: RoleAssistant, Text: text, ToolCalls: calls}
}

// Image is a picture, given either by URL or as Data with a MediaType.
type Image struct {
	URL string `json:"url,omitempty"`
	// MediaType is the type of Data, such as "image/png".
	MediaType string `json:"media_type,omitempty"`
	Data      []byte `json:"data,omitempty"`
}

// Source returns the image's URL, or its data as a data: URL.
func (i Image) Source() string {
	return File{URL: i.URL, MediaType: i.MediaType, Data: i.Data}.Source()
}

// File is a document, a recording or any other attachment, given either by URL
// or as Data with a MediaType. A model that cannot read it is told its name and type.
type File struct {
	// Name is what the user or the tool calls it, such as "invoice.pdf".
	Name string `json:"name,omitempty"`
	URL  string `json:"url,omitempty"`
	// MediaType is the file's type, such as "application/pdf".
	MediaType string `json:"media_type,omitempty"`
	Data      []byte `json:"data,omitempty"`
}

// Source returns the file's URL, or its data as a data: URL.
func (f File) Source() string {
	if f.URL != "" {
		return f.URL
	}
	return "data:" + f.MediaType + ";base64," + base64.StdEncoding.EncodeToString(f.Data)
}

// Reasoning is one block of a model's thinking. A provider that signs its
// blocks wants them back unchanged and in their places, so keep them whole.
type Reasoning struct {
	Text      string `json:"text,omitempty"`
	Signature string `json:"signature,omitempty"`
	// Redacted is thinking that the provider sent encrypted, in place of Text.
	Redacted string `json:"redacted,omitempty"`
	// AfterText and AfterCalls are the bytes of the reply's text and the number
	// of its tool calls that came before this block.
	AfterText  int `json:"after_text,omitempty"`
	AfterCalls int `json:"after_calls,omitempty"`
}

// ToolCall is a model's request to run a tool.
type ToolCall struct {
	ID   string `json:"id"`
	Name string `json:"name"`
	// Args is the text that the model wrote. It ought to be a JSON object, but
	// may be anything; [Tool.Check] tells. Empty stands for {}.
	Args string `json:"args,omitempty"`
	// Extra is data that the provider attached and wants back with the call,
	// such as Gemini's thought signature.
	Extra json.RawMessage `json:"extra,omitempty"`
}

// Result returns the message that answers the call with text.
func (c ToolCall) Result(text string) Message {
	return Message{Role: RoleTool, Name: c.Name, CallID: c.ID, Text: text}
}

// Failure returns the message that tells the model why the call gave no result.
func (c ToolCall) Failure(reason string) Message {
	m := c.Result(reason)
	m.IsError = true
	return m
}

// Chunk is a piece of a reply that is still being written. [Generate] emits
// chunks as custom events, so they reach a stream from any depth of a graph.
type Chunk struct {
	// ID and Name are those of the message that the chunks will become.
	ID   string `json:"id"`
	Name string `json:"name,omitempty"`

	// Text, Reasoning and ToolCall each continue that part of the message.
	Text      string         `json:"text,omitempty"`
	Reasoning string         `json:"reasoning,omitempty"`
	ToolCall  *ToolCallChunk `json:"tool_call,omitempty"`

	// Discard says that the reply broke off, so the chunks with this ID will
	// not become a message. A retry or a fallback streams under a new ID.
	Discard bool `json:"discard,omitempty"`
}

// ToolCallChunk is a piece of a tool call. Pieces of several calls may interleave.
type ToolCallChunk struct {
	// Index is the call's place in [Message.ToolCalls].
	Index int `json:"index"`
	// ID and Name come once, with the first piece.
	ID   string `json:"id,omitempty"`
	Name string `json:"name,omitempty"`
	Args string `json:"args,omitempty"`
}

// newID returns 80 random bits: ample within a thread, and short to store.
func newID() string { return rand.Text()[:16] }
