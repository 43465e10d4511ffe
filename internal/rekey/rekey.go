// Package rekey seals all that a live store holds with the key that writes.
//
// A value is replaced only if it is still as it was read, a page to a transaction, and
// opens alike before and after. So no lease is needed, and a kill loses only time.
package rekey

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/fermata/fermata/internal/seal"
	"github.com/fermata/fermata/store"
)

const (
	// A page ends at this many rows, or once it has this many bytes to rewrite.
	pageRows  = 200
	pageBytes = 4 << 20
	// maxPasses is how often the tables are gone through in the hope of finding nothing to do.
	maxPasses = 4
)

// Progress is how far a pass has come through one kind of value.
type Progress struct {
	Pass int
	What string
	// Total is how many rows there were when the pass came to them.
	Seen, Total int
}

// Result is what [Run] did.
type Result struct {
	// Key is the ID of the key that writes.
	Key string `json:"key"`
	// Rewritten counts values.
	Rewritten int `json:"rewritten"`
	// Retired lists the keys that the store no longer needs.
	Retired []string `json:"retired"`
}

// Run rewrites every value that is plain or sealed with another key, until a whole pass
// finds none. The store then stops asking for the other keys. Run reports after each page.
func Run(ctx context.Context, s store.Store, report func(Progress)) (result Result, err error) {
	db, err := open(s)
	if err != nil {
		return result, err
	}
	defer func() { err = errors.Join(err, db.close()) }()
	keys := seal.Of(s)
	if keys == nil {
		return result, fmt.Errorf("%w: there are no keys to encrypt with; set FERMATA_KEYS", store.ErrInvalid)
	}
	if err := keys.Prepare(ctx); err != nil {
		return result, err
	}
	result.Key = keys.Writing().ID
	for number := 1; ; number++ {
		p := pass{number: number, db: db, keys: keys, report: report}
		err := p.run(ctx)
		if result.Rewritten += p.rewritten; err != nil {
			return result, err
		}
		if p.stale == 0 {
			break
		}
		if number == maxPasses {
			return result, fmt.Errorf("values keep coming that are not encrypted with key %q: restart every process with that key first in its list, and run this again", result.Key)
		}
	}
	if err := db.scrub(ctx); err != nil {
		return result, err
	}
	result.Retired, err = retire(ctx, db, keys.Reading())
	return result, err
}

func retire(ctx context.Context, db database, ids []string) ([]string, error) {
	lists := make([][]any, len(ids))
	for i, id := range ids {
		lists[i] = []any{id}
	}
	if _, err := db.execEach(ctx, "DELETE FROM fermata_keys WHERE id = $1", lists); err != nil {
		return nil, err
	}
	return ids, nil
}

// pass goes once through every column.
type pass struct {
	number int
	db     database
	keys   *seal.Keyring
	report func(Progress)

	// stale counts the values found that need rewriting, and damaged those that do not open.
	stale, rewritten, damaged int
	firstDamage               error
}

func (p *pass) run(ctx context.Context) error {
	for _, c := range columns(p.db.postgres()) {
		if err := p.rewrite(ctx, c); err != nil {
			return fmt.Errorf("%s: %w", c.what, err)
		}
	}
	if p.damaged > 0 {
		return fmt.Errorf("keep the old keys: all is done but for values that cannot be read (%d), the first among the %w", p.damaged, p.firstDamage)
	}
	return nil
}

func (p *pass) rewrite(ctx context.Context, c column) error {
	if found, err := p.db.has(ctx, c.table); !found {
		return err
	}
	progress := Progress{Pass: p.number, What: c.what}
	if err := p.db.QueryRowContext(ctx, p.db.sql("SELECT count(*) FROM "+c.table)).Scan(&progress.Total); err != nil {
		return err
	}
	for cursor := c.start; ; {
		page, err := p.read(ctx, c, cursor)
		if err != nil || page.rows == 0 {
			return err
		}
		if len(page.swaps) > 0 {
			changed, err := p.db.execEach(ctx, c.swap(), page.swaps)
			if err != nil {
				return err
			}
			p.stale, p.rewritten = p.stale+len(page.swaps), p.rewritten+changed
		}
		cursor, progress.Seen = page.end, progress.Seen+page.rows
		p.report(progress)
	}
}

type page struct {
	rows int
	// end is the cursor of the last row, and swaps holds arguments for [column.swap].
	end   []any
	swaps [][]any
}

func (p *pass) read(ctx context.Context, c column, after []any) (found page, err error) {
	prefix := p.keys.Prefix()
	rows, err := p.db.QueryContext(ctx, p.db.sql(c.page()), append(slices.Clip(after), prefix, len(prefix))...)
	if err != nil {
		return found, err
	}
	defer rows.Close()
	for size := 0; size < pageBytes && rows.Next(); found.rows++ {
		var (
			stored []byte
			into   []any
		)
		cursor, place := make([]any, len(c.cursor)), append([]string{c.label}, c.place...)
		for i := range cursor {
			into = append(into, &cursor[i])
		}
		for i := range c.place {
			into = append(into, &place[1+i])
		}
		if err := rows.Scan(append(into, &stored)...); err != nil {
			return found, err
		}
		if found.end = cursor; len(stored) == 0 {
			continue
		}
		plain, err := p.keys.Open(stored, place...)
		if err != nil {
			p.damaged, p.firstDamage = p.damaged+1, cmp.Or(p.firstDamage, fmt.Errorf("%s, at %q: %w", c.what, place[1:], err))
			continue
		}
		found.swaps, size = append(found.swaps, slices.Concat(cursor, []any{stored, p.keys.Seal(plain, place...)})), size+len(stored)
	}
	return found, rows.Err()
}
