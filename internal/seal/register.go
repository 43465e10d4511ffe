package seal

import (
	"context"

	"github.com/fermata/fermata/store"
)

// Register is where a store notes the keys that its data may be sealed with, so that a
// process that lacks one is turned away before it has written anything.
type Register interface {
	// Stamps returns the keys that have been noted.
	Stamps(ctx context.Context) ([]Stamp, error)
	// Note adds a key, unless there is one with its ID.
	Note(ctx context.Context, stamp Stamp) error
}

// Attach checks the keys, even if there are none, against a store's register.
func (k *Keyring) Attach(ctx context.Context, register Register) error {
	if k != nil {
		k.register = register
	}
	return k.checkAgainst(ctx, register)
}

// checkAgainst fails with [store.ErrKey] unless every key that is noted is here.
func (k *Keyring) checkAgainst(ctx context.Context, register Register) error {
	stamps, err := register.Stamps(ctx)
	if err != nil {
		return err
	}
	for _, stamp := range stamps {
		if _, err := k.find(stamp); err != nil {
			return err
		}
	}
	return nil
}

// Prepare notes the key that writes, and must come before anything sealed is stored. It
// is apart from [Keyring.Attach] so that a process that only reads leaves no mark.
func (k *Keyring) Prepare(ctx context.Context) error {
	if k == nil || k.noted.Load() {
		return nil
	}
	// Other processes may have noted keys since Attach, and may be noting this ID right now.
	if err := k.checkAgainst(ctx, k.register); err != nil {
		return err
	}
	if err := k.register.Note(ctx, k.Writing()); err != nil {
		return err
	}
	if err := k.checkAgainst(ctx, k.register); err != nil {
		return err
	}
	k.noted.Store(true)
	return nil
}

// Holder lets [Of] find the keys of a store that embeds it, and adds nothing to its API.
type Holder struct{ keys *Keyring }

// Hold returns a Holder of keys.
func Hold(keys *Keyring) Holder { return Holder{keys} }

func (h Holder) keyring() *Keyring { return h.keys }

// Of returns a store's keys, for sealing rows that are kept beside its own.
func Of(s store.Store) *Keyring {
	if holder, ok := store.As[interface{ keyring() *Keyring }](s); ok {
		return holder.keyring()
	}
	return nil
}
