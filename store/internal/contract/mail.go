package contract

import (
	"cmp"
	"encoding/json"
	"math"
	"slices"

	"github.com/fermata/fermata/store"
)

// CheckPost checks the arguments of Post.
func CheckPost(thread string, entries []store.Mail) error {
	for _, mail := range entries {
		if mail.Kind == store.MailSignal && len(mail.Data) > store.MaxSignalBytes {
			return Invalid("a signal of %d bytes is over the limit of %d; send a reference to the data", len(mail.Data), store.MaxSignalBytes)
		}
		mail.Taken = false
		if err := checkMail(mail); err != nil {
			return err
		}
	}
	return store.ValidateID(thread)
}

// CheckWaits checks the arguments of Waits.
func CheckWaits(thread string, ids []string) error {
	return cmp.Or(store.ValidateID(thread), checkNames("wait ID", ids...))
}

// CheckWithdraw checks the arguments of Withdraw.
func CheckWithdraw(thread, run string) error {
	if run == "" {
		return Invalid("run ID is empty")
	}
	return cmp.Or(store.ValidateID(thread), checkNames("run ID", run))
}

func checkMail(mail store.Mail) error {
	switch {
	case mail.Kind == "":
		return Invalid("an entry has no kind")
	case mail.Kind == store.MailSignal && mail.Topic == "" && !mail.Taken:
		return Invalid("a signal has no topic")
	}
	return cmp.Or(checkNames("kind", string(mail.Kind)), checkNames("key", mail.Key), checkNames("topic", mail.Topic),
		checkNames("wait ID", mail.Wait), checkNames("run ID", mail.Run))
}

func checkChange(change *store.MailChange) error {
	if change == nil {
		return nil
	}
	if change.Seen < 0 {
		return Invalid("the last entry seen is %d", change.Seen)
	}
	for _, mail := range change.Put {
		if mail.Seq < 0 || mail.Seq > math.MaxInt64/2 {
			return Invalid("an entry is numbered %d", mail.Seq)
		}
		if err := checkMail(mail); err != nil {
			return err
		}
	}
	for _, wait := range change.Open {
		if err := checkWait(wait); err != nil {
			return err
		}
	}
	return cmp.Or(checkNames("wait ID", change.Close...), checkNames("race", change.Settle...))
}

func checkWait(wait store.Wait) error {
	switch {
	case wait.ID == "":
		return Invalid("a wait has no ID")
	case len(wait.Question) > 0 && !json.Valid(wait.Question):
		return Invalid("the question of wait %.80q is not JSON", wait.ID)
	case slices.Contains(wait.Audience, ""):
		return Invalid("the audience of wait %.80q has an empty name", wait.ID)
	}
	return cmp.Or(checkNames("wait ID", wait.ID), checkNames("race", wait.Race), checkNames("topic", wait.Topic), checkNames("audience", wait.Audience...))
}

// checkNames holds names, which may be empty, to the limits of an ID.
func checkNames(what string, names ...string) error {
	for _, name := range names {
		if len(name) > store.MaxIDBytes {
			return Invalid("%s %.80q is over %d bytes", what, name, store.MaxIDBytes)
		}
		if err := checkText(what, name); err != nil {
			return err
		}
	}
	return nil
}
