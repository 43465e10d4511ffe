package adapt

import (
	"fmt"
	"slices"
	"strings"

	"github.com/fermata/fermata/llm"
)

// What stands in where a provider insists on a message and the conversation has none.
const (
	fillerUser  = "Continue."
	fillerReply = "Understood."
	fillerEmpty = "(empty)"
)

// Conversation returns a request's instructions and messages in a form that fits
// the rules. Its instructions are the first message. Its only attachments are images,
// PDFs and recordings that the model can take, on the user's messages and on results.
func Conversation(req llm.Request, rules Rules) ([]llm.Message, error) {
	var messages []llm.Message
	if req.System != "" {
		messages = append(messages, llm.System(req.System))
	}
	for i, m := range req.Messages {
		switch m.Role {
		case llm.RoleUser, llm.RoleTool:
			m = withReadableAttachments(m, rules)
		case llm.RoleAssistant:
			m = withAcceptableCalls(m, rules)
		case llm.RoleSystem:
		default:
			return nil, fmt.Errorf("message %d has the unknown role %q", i, m.Role)
		}
		messages = append(messages, m)
	}
	messages = paired(messages, rules)
	if rules.Has(CallsNeedTools) && len(req.Tools) == 0 {
		messages = callsAsText(messages)
	}
	if rules.Has(TextResults) {
		messages = attachmentsAfterResults(messages)
	}
	if rules.Has(NoEmptyMessages) {
		messages = withoutEmpty(messages)
	}
	if rules.Has(OneSystemMessage) {
		messages = instructionsFirst(messages)
	}
	return inTurns(messages, rules), nil
}

// Blank reports whether text has nothing but white space.
func Blank(text string) bool { return strings.TrimSpace(text) == "" }

func withoutEmpty(messages []llm.Message) (out []llm.Message) {
	for _, m := range messages {
		switch {
		case !Blank(m.Text), len(m.ToolCalls) > 0, m.Role == llm.RoleTool, m.Role == llm.RoleUser && HasAttachments(m):
			out = append(out, m)
		case m.Role == llm.RoleUser: // it may be the one that the model is to answer
			out = append(out, llm.User(fillerEmpty))
		}
	}
	return out
}

func instructionsFirst(messages []llm.Message) []llm.Message {
	var instructions []string
	rest := slices.DeleteFunc(messages, func(m llm.Message) bool {
		if m.Role == llm.RoleSystem {
			instructions = append(instructions, m.Text)
		}
		return m.Role == llm.RoleSystem
	})
	if instructions == nil {
		return rest
	}
	return slices.Insert(rest, 0, llm.System(strings.Join(instructions, "\n\n")))
}

// inTurns joins messages, and puts others between them, until the roles come in an order that the rules allow.
func inTurns(messages []llm.Message, rules Rules) (out []llm.Message) {
	var last llm.Role // of the last message but instructions, which providers set apart
	for _, m := range messages {
		switch {
		case m.Role == llm.RoleSystem:
			out = append(out, m)
			continue
		case m.Role == llm.RoleUser && last == llm.RoleUser && out[len(out)-1].Role == llm.RoleUser && rules.Has(Alternate):
			first := &out[len(out)-1]
			first.Text = joinText(first.Text, m.Text)
			first.Images, first.Files = slices.Concat(first.Images, m.Images), slices.Concat(first.Files, m.Files)
			continue
		case m.Role == llm.RoleUser && last == llm.RoleTool && rules.Has(NoUserAfterResult):
			out = append(out, llm.Assistant(fillerReply))
		case m.Role == llm.RoleAssistant && (last == "" && rules.Has(UserFirst) || last == llm.RoleAssistant && rules.Has(Alternate)):
			out = append(out, llm.User(fillerUser))
		}
		out, last = append(out, m), m.Role
	}
	if last == "" && rules.Has(UserFirst) || last == llm.RoleAssistant && rules.Has(NoReplyLast) {
		out = append(out, llm.User(fillerUser))
	}
	return out
}

func joinText(first, second string) string {
	if first == "" || second == "" {
		return first + second
	}
	return first + "\n" + second
}
