package postgres_test

import (
	"context"
	"fmt"
	"os"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/fermata/fermata/store/postgres"
)

func ExampleOpen() {
	ctx := context.Background()

	threads, err := postgres.Open(ctx, os.Getenv("DATABASE_URL"), postgres.Config{Schema: "agents"})
	if err != nil {
		panic(err)
	}
	defer threads.Close()
	fmt.Println(threads.Schema())
}

func ExampleNew() {
	ctx := context.Background()
	pool, err := pgxpool.New(ctx, os.Getenv("DATABASE_URL"))
	if err != nil {
		panic(err)
	}
	defer pool.Close()

	threads, err := postgres.New(ctx, pool, postgres.Config{Schema: "agents"})
	if err != nil {
		panic(err)
	}
	fmt.Println(threads.Schema())
}
