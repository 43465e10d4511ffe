package agent

import (
	"errors"
	"net/http"
	"slices"

	"github.com/fermata/fermata/llm"
)

// fit is what must be kept from a model for it to accept a conversation. Without
// it, one message that a provider refuses would fail every turn after it.
type fit struct {
	// Window, unless zero, is the window that an overflow has forced.
	Window int `json:"window,omitempty"`
	// Bare are the IDs of the messages that are shown without their attachments, and
	// Withheld of those that are shown as a notice alone.
	Bare     []string `json:"bare,omitempty"`
	Withheld []string `json:"withheld,omitempty"`
}

// fitOf returns what the agent has learnt on this thread. It holds for one model,
// so it ends with the first reply from another.
func (l *loop) fitOf(s *State) fit {
	model := ""
	for i := s.Messages.Len() - 1; i >= 0; i-- {
		m := s.Messages.At(i)
		if m.Role != llm.RoleAssistant || m.Name != l.Name {
			continue
		}
		if model == "" {
			model = m.Model
		} else if m.Model != "" && m.Model != model {
			break
		}
		if f := notesOf(m).Fit; f != nil {
			return *f
		}
	}
	return fit{}
}

// apply changes the messages in place.
func (f fit) apply(messages []llm.Message) []llm.Message {
	for i, m := range messages {
		if slices.Contains(f.Withheld, m.ID) {
			if m.Role == llm.RoleAssistant {
				m = withoutArgsOver(m, len("{}"))
			}
			m.Text, m.Images, m.Files = "[This is not shown, as the model's provider refused it.]", nil, nil
			messages[i] = m
		} else if slices.Contains(f.Bare, m.ID) {
			messages[i] = withoutAttachments(m)
		}
	}
	return messages
}

// fitSearch looks for a fit, from one refused request to the next. What it finds is
// kept only if the model then replies, so a refusal for another reason changes nothing.
type fitSearch struct {
	fit fit
	// refusal is the model's last error, and size that request's if it was too large.
	refusal error
	size    int
	// window is the fit's before the search, and attached are the IDs of the messages
	// that had attachments in a request that was too large.
	window   int
	attached []string
}

func isOverflow(err error) bool {
	_, overflow := errors.AsType[*llm.OverflowError](err)
	e, ok := errors.AsType[*llm.Error](err)
	return overflow || ok && e.Status == http.StatusRequestEntityTooLarge
}

// isRejection reports a refusal that may be for what a message holds, such as an
// image that is corrupt, a link that has expired or text that trips a filter.
func isRejection(err error) bool {
	e, ok := errors.AsType[*llm.Error](err)
	return ok && slices.Contains([]int{http.StatusBadRequest, http.StatusUnsupportedMediaType, http.StatusUnprocessableEntity}, e.Status)
}

// narrow changes the fit after an error, and reports whether to try again.
func (s *fitSearch) narrow(shown []llm.Message, err error) bool {
	if s.refusal == nil {
		s.window = s.fit.Window
	}
	s.refusal, s.size = err, 0
	if isOverflow(err) {
		s.shrink(shown, err)
		return true
	}
	return isRejection(err) && s.withhold(shown)
}

// shrink halves the window, or goes by the provider's figures and leaves room for a reply.
func (s *fitSearch) shrink(shown []llm.Message, err error) {
	s.size = llm.EstimateTokens(shown...)
	share := 0.5
	if e, ok := errors.AsType[*llm.OverflowError](err); ok && e.Limit > 0 && e.Tokens > e.Limit {
		share = 0.7 * float64(e.Limit) / float64(e.Tokens)
	}
	s.fit.Window = max(int(float64(s.size)*share), 1)
	s.attached = append(s.attached, idsOf(shown, s.attached, hasAttachments)...)
}

// isFutile reports a request that is no smaller than the one that was too large.
func (s *fitSearch) isFutile(shown []llm.Message) bool {
	return s.refusal != nil && isOverflow(s.refusal) && llm.EstimateTokens(shown...) >= s.size
}

// withhold keeps back the next of the suspects, least loss first. The user's newest
// message is never one: if that is refused, the user must hear of it.
func (s *fitSearch) withhold(shown []llm.Message) bool {
	newest := lastIndex(shown, func(m llm.Message) bool { return m.Role == llm.RoleUser && !isReport(m) })
	if newest < 0 {
		return false
	}
	if ids := idsOf(slices.Concat(shown[:newest], shown[newest+1:]), s.fit.Bare, hasAttachments); ids != nil {
		s.fit.Bare = append(s.fit.Bare, ids...)
		return true
	}
	// The model has accepted all that came before its last reply. What lies between
	// that and the newest message is left over from turns that failed.
	reply := lastIndex(shown, func(m llm.Message) bool { return m.Role == llm.RoleAssistant })
	if reply+1 >= newest {
		return false
	}
	notSystem := func(m llm.Message) bool { return m.Role != llm.RoleSystem }
	ids := idsOf(shown[reply+1:newest], s.fit.Withheld, notSystem)
	if ids == nil {
		ids = idsOf(shown[max(reply, 0):newest], s.fit.Withheld, func(llm.Message) bool { return true })
	}
	s.fit.Withheld = append(s.fit.Withheld, ids...)
	return ids != nil
}

// lesson returns what to remember of a request that was accepted, or nil for nothing new.
//
// An attachment can weigh far more than its estimate. If an overflow ended once some
// were left out, it is they that stay out, and the window is not held to blame.
func (s *fitSearch) lesson(shown []llm.Message) *fit {
	if s.refusal == nil {
		return nil
	}
	kept := idsOf(shown, nil, hasAttachments)
	dropped := slices.DeleteFunc(s.attached, func(id string) bool { return slices.Contains(kept, id) })
	if len(dropped) > 0 {
		s.fit.Window, s.fit.Bare = s.window, append(s.fit.Bare, dropped...)
	}
	return &s.fit
}

// idsOf returns the IDs of the stored messages that match, except for some.
func idsOf(messages []llm.Message, except []string, match func(llm.Message) bool) (ids []string) {
	for _, m := range messages {
		if m.ID != "" && match(m) && !slices.Contains(except, m.ID) {
			ids = append(ids, m.ID)
		}
	}
	return ids
}
