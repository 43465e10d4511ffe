package main

import (
	"context"
	"fmt"
	"os"
	"runtime/pprof"

	"github.com/fermata/fermata/bench/internal/bare"
	"github.com/fermata/fermata/bench/internal/ours"
)

const (
	// childFlag makes this program a contender or a server.
	childFlag = "--child"
	// profileVariable names the file for a child's CPU profile.
	profileVariable = "FERMATA_BENCH_PROFILE"
)

func runChild(ctx context.Context, args []string) error {
	if path := os.Getenv(profileVariable); path != "" {
		file, err := os.Create(path)
		if err != nil {
			return err
		}
		defer file.Close()
		if err := pprof.StartCPUProfile(file); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	switch {
	case len(args) == 1 && args[0] == "fermata":
		works, err := ours.Works(ctx)
		if err != nil {
			return err
		}
		return works.Serve(os.Stdin, os.Stdout)
	case len(args) == 1 && args[0] == "bare":
		return bare.Works(ctx).Serve(os.Stdin, os.Stdout)
	case len(args) == 3 && args[0] == "serve":
		return ours.Serve(ctx, args[1], args[2])
	case len(args) == 3 && args[0] == "serve-bare":
		return bare.Serve(ctx, args[1], args[2])
	default:
		return fmt.Errorf("no child is called %q", args)
	}
}
