package agent

import (
	"context"
	"fmt"

	"github.com/fermata/fermata/llm"
)

// maxReminders is how often in a row a model is asked for the answer that it owes.
const maxReminders = 2

// acceptedAnswer returns the result of the answer tool, if the last reply called it
// with success and nobody has spoken since.
func (l *loop) acceptedAnswer(s *State) (llm.Message, bool) {
	for i := s.Messages.Len() - 1; l.answer != "" && i >= 0 && s.Messages.At(i).Role == llm.RoleTool; i-- {
		if m := s.Messages.At(i); m.Name == l.answer && !m.IsError {
			return m, true
		}
	}
	return llm.Message{}, false
}

func isPlainReply(m llm.Message) bool { return m.Role == llm.RoleAssistant && len(m.ToolCalls) == 0 }

// withReminders asks for the answer after each reply that ought to have been one.
// A reminder is not stored, as it would pass for a new message from the user.
func (l *loop) withReminders(messages []llm.Message) []llm.Message {
	if l.answer == "" {
		return messages
	}
	out := make([]llm.Message, 0, len(messages)+1)
	for i, m := range messages {
		out = append(out, m)
		if isPlainReply(m) && (i+1 == len(messages) || messages[i+1].Role == llm.RoleAssistant) {
			out = append(out, llm.User("Carry on. To give your final answer, call "+l.answer+"."))
		}
	}
	return out
}

// insisting returns the model, which fails once the reminders are used up if it still
// calls no tool. A failure is not recorded, so Continue gives it another chance.
func (l *loop) insisting(s *State, model llm.Model) llm.Model {
	misses := 0
	for i := s.Messages.Len() - 1; i >= 0 && isPlainReply(s.Messages.At(i)); i-- {
		misses++
	}
	if l.answer == "" || misses < maxReminders {
		return model
	}
	return llm.ModelFunc(func(ctx context.Context, req llm.Request) (llm.Message, error) {
		reply, err := model.Reply(ctx, req)
		if err == nil && len(reply.ToolCalls) == 0 && req.Name == l.Name {
			err = &llm.OutputError{Reply: reply, Err: fmt.Errorf("after %d reminders it does not call %s", misses, l.answer)}
		}
		return reply, err
	})
}
