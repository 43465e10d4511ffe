package native

import (
	"context"

	"github.com/fermata/fermata/internal/wire"
)

// Decisions returns a page of who did what to a thread, and when. It reads the whole journal.
func Decisions(ctx context.Context, r *Reader, offset, limit int) (page wire.DecisionPage, err error) {
	for d, err := range r.Decisions(ctx) {
		if err != nil {
			return wire.DecisionPage{}, err
		}
		if page.Total++; page.Total > offset && len(page.Decisions) < limit {
			page.Decisions = append(page.Decisions, wire.Decision{
				Kind: string(d.Kind), Name: d.Name, By: d.By, Time: d.At, RunID: d.RunID, Path: pathOf(d.Path),
				QuestionID: d.InterruptID, Question: d.Question, Value: d.Value, Writes: WritesOf(d.Writes), Unused: d.Unused,
			})
		}
	}
	return page, nil
}
