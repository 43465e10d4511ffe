// Package storeurl opens the store that a flag or a setting names.
package storeurl

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/fermata/fermata/store"
	"github.com/fermata/fermata/store/memory"
	"github.com/fermata/fermata/store/postgres"
	"github.com/fermata/fermata/store/sqlite"
)

// Usage lists the forms that [Open] takes, for help texts.
const Usage = "sqlite:PATH, postgres://USER@HOST/DATABASE[?schema=NAME] or memory"

// KeysVariable is the environment variable that holds a store's keys.
const KeysVariable = "FERMATA_KEYS"

// Store is a *sqlite.Store, a *postgres.Store or a *memory.Store.
type Store interface {
	store.Store
	store.Mailbox
	store.Items
	io.Closer
}

// Config configures [Open].
type Config struct {
	// MustExist fails with [store.ErrNotFound] where Open would otherwise create
	// a store, so that a slip of the keyboard is not taken for an empty one. It
	// has no effect on "memory".
	MustExist bool
	// ReadOnly neither migrates nor writes. It has no effect on "memory".
	ReadOnly bool
	// Keys encrypt a SQL store. The default is the value of [KeysVariable].
	Keys string
}

// Open opens a store by one of the forms in [Usage], in any letter case. Its
// errors never hold a password.
func Open(ctx context.Context, address string, config Config) (Store, error) {
	keys := cmp.Or(config.Keys, os.Getenv(KeysVariable))
	scheme, rest, hasScheme := strings.Cut(strings.TrimSpace(address), ":")
	switch scheme = strings.ToLower(scheme); {
	case scheme == "memory" && (rest == "" || rest == "//"):
		return memory.New(), nil
	case scheme == "sqlite" && hasScheme:
		path, err := expandHome(strings.TrimPrefix(rest, "//"))
		if err != nil {
			return nil, err
		}
		return opened(sqlite.Open(ctx, path, sqlite.Config{MustExist: config.MustExist, ReadOnly: config.ReadOnly, Keys: keys}))
	case (scheme == "postgres" || scheme == "postgresql") && strings.HasPrefix(rest, "//"):
		rest, schema, err := cutSchema(rest)
		if err != nil {
			return nil, err
		}
		return opened(postgres.Open(ctx, "postgres:"+rest, postgres.Config{Schema: schema, MustExist: config.MustExist, ReadOnly: config.ReadOnly, Keys: keys}))
	default:
		// The address is not repeated: any part of it might be a password.
		return nil, fmt.Errorf("%w: a store must be given as %s", store.ErrInvalid, Usage)
	}
}

// opened keeps a nil pointer from becoming a Store that is not nil.
func opened(s Store, err error) (Store, error) {
	if err != nil {
		return nil, err
	}
	return s, nil
}

// expandHome does what shells leave undone after "sqlite:".
func expandHome(path string) (string, error) {
	rest, ok := strings.CutPrefix(path, "~/")
	if !ok {
		return path, nil
	}
	home, err := os.UserHomeDir()
	return filepath.Join(home, rest), err
}

// cutSchema takes out the one option that PostgreSQL would not know, and leaves
// the others as they were written.
func cutSchema(address string) (rest, schema string, err error) {
	rest, query, _ := strings.Cut(address, "?")
	separator := "?"
	for option := range strings.SplitSeq(query, "&") {
		if name, value, _ := strings.Cut(option, "="); strings.EqualFold(name, "schema") {
			if schema, err = url.PathUnescape(value); err != nil {
				return "", "", fmt.Errorf("%w: the schema in the URL has a bad %% escape", store.ErrInvalid)
			}
		} else if option != "" {
			rest, separator = rest+separator+option, "&"
		}
	}
	return rest, schema, nil
}
