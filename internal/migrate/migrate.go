// Package migrate brings a set of tables up to date.
//
// All pending steps run in one transaction, under a lock that ends with it. So
// racing processes apply each step once, a killed one leaves nothing behind,
// and a pooler in transaction mode makes no difference. The locks of the usual
// migration libraries belong to a session or outlive their holder.
package migrate

import (
	"fmt"
	"io/fs"

	"github.com/fermata/fermata/store"
)

// Plan is the migrations of one set of tables.
type Plan struct {
	// Table records the versions applied. Each plan has its own.
	Table string
	// Files holds the steps. A released step never changes.
	Files fs.FS
	// Glob picks the SQL files. In order of name, they are versions 1, 2 and on.
	Glob string
	// MustExist refuses, with [store.ErrNotFound], a database that the plan has
	// never been applied to.
	MustExist bool
}

// Pending returns the SQL of the steps after version. It fails with
// [store.ErrNewerFormat] if there is no such version yet.
func (p Plan) Pending(version int) ([]string, error) {
	names, err := fs.Glob(p.Files, p.Glob)
	switch {
	case err != nil:
		return nil, err
	case version > len(names):
		return nil, fmt.Errorf("%s is at version %d, and this release knows up to %d: %w", p.Table, version, len(names), store.ErrNewerFormat)
	case version < 0:
		return nil, fmt.Errorf("%w: %s is at version %d", store.ErrCorrupt, p.Table, version)
	case version == 0 && p.MustExist:
		return nil, fmt.Errorf("no Fermata store here: table %s %w", p.Table, store.ErrNotFound)
	}
	var steps []string
	for _, name := range names[version:] {
		step, err := fs.ReadFile(p.Files, name)
		if err != nil {
			return nil, err
		}
		steps = append(steps, string(step))
	}
	return steps, nil
}

// Readable is for a reader that must not migrate. It takes the latest version and one
// older, which it then reports, and refuses any other.
func (p Plan) Readable(version, older int) (isOlder bool, err error) {
	p.MustExist = true
	steps, err := p.Pending(version)
	if len(steps) > 0 && version != older {
		return false, fmt.Errorf("%w: %s is at version %d, which cannot be read until the store has been opened for writing", store.ErrInvalid, p.Table, version)
	}
	return len(steps) > 0, err
}

// Apply takes the tables from version to the latest. Exec runs several
// statements, in a transaction that holds the lock under which version was read.
func (p Plan) Apply(version int, exec func(script string) error) error {
	steps, err := p.Pending(version)
	if err != nil {
		return err
	}
	for _, step := range steps {
		version++
		script := fmt.Sprintf("CREATE TABLE IF NOT EXISTS %[1]s (version integer PRIMARY KEY);\nINSERT INTO %[1]s VALUES (%d);\n%s", p.Table, version, step)
		if err := exec(script); err != nil {
			return fmt.Errorf("migrate %s to version %d: %w", p.Table, version, err)
		}
	}
	return nil
}
