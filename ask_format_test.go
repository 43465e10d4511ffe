package fermata_test

import (
	"bytes"
	"context"
	"encoding/json"
	"testing"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/store/memory"
)

func TestFormatsBindOnlyTheQuestionsAskedSinceTheyWereChecked(t *testing.T) {
	graph := workflow(t, "w", func(ctx context.Context, _ *job) error {
		return errOf(fermata.AskWith(ctx, "When?", fermata.AskOptions[string]{Schema: json.RawMessage(`{"format":"date"}`)}))
	})
	s := memory.New()
	thread := graph.Thread(s, "t")
	paused := ok(thread.Run(t.Context(), nil))(t)
	wrong := answer(t, paused, "31/02/2027")
	wantIs(t, thread.Accept(t.Context(), wrong), fermata.ErrInvalidAnswer)
	wantText(t, errOf(thread.Resume(t.Context(), wrong)), "must be a date")

	// The first release stored the same question without the mark.
	var lines bytes.Buffer
	if err := fermata.Export(t.Context(), s, "t", &lines); err != nil {
		t.Fatal(err)
	}
	old := memory.New()
	ok(fermata.Import(t.Context(), old, bytes.NewReader(bytes.ReplaceAll(lines.Bytes(), []byte(`,"formats":true`), nil))))(t)
	ok(graph.Thread(old, "t").Resume(t.Context(), wrong))(t)
	ok(thread.Resume(t.Context(), answer(t, paused, "2027-02-28")))(t)
}
