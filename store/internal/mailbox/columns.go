package mailbox

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/fermata/fermata/internal/seal"
	"github.com/fermata/fermata/store"
	"github.com/fermata/fermata/store/internal/contract"
)

// The SQL stores have the same columns, with times in Unix microseconds. Each list is
// read by the function of the same name.
const (
	TallyColumns = "last_mail, unread, signals, signal_bytes, cancels, waits, questions, ready"
	// EntryColumns and WaitColumns are what a [Source] reads.
	EntryColumns = "seq, state, kind, key, topic, wait, run, sent, size"
	WaitColumns  = "id, race, since, topic, until, question IS NOT NULL, settled"
	// MailColumns and OpenWaitColumns are what the store's callers read.
	MailColumns     = EntryColumns + ", head, data"
	OpenWaitColumns = WaitColumns + ", question, audience"
)

// Row is a row of a result.
type Row interface{ Scan(dest ...any) error }

// Fields returns pointers to the counts, in the order of [TallyColumns].
func (t *Tally) Fields() []any {
	return []any{&t.LastMail, &t.Unread, &t.Signals, &t.SignalBytes, &t.Cancels, &t.Waits, &t.Questions, &t.Ready}
}

// ScanEntry reads [EntryColumns].
func ScanEntry(row Row) (Entry, error) { return scanEntry(row) }

func scanEntry(row Row, more ...any) (e Entry, err error) {
	var state, sent int64
	err = row.Scan(append([]any{&e.Seq, &state, (*string)(&e.Kind), &e.Key, &e.Topic, &e.Wait, &e.Run, &sent, &e.Size}, more...)...)
	e.Taken, e.Sent = State(state) == Taken, time.UnixMicro(sent).UTC()
	return e, err
}

// ScanMail reads [MailColumns].
func ScanMail(row Row, keys *seal.Keyring, thread string) (store.Mail, error) {
	var (
		head int64
		data []byte
	)
	e, err := scanEntry(row, &head, &data)
	if err != nil {
		return store.Mail{}, err
	}
	e.Head = head
	e.Data, err = keys.Open(data, contract.MailPlace(thread, e.Seq)...)
	return e.Mail, err
}

// ScanWait reads [WaitColumns].
func ScanWait(row Row) (Wait, error) { return scanWait(row) }

func scanWait(row Row, more ...any) (w Wait, err error) {
	var until *int64
	err = row.Scan(append([]any{&w.ID, &w.Race, &w.Since, &w.Topic, &until, &w.Asks, &w.Settled}, more...)...)
	w.Until = Time(until)
	return w, err
}

// ScanOpenWait reads [OpenWaitColumns].
func ScanOpenWait(row Row, keys *seal.Keyring, thread string) (store.Wait, error) {
	var question, audience []byte
	w, err := scanWait(row, &question, &audience)
	if err != nil {
		return store.Wait{}, err
	}
	if audience != nil {
		if err := json.Unmarshal(audience, &w.Audience); err != nil {
			return store.Wait{}, fmt.Errorf("%w: the audience of %s: %w", store.ErrCorrupt, w.ID, err)
		}
	}
	w.Question, err = keys.Open(question, contract.QuestionPlace(thread, w.ID)...)
	return w.Shown(), err
}

// AudienceColumn returns a wait's audience as a JSON array, or nil if it has none.
func (w *Wait) AudienceColumn() *string {
	if len(w.Audience) == 0 {
		return nil
	}
	encoded, _ := json.Marshal(w.Audience) //nolint:errchkjson // strings always encode
	return new(string(encoded))
}

// QuestionColumn returns a wait's question as it is stored, or nil if it has none.
func (w *Wait) QuestionColumn(keys *seal.Keyring, thread string) []byte {
	if !w.Asks {
		return nil
	}
	return keys.Seal(w.Question, contract.QuestionPlace(thread, w.ID)...)
}

// Micros returns the column for a time, which is null if the time is zero.
func Micros(t time.Time) *int64 {
	if t.IsZero() {
		return nil
	}
	return new(t.UnixMicro())
}

// Time undoes [Micros].
func Time(micros *int64) time.Time {
	if micros == nil {
		return time.Time{}
	}
	return time.UnixMicro(*micros).UTC()
}

// Standing is what a thread's row says of its mailbox, in [StandingColumns].
type Standing struct {
	lastMail, unread int64
	// Questions counts the questions that the thread's Interrupts must be made of.
	Questions int64
	due       *int64
	seesMail  bool
}

// StandingColumns are read by [Standing.Fields]. NoStanding stands in for them in the
// tables of the first release.
const (
	StandingColumns = "last_mail, unread, questions, mail_due, sees_mail"
	NoStanding      = "0, 0, 0, CAST(NULL AS bigint), false"
)

// Fields returns pointers in the order of [StandingColumns].
func (s *Standing) Fields() []any {
	return []any{&s.lastMail, &s.unread, &s.Questions, &s.due, &s.seesMail}
}

// Describe sets the fields of a thread that come from its mailbox, but for Interrupts.
func (s *Standing) Describe(t *store.Thread) {
	t.LastMail, t.Unread, t.Due = s.lastMail, int(s.unread), Time(s.due)
	if !s.seesMail {
		t.Due = Due(t.Due, t.Deadline)
	}
}
