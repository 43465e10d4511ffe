package native

import (
	"context"

	"github.com/fermata/fermata/internal/wire"
)

// Audit returns a page of who did what to a thread, and when. It reads the whole journal.
func Audit(ctx context.Context, r *Reader, offset, limit int) (page wire.AuditPage, err error) {
	for d, err := range r.Decisions(ctx) {
		if err != nil {
			return wire.AuditPage{}, err
		}
		if page.Total++; page.Total > offset && len(page.Entries) < limit {
			page.Entries = append(page.Entries, wire.AuditEntry{
				Kind: string(d.Kind), Name: d.Name, By: d.By, Time: d.At, RunID: d.RunID, Path: pathOf(d.Path),
				QuestionID: d.InterruptID, Question: d.Question, Value: d.Value, Writes: WritesOf(d.Writes), Unused: d.Unused,
			})
		}
	}
	return page, nil
}
