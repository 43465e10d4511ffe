package openai

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	sdk "github.com/openai/openai-go/v3"

	"github.com/fermata/fermata/llm"
)

// chatCalls assembles tool calls from the pieces of a stream.
//
// By the API, a piece's index says which call it continues. But servers leave
// the index at 0 for every call, give a new ID to every piece, or send a call
// twice. Where it is in doubt, pieces are joined: arguments that are garbled fail
// their check, while a call that is parted from its arguments would run without them.
type chatCalls []*chatCall

type chatCall struct {
	llm.ToolCall
	index int64
	args  strings.Builder
}

// callPiece is a piece of a call, as a stream has it.
type callPiece struct {
	index          int64
	id, name, args string
}

// add takes a piece, and returns what is new in it.
func (calls *chatCalls) add(delta sdk.ChatCompletionChunkChoiceDeltaToolCall) *llm.ToolCallChunk {
	piece := callPiece{delta.Index, delta.ID, delta.Function.Name, delta.Function.Arguments}
	if raw := delta.Function.JSON.Arguments.Raw(); strings.HasPrefix(raw, "{") {
		piece.args = raw // an object, where the API has its text
	}
	place := calls.continuedBy(piece)
	if place < 0 {
		place = len(*calls)
		*calls = append(*calls, &chatCall{index: piece.index})
	}
	c, chunk := (*calls)[place], &llm.ToolCallChunk{Index: place, Args: piece.args}
	if c.ID == "" {
		c.ID, chunk.ID = piece.id, piece.id
	}
	if piece.name != c.Name {
		c.Name, chunk.Name = c.Name+piece.name, piece.name
	}
	if extra := field[json.RawMessage](delta.JSON.ExtraFields[extraContent]); extra != nil {
		c.Extra = extra
	}
	switch soFar := c.args.String(); {
	case piece.args == soFar && c.complete():
		chunk.Args = "" // the last piece repeats the whole
	case soFar == "{}" && strings.HasPrefix(piece.args, "{"):
		c.args.Reset() // the first piece only held the place
	}
	c.args.WriteString(chunk.Args)
	return chunk
}

// continuedBy returns the place of the call that a piece continues, or -1 if it starts one.
func (calls *chatCalls) continuedBy(piece callPiece) int {
	place := calls.last(func(c *chatCall) bool { return c.index == piece.index && piece.id != "" && c.ID == piece.id })
	if place < 0 {
		place = calls.last(func(c *chatCall) bool { return c.index == piece.index })
	}
	if place < 0 && piece.name == "" {
		// A piece under an index of its own, with nothing to start a call.
		return calls.last(func(c *chatCall) bool { return piece.id == "" || piece.id == c.ID })
	}
	if place < 0 || (*calls)[place].endsBefore(piece) {
		return -1
	}
	return place
}

// endsBefore reports whether a piece under the call's index starts another call.
func (c *chatCall) endsBefore(piece callPiece) bool {
	switch {
	case piece.name == "" || c.Name == "":
		return false
	case piece.name != c.Name:
		restOfName := piece.id == "" && c.ID != "" && c.args.Len() == 0
		return !restOfName
	case piece.id != "" && piece.id != c.ID:
		return c.complete()
	}
	// The same tool under the same ID, or under none: only other arguments show a second call.
	soFar := c.args.String()
	return c.complete() && strings.HasPrefix(piece.args, "{") && piece.args != soFar && soFar != "{}"
}

func (c *chatCall) complete() bool {
	args := strings.TrimSpace(c.args.String())
	return strings.HasSuffix(args, "}") && json.Valid([]byte(args))
}

func (calls *chatCalls) last(matches func(*chatCall) bool) int {
	for i, c := range slices.Backward(*calls) {
		if matches(c) {
			return i
		}
	}
	return -1
}

// whole returns the calls. One that came again under another index, with the same ID and tool, counts once.
func (calls *chatCalls) whole() (whole []llm.ToolCall) {
	for _, c := range *calls {
		c.Args = c.args.String()
		earlier := slices.IndexFunc(whole, func(other llm.ToolCall) bool {
			return c.ID != "" && other.ID == c.ID && other.Name == c.Name && (other.Args == c.Args || other.Args == "" || c.Args == "")
		})
		if earlier < 0 {
			whole = append(whole, c.ToolCall)
		} else {
			whole[earlier].Args = cmp.Or(whole[earlier].Args, c.Args)
		}
	}
	return whole
}
