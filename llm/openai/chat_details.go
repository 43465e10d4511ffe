package openai

import (
	"encoding/json"
	"slices"
	"strings"
)

// detail is an entry of OpenRouter's reasoning_details, or a piece of one.
type detail map[string]json.RawMessage

func (d detail) text(member string) (text string) {
	_ = json.Unmarshal(d[member], &text) // a member that is missing is empty
	return text
}

// prose names the member that is streamed in pieces. It is empty for an entry that comes whole.
func (d detail) prose() string {
	return map[string]string{"reasoning.text": "text", "reasoning.summary": "summary"}[d.text("type")]
}

// details joins the pieces of reasoning_details. A signature comes in a piece of
// its own and covers the whole text, so the pieces cannot go back as they came.
type details []*joinedDetail

type joinedDetail struct {
	members detail
	prose   strings.Builder
}

// add takes the pieces of one chunk, and returns their text.
func (all *details) add(pieces []detail) (text string) {
	for _, piece := range pieces {
		entry := all.continuedBy(piece)
		if entry == nil {
			entry = &joinedDetail{members: detail{}}
			*all = append(*all, entry)
		}
		for name, value := range piece {
			if empty := string(value) == "null" || string(value) == `""`; !empty || entry.members[name] == nil {
				entry.members[name] = value
			}
		}
		entry.prose.WriteString(piece.text(piece.prose()))
		text += piece.text(piece.prose())
	}
	return text
}

func (all *details) continuedBy(piece detail) *joinedDetail {
	for _, entry := range slices.Backward(*all) {
		if piece.prose() == "" || entry.members.prose() == "" && piece.text(piece.prose()) != "" {
			return nil // what is encrypted comes whole, and ends the text before it
		}
		if entry.members.prose() == piece.prose() && string(entry.members["index"]) == string(piece["index"]) {
			if entry.members.text("signature") != "" && piece.text(piece.prose()) != "" {
				return nil // some models give every block the index 0
			}
			return entry
		}
	}
	return nil
}

func (all *details) whole() (entries []map[string]any) {
	for _, entry := range *all {
		members := map[string]any{}
		for name, value := range entry.members {
			members[name] = value
		}
		if name := entry.members.prose(); name != "" {
			members[name] = entry.prose.String()
		}
		entries = append(entries, members)
	}
	return entries
}
