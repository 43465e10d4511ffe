package llm

import (
	"slices"
	"unicode/utf8"
)

// Rough figures that hold for the common tokenizers on English and code.
const (
	bytesPerToken    = 4
	tokensPerMessage = 4
	tokensPerImage   = 1500
	// A page of a PDF is some 50 KB, and costs about what an image does.
	binaryBytesPerToken = 32
)

// EstimateTokens guesses the size of messages from their length, at four bytes
// to a token. It is for trimming; a reply's [Usage] has the real figures.
func EstimateTokens(messages ...Message) int {
	tokens := 0
	for _, m := range messages {
		size := len(m.Text)
		for _, r := range m.Reasoning {
			size += len(r.Text) + len(r.Redacted)
		}
		for _, c := range m.ToolCalls {
			size += len(c.Name) + len(c.Args)
		}
		tokens += tokensPerMessage + (size+bytesPerToken-1)/bytesPerToken + tokensPerImage*len(m.Images)
		for _, f := range m.Files {
			tokens += f.tokens()
		}
	}
	return tokens
}

func (f File) tokens() int {
	if f.URL == "" && utf8.Valid(f.Data) {
		return tokensPerMessage + len(f.Data)/bytesPerToken
	}
	return max(tokensPerImage, len(f.Data)/binaryBytesPerToken)
}

// Trim returns the newest messages that fit in maxTokens, by [EstimateTokens].
// It never parts a tool call from its result, and what it keeps opens with a
// message from the user. So that the result still makes sense, three things
// stay even if they do not fit: system messages at the start, the user's last
// message, and the last reply after it with its tool results.
func Trim(messages []Message, maxTokens int) []Message {
	lead := 0
	for lead < len(messages) && messages[lead].Role == RoleSystem {
		lead++
	}
	system, rest := messages[:lead], messages[lead:]
	room := maxTokens - EstimateTokens(system...)

	turn := lastUser(rest)
	if turn >= 0 && EstimateTokens(rest[turn:]...) > room {
		work := rest[turn+1:]
		work = work[fit(work, room-EstimateTokens(rest[turn])):]
		return slices.Concat(system, rest[turn:turn+1], work)
	}
	from := fit(rest, room)
	for from > 0 && from < turn && rest[from].Role != RoleUser {
		from++
	}
	return slices.Concat(system, rest[from:])
}

// fit returns where the longest tail within room starts. A tail never starts
// with a tool result, and is not empty unless messages is.
func fit(messages []Message, room int) int {
	from := len(messages)
	for i, m := range slices.Backward(messages) {
		room -= EstimateTokens(m)
		if room < 0 && from < len(messages) {
			break
		}
		if m.Role != RoleTool {
			from = i
		}
	}
	return from
}

func lastUser(messages []Message) int {
	for i, m := range slices.Backward(messages) {
		if m.Role == RoleUser {
			return i
		}
	}
	return -1
}
