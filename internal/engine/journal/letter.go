package journal

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/fermata/fermata/internal/engine/codec"
	"github.com/fermata/fermata/store"
)

// MailStart is an entry that only makes a thread due, so that the work which it has
// left is started by whoever wakes threads.
const MailStart store.MailKind = "start"

// Letter is an entry of a mailbox, opened. Records and exports hold it whole, so that
// a rollback or an import can put it back.
type Letter struct {
	Seq   int64          `json:"seq"`
	Head  int64          `json:"head,omitempty"`
	Kind  store.MailKind `json:"kind"`
	Key   string         `json:"key,omitempty"`
	Topic string         `json:"topic,omitempty"`
	Wait  string         `json:"wait,omitempty"`
	Run   string         `json:"run,omitempty"`
	Sent  int64          `json:"sent,omitempty"`
	// Taken marks what is left of an entry to keep its key from being used again.
	Taken bool `json:"taken,omitempty"`
	Content
}

// Content is the part of a letter that a store cannot read.
type Content struct {
	// Value is an answer, a signal, or the reason for a cancellation.
	Value json.RawMessage `json:"value,omitempty"`
	By    string          `json:"by,omitempty"`
	// SenderKey is what the letter's Key was made from.
	SenderKey string `json:"sender_key,omitempty"`
}

// Mail returns the letter as a store takes it.
func (l Letter) Mail() (mail store.Mail, err error) {
	mail = store.Mail{
		Seq: l.Seq, Head: l.Head, Kind: l.Kind, Key: l.Key, Topic: l.Topic, Wait: l.Wait, Run: l.Run, Sent: Time(l.Sent), Taken: l.Taken,
	}
	if !l.Taken {
		mail.Data, err = codec.Encode(nil, l.Content)
	}
	return mail, err
}

func mailOf(letters []Letter) (mail []store.Mail, err error) {
	mail = make([]store.Mail, len(letters))
	for i := 0; i < len(letters) && err == nil; i++ {
		mail[i], err = letters[i].Mail()
	}
	return mail, err
}

// ReadMail returns the letters of a thread that match a query.
func ReadMail(ctx context.Context, box store.Mailbox, thread string, query store.MailQuery) (letters []Letter, err error) {
	var entries []store.Mail
	err = Persist(ctx, func(ctx context.Context) (err error) {
		entries, err = box.Mail(ctx, thread, query)
		return err
	})
	for _, m := range entries {
		letter := Letter{Seq: m.Seq, Head: m.Head, Kind: m.Kind, Key: m.Key, Topic: m.Topic, Wait: m.Wait, Run: m.Run, Taken: m.Taken}
		if !m.Taken {
			letter.Sent = m.Sent.UnixMicro()
			if err := json.Unmarshal(m.Data, &letter.Content); err != nil {
				return nil, fmt.Errorf("%w: entry %d of the mailbox: %w", store.ErrCorrupt, m.Seq, err)
			}
		}
		letters = append(letters, letter)
	}
	return letters, err
}

// Post adds letters to a mailbox. One with no Key gets a random one, so that a try
// whose reply was lost can be repeated, and the sender ends up refused or sure.
func Post(ctx context.Context, box store.Mailbox, thread string, letters ...Letter) error {
	mail, err := mailOf(letters)
	if err != nil {
		return err
	}
	for i := range mail {
		mail[i].Key = cmp.Or(mail[i].Key, Random(12))
	}
	return Persist(ctx, func(ctx context.Context) error { return box.Post(ctx, thread, mail...) })
}

// Persist repeats an idempotent call of a store for a few seconds, while its errors
// may be passing. No try can hang for longer than that.
func Persist(ctx context.Context, call func(context.Context) error) error {
	var pause backoff
	for began := time.Now(); ; pause.sleep(ctx) {
		limited, cancel := context.WithTimeoutCause(ctx, 2*patience, ErrNoAnswer)
		err := guard(func() error { return call(limited) })
		cancel()
		if err == nil || Lasting(err) || ctx.Err() != nil || time.Since(began) >= patience {
			return err
		}
	}
}

// Aside is a signal that its receiver could not decode.
type Aside struct {
	Topic string          `json:"topic"`
	Value json.RawMessage `json:"value"`
	By    string          `json:"by,omitempty"`
	Sent  int64           `json:"sent,omitempty"`
	Error string          `json:"error"`
}

// maxAside is how many a machine shows. The trace has them all.
const maxAside = 20

func (m *Machine) setAside(aside *Aside) {
	if aside != nil {
		m.Aside = append(slices.Clip(m.Aside[max(len(m.Aside)-maxAside+1, 0):]), *aside)
	}
}

// takenBy returns the letters that a run's records took, to be put back when it is
// rolled back. An answer that was reserved for that very run goes with it.
func (r Reader) takenBy(ctx context.Context, run string, first, head int64) (letters []Letter, err error) {
	for records, err := range r.pages(ctx, first, head) {
		if err != nil {
			return nil, err
		}
		for _, record := range records {
			e, err := decode(record)
			if err != nil {
				return nil, err
			}
			for _, letter := range e.Taken {
				if letter.Value == nil {
					letter.Value = e.Value
				}
				if letter.Run != run && letter.Kind != MailStart {
					letters = append(letters, letter)
				}
			}
		}
	}
	return letters, nil
}
