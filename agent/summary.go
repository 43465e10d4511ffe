package agent

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/llm"
)

// Summary is what a model is shown in place of the start of a conversation.
type Summary struct {
	Text string `json:"text"`
	// Before is the ID of the first message that it does not cover.
	Before string `json:"before"`
}

const summaryInstructions = "Summarise this conversation for the assistant that will carry it on. " +
	"Keep the user's goals, the facts and figures found, the actions taken and what is left to do. Be brief."

// summarised returns the messages behind their summary, which it first brings up to
// date if they do not fit.
func (l *loop) summarised(ctx context.Context, s *State, all []llm.Message, c clipper, spent *llm.Usage) ([]llm.Message, error) {
	if c.strict {
		all = c.oversized(all) // or one that must stay would call for a summary before every reply
	}
	summary, from := s.Summary, slices.IndexFunc(all, func(m llm.Message) bool { return m.ID != "" && m.ID == s.Summary.Before })
	if from < 0 {
		summary, from = Summary{}, 0
	}
	shown := summary.before(all, from)
	// Going down to half leaves room for several turns before the next summary.
	cut := tailStart(all, c.window/2)
	if llm.EstimateTokens(shown...) <= c.window || cut <= from || cut == len(all) {
		return c.oversized(shown), nil
	}
	text, err := l.summarise(ctx, summary.Text, transcript(all[from:cut], c.window), c.window, spent)
	switch {
	case err != nil:
		return nil, fmt.Errorf("summarising: %w", err)
	case text == "":
		return trim(c.oversized(shown), c.window), nil // the next reply tries again
	}
	s.Summary = Summary{Text: text, Before: all[cut].ID}
	return c.oversized(s.Summary.before(all, cut)), nil
}

// summarise works a transcript into a summary, in pieces that the summariser takes.
// A piece that it will not summarise is passed over. If that is all, the result is empty.
func (l *loop) summarise(ctx context.Context, summary, rest string, window int, spent *llm.Usage) (string, error) {
	// A transcript is as a rule about a window long, and should go in one piece.
	size, progress := max(window*3/2, 4*minClip)*bytesPerToken, false
	// The first call shares the name, and so the count, of the calls that hooks make.
	for name := "model"; rest != ""; name = "summary" {
		piece := firstLines(rest, size)
		req := llm.Request{System: summaryInstructions, Messages: []llm.Message{llm.User(shorten(summary, size/2) + "\n" + piece)}, Quiet: true}
		reply, err := fermata.DoWith(ctx, name, func(ctx context.Context, _ string) (llm.Message, error) {
			return llm.Observed(l.Summarizer).Reply(ctx, req)
		}, fermata.DoOptions{Input: req.Input()})
		switch {
		case isOverflow(err) && size <= minClip*bytesPerToken:
			return "", nil
		case isOverflow(err):
			size = min(size, len(req.Messages[0].Text)) / 2
			continue
		case err != nil && !isRejection(err):
			return "", err
		}
		*spent = spent.Add(reply.Usage)
		if reply.Stop != llm.StopRefusal && strings.TrimSpace(reply.Text) != "" {
			summary, progress = reply.Text, true
		}
		rest = rest[len(piece):]
	}
	if !progress {
		return "", nil
	}
	return summary, nil
}

// firstLines returns up to size bytes from the start of text, and whole lines if
// that costs no more than half of them.
func firstLines(text string, size int) string {
	if len(text) <= size {
		return text
	}
	if end := strings.LastIndexByte(text[:size], '\n'); end >= size/2 {
		return text[:end+1]
	}
	return text[:runeStart(text, size)]
}

// transcript is text, so that whoever reads it needs none of the tools. No part of
// a message takes more than limit tokens.
func transcript(messages []llm.Message, limit int) string {
	size := max(limit, minClip) * bytesPerToken
	var text strings.Builder
	for _, m := range messages {
		fmt.Fprintf(&text, "%s: %s\n", strings.TrimSpace(string(m.Role)+" "+m.Name), shorten(m.Text, size))
		if len(m.Images)+len(m.Files) > 0 {
			fmt.Fprintf(&text, "  attaches %s\n", shorten(attachments(m), size))
		}
		for _, call := range m.ToolCalls {
			fmt.Fprintf(&text, "  calls %s %s\n", call.Name, shorten(call.Args, size))
		}
	}
	return text.String()
}
