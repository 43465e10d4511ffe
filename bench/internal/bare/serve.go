package bare

import (
	"context"
	"crypto/rand"
	"strconv"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/fermata/fermata/bench/internal/job"
)

// Serve is the floor for a durable run behind HTTP: one commit that accepts it, and
// one that records its result.
func Serve(ctx context.Context, url, port string) error {
	config, err := pgxpool.ParseConfig(url)
	if err != nil {
		return err
	}
	config.MaxConns = 16 // as Fermata's store has
	pool, err := pgxpool.NewWithConfig(ctx, config)
	if err != nil {
		return err
	}
	defer pool.Close()
	table := "runs_" + rand.Text()
	if _, err := pool.Exec(ctx, "CREATE TABLE "+table+" (id text PRIMARY KEY, input bytea, output bytea)"); err != nil {
		return err
	}
	return job.ServeRuns(ctx, port, func(ctx context.Context, count int) (int, error) {
		id := rand.Text()
		input := []byte(strconv.Itoa(count))
		if _, err := pool.Exec(ctx, "INSERT INTO "+table+" (id, input) VALUES ($1, $2)", id, input); err != nil {
			return 0, err
		}
		output := []byte(strconv.Itoa(count + 1))
		_, err := pool.Exec(ctx, "UPDATE "+table+" SET output = $2 WHERE id = $1", id, output)
		return count + 1, err
	})
}
