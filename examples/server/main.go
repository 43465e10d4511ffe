// Server serves three graphs to LangGraph's clients, with scripted models that need no key.
//
//	go run ./examples/server [-addr 127.0.0.1:2024] [-store sqlite:threads.db]
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/demo/chat"
	"github.com/fermata/fermata/internal/demo/deploygate"
	"github.com/fermata/fermata/internal/demo/shapes"
	"github.com/fermata/fermata/internal/storeurl"
	"github.com/fermata/fermata/server"
)

func main() {
	addr := flag.String("addr", server.DefaultAddr, "where to listen; beyond loopback needs a key in FERMATA_API_KEY, or -insecure")
	address := flag.String("store", "memory", storeurl.Usage)
	dir := flag.String("dir", "", "the deploy gate's manifest and runbooks (default: samples in .deploygate, or with the memory store in a temporary directory)")
	origins := flag.String("origins", "", "web origins whose pages may call the server, separated by commas")
	insecure := flag.Bool("insecure", false, "serve beyond loopback with no key")
	flag.Parse()

	config := server.Config{
		APIKeys:  strings.Fields(os.Getenv("FERMATA_API_KEY")),
		Origins:  strings.Fields(strings.ReplaceAll(*origins, ",", " ")),
		Insecure: *insecure,
	}
	if err := run(*addr, *address, *dir, config); err != nil {
		fmt.Fprintln(os.Stderr, "server:", err)
		os.Exit(1)
	}
}

func run(addr, address, dir string, config server.Config) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal ends the process at once

	if dir == "" && address != "memory" {
		dir = ".deploygate" // the manifest must last as long as the threads
	} else if dir == "" {
		if dir, err = os.MkdirTemp("", "deploygate-"); err != nil {
			return err
		}
		defer os.RemoveAll(dir)
	}
	if config.Graphs, err = graphs(dir); err != nil {
		return err
	}
	store, err := storeurl.Open(ctx, address, storeurl.Config{})
	if err != nil {
		return err
	}
	defer store.Close()
	config.Store = store

	srv, err := server.New(ctx, config)
	if err != nil {
		return err
	}
	listener, err := srv.Listen(addr)
	if err != nil {
		return errors.Join(err, srv.Shutdown(ctx))
	}
	fmt.Printf("Serving deploygate, shapes and chat, with scripted models, at http://%s\n", listener.Addr())
	fmt.Printf("The deploy gate works in %s\n", dir)
	return srv.Serve(ctx, listener)
}

func graphs(dir string) ([]fermata.AnyGraph, error) {
	workspace, err := deploygate.Open(dir)
	if err != nil {
		return nil, err
	}
	gate, gateErr := deploygate.New(workspace, deploygate.Scripted())
	three, shapesErr := shapes.New(nil)
	agent, chatErr := chat.New()
	return []fermata.AnyGraph{gate, three, agent}, errors.Join(gateErr, shapesErr, chatErr)
}
