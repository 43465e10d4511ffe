package adapt

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/fermata/fermata/llm"
)

const (
	maxName     = 64
	maxShortID  = 40
	maxFewCalls = 128
)

func withAcceptableCalls(reply llm.Message, rules Rules) llm.Message {
	reply.ToolCalls = slices.Clone(reply.ToolCalls)
	for i := range reply.ToolCalls {
		call := &reply.ToolCalls[i]
		call.Name, call.Args = plainName(call.Name), objectArgs(*call)
		if rules.Has(NoReplay) || rules.Has(NoForeignFields) && !rules.Has(SignedCalls) || !json.Valid(call.Extra) {
			call.Extra = nil
		}
	}
	if rules.Has(NoReplay) {
		reply.Reasoning, reply.Extra = nil, nil
	}
	return reply
}

var notInName = regexp.MustCompile(`[^A-Za-z0-9_-]`)

// plainName returns name as 1 to 64 letters, digits, underscores and hyphens.
func plainName(name string) string {
	name = notInName.ReplaceAllString(cmp.Or(name, "unnamed"), "_")
	return name[:min(len(name), maxName)]
}

var surrogate = match(`\\ud[89a-f]`)

// objectArgs drops malformed arguments. The call's result tells the model what was wrong.
func objectArgs(call llm.ToolCall) string {
	args := strings.TrimSpace(call.Args)
	if !strings.HasPrefix(args, "{") || !json.Valid([]byte(args)) {
		return "{}"
	}
	if !surrogate.MatchString(args) {
		return args
	}
	// Providers refuse half of a surrogate pair. Decoding replaces it.
	var value any
	err := call.Decode(&value)
	mended, marshalErr := json.Marshal(value)
	if err != nil || marshalErr != nil {
		return "{}"
	}
	return string(mended)
}

// paired puts exactly one result straight after each call, as every provider
// demands, under an ID that the rules allow. An edit or a cancelled turn can leave
// a call without a result, or a result without a call: that becomes the user's text.
func paired(messages []llm.Message, rules Rules) (out []llm.Message) {
	ids := callIDs{rules: rules, taken: map[string]bool{}}
	placed := make([]bool, len(messages))
	for i, m := range messages {
		switch {
		case placed[i]:
		case m.Role == llm.RoleTool:
			out = append(out, resultAsText(m))
		case m.Role == llm.RoleAssistant && len(m.ToolCalls) > 0:
			results := claimResults(m.ToolCalls, messages[i+1:], placed[i+1:])
			for j := range m.ToolCalls {
				m.ToolCalls[j].ID = ids.assign(m.ToolCalls[j].ID)
				results[j].CallID = m.ToolCalls[j].ID
			}
			for rules.Has(FewCalls) && len(results) > maxFewCalls {
				first := m
				first.ToolCalls = m.ToolCalls[:maxFewCalls]
				out = append(append(out, first), results[:maxFewCalls]...)
				m, results = llm.Assistant("", m.ToolCalls[maxFewCalls:]...), results[maxFewCalls:]
			}
			out = append(append(out, m), results...)
		default:
			out = append(out, m)
		}
	}
	return out
}

// claimResults returns a result for each call, and marks those that it found among later.
// It looks no further than the next reply, since some servers use an ID again.
func claimResults(calls []llm.ToolCall, later []llm.Message, claimed []bool) []llm.Message {
	places := map[string][]int{}
	for i := 0; i < len(later) && later[i].Role != llm.RoleAssistant; i++ {
		if later[i].Role == llm.RoleTool {
			places[later[i].CallID] = append(places[later[i].CallID], i)
		}
	}
	results := make([]llm.Message, len(calls))
	for i, call := range calls {
		results[i] = call.Failure("No result of this call is known.")
		if found := places[call.ID]; len(found) > 0 {
			results[i], claimed[found[0]], places[call.ID] = later[found[0]], true, found[1:]
		}
		if results[i].IsError && Blank(results[i].Text) {
			results[i].Text = "The call failed."
		}
	}
	return results
}

func resultAsText(result llm.Message) llm.Message {
	text := fmt.Sprintf("[the result of %s]\n%s", cmp.Or(result.Name, "a tool"), ResultText(result))
	return llm.Message{Role: llm.RoleUser, Text: text, Images: result.Images, Files: result.Files}
}

// ResultText is the text of a result where there is no flag for a failure.
func ResultText(result llm.Message) string {
	if result.IsError {
		return "Error: " + result.Text
	}
	return result.Text
}

func callsAsText(messages []llm.Message) []llm.Message {
	for i, m := range messages {
		if m.Role == llm.RoleTool {
			messages[i] = resultAsText(m)
		}
		for _, call := range m.ToolCalls {
			messages[i] = llm.Assistant(joinText(messages[i].Text, fmt.Sprintf("[called %s with %s]", call.Name, call.Args)))
		}
	}
	return messages
}

// callIDs makes one provider's IDs acceptable to another, after a fallback. A
// call keeps its new ID from one request to the next, so prompt caches still hit.
type callIDs struct {
	rules Rules
	taken map[string]bool
}

var nineCharacters = regexp.MustCompile(`^[A-Za-z0-9]{9}$`)

func (ids callIDs) assign(original string) string {
	if original != "" && !ids.rules.Has(PlainIDs|ShortIDs|NineCharacterIDs) {
		return original
	}
	id := ids.fit(original)
	for n := 2; ids.taken[id]; n++ {
		id = ids.fit(fmt.Sprint(original, "_", n))
	}
	ids.taken[id] = true
	return id
}

func (ids callIDs) fit(id string) string {
	nine, long := ids.rules.Has(NineCharacterIDs), len(id) > maxName || ids.rules.Has(ShortIDs) && len(id) > maxShortID
	if long || nine && !nineCharacters.MatchString(id) {
		return fmt.Sprintf("%x", sha256.Sum256([]byte(id)))[:9]
	}
	return plainName(id)
}
