package mailbox

import "github.com/fermata/fermata/store"

// Post decides a [store.Mailbox.Post] of entries that have been checked.
func Post(source Source, entries []store.Mail) (Diff, error) {
	var first Selection
	first.pickFor(entries)
	d, err := begin(source, first)
	if err != nil {
		return Diff{}, err
	}
	unpaired := false
	for _, mail := range entries {
		if d.keys[mail.Key] != nil {
			continue
		}
		mail.Seq, mail.Head, mail.Taken = d.tally.LastMail+1, d.head, false
		switch mail.Kind {
		case store.MailSignal:
			if d.tally.Signals >= store.MaxSignals || d.tally.SignalBytes+int64(len(mail.Data)) > store.MaxMailboxBytes {
				return Diff{}, store.ErrMailboxFull
			}
			unpaired = true
		case store.MailAnswer:
			if unpaired { // a signal that came before it may win its race
				if err := d.pairSignals(); err != nil {
					return Diff{}, err
				}
				unpaired = false
			}
			if err := d.accept(mail); err != nil {
				return Diff{}, err
			}
		}
		d.add(mail)
	}
	return d.finish()
}

// accept settles the race of the question that an answer is for, or refuses the answer.
func (d *draft) accept(answer store.Mail) error {
	w := d.waits[answer.Wait]
	if w == nil || !w.Asks || w.race.settled != Unsettled || d.tally.Cancels > 0 {
		return &store.WaitError{Wait: answer.Wait}
	}
	if w.race.overBy(answer.Sent) {
		return &store.WaitError{Wait: answer.Wait, Expired: true}
	}
	w.race.settled = answer.Seq
	return nil
}

// pickFor adds the rows that adding entries concerns.
func (s *Selection) pickFor(entries []store.Mail) {
	for _, mail := range entries {
		if mail.Key != "" {
			s.Keys = append(s.Keys, mail.Key)
		}
		switch {
		case mail.Kind == store.MailSignal && mail.Topic != "":
			s.Topics = append(s.Topics, mail.Topic)
		case mail.Kind == store.MailAnswer && mail.Wait != "":
			s.Waits = append(s.Waits, mail.Wait)
		}
	}
}

// Withdraw decides a [store.Mailbox.Withdraw].
func Withdraw(source Source, run string) (Diff, error) {
	d, err := begin(source, Selection{AllHeld: true})
	if err != nil {
		return Diff{}, err
	}
	var answers []*entry
	for _, e := range d.inOrder(Held) {
		if e.Kind == store.MailAnswer && e.Run == run {
			answers = append(answers, e)
		}
	}
	if err := d.seek(waitsOf(answers)); err != nil {
		return Diff{}, err
	}
	for _, e := range answers {
		d.remove(e)
	}
	return d.finish()
}

func waitsOf(entries []*entry) []string {
	ids := make([]string, len(entries))
	for i, e := range entries {
		ids[i] = e.Wait
	}
	return ids
}

// finish pairs whatever the change has made possible.
func (d *draft) finish() (Diff, error) {
	if err := d.pairAll(); err != nil {
		return Diff{}, err
	}
	return d.diff(), nil
}

func (d *draft) pairAll() error {
	if err := d.pairAnswers(); err != nil {
		return err
	}
	return d.pairSignals()
}
