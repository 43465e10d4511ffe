package llm

import "github.com/fermata/fermata"

// History is a state field that holds a conversation. Messages that several
// tasks append in one step merge in task order; Put replaces a message by its
// ID, and Remove drops it. Its JSON is an array of messages.
type History struct{ fermata.Keyed[Message] }

// Append adds messages at the end, giving an ID to each that has none. A message
// whose ID is already there replaces the earlier one in its place.
func (h *History) Append(messages ...Message) {
	for _, m := range messages {
		if m.ID == "" {
			m.ID = newID()
		}
		h.Put(m)
	}
}

// Last returns the newest message, or the zero Message if there is none.
func (h History) Last() Message {
	if h.Len() == 0 {
		return Message{}
	}
	return h.At(h.Len() - 1)
}
