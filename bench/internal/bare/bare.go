// Package bare is the floor for a durable step: one committed insert, through
// the same driver and with the same settings as Fermata's store.
package bare

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"
	"modernc.org/sqlite"

	"github.com/fermata/fermata/bench/internal/job"
)

// row is about as long as the records of one step.
var row = []byte(job.Text(0))

// Works returns the one work, "loop", which inserts a row for each step.
func Works(ctx context.Context) job.Works {
	tables := map[string]*table{}
	return job.Works{"loop": func(j job.Job) (reply job.Reply, err error) {
		if tables[j.Store] == nil {
			if tables[j.Store], err = open(ctx, j.Store); err != nil {
				return reply, err
			}
		}
		return tables[j.Store].loop(j)
	}}
}

// table stays open until the process ends.
type table struct {
	last      int
	insert    func(id int) error
	countFrom func(id int) (count int, err error)
}

func (t *table) loop(j job.Job) (job.Reply, error) {
	var first int
	seconds, err := j.Time(func() error {
		first = t.last + 1
		for range j.Size {
			t.last++
			if err := t.insert(t.last); err != nil {
				return err
			}
		}
		return nil
	})
	count, countErr := t.countFrom(first)
	return job.Reply{Seconds: seconds, Result: strconv.Itoa(count)}, errors.Join(err, countErr)
}

func open(ctx context.Context, store string) (*table, error) {
	if path, ok := strings.CutPrefix(store, "sqlite:"); ok {
		return openSQLite(ctx, path)
	}
	return openPostgres(ctx, store)
}

func openSQLite(ctx context.Context, path string) (*table, error) {
	_, _ = sqlite.Fdatasync(true) // as the store does, where there is such a call
	db, err := sql.Open("sqlite", path+"?_pragma=journal_mode(wal)&_pragma=synchronous(full)")
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(1)
	if _, err := db.ExecContext(ctx, "CREATE TABLE steps (id INTEGER PRIMARY KEY, data BLOB)"); err != nil {
		return nil, err
	}
	insert, err := db.PrepareContext(ctx, "INSERT INTO steps VALUES (?, ?)")
	return &table{
		insert: func(id int) error {
			_, err := insert.ExecContext(ctx, id, row)
			return err
		},
		countFrom: func(id int) (count int, err error) {
			err = db.QueryRowContext(ctx, "SELECT count(*) FROM steps WHERE id >= ?", id).Scan(&count)
			return count, err
		},
	}, err
}

func openPostgres(ctx context.Context, url string) (*table, error) {
	conn, err := pgx.Connect(ctx, url)
	if err != nil {
		return nil, err
	}
	name := "steps_" + rand.Text()
	_, err = conn.Exec(ctx, "CREATE TABLE "+name+" (id bigint PRIMARY KEY, data bytea)")
	insert := "INSERT INTO " + name + " VALUES ($1, $2)" // pgx prepares it once
	return &table{
		insert: func(id int) error {
			_, err := conn.Exec(ctx, insert, id, row)
			return err
		},
		countFrom: func(id int) (count int, err error) {
			err = conn.QueryRow(ctx, "SELECT count(*) FROM "+name+" WHERE id >= $1", id).Scan(&count)
			return count, err
		},
	}, err
}
