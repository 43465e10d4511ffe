package server_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/server"
	"github.com/fermata/fermata/store/memory"
	"github.com/fermata/fermata/store/sqlite"
)

type Greeting struct {
	Name string `json:"name"`
	Text string `json:"text"`
}

func greet(_ context.Context, s *Greeting) error {
	s.Text = "Hello, " + s.Name
	return nil
}

func Example() {
	graph, err := fermata.Workflow("greeter", greet)
	if err != nil {
		log.Fatal(err)
	}
	ctx, stop := context.WithCancel(context.Background())
	srv, err := server.New(ctx, server.Config{Graphs: []fermata.AnyGraph{graph}, Store: memory.New()})
	if err != nil {
		log.Fatal(err)
	}
	listener, err := srv.Listen("127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}

	go func() {
		defer stop()
		response, err := http.Post("http://"+listener.Addr().String()+"/runs/wait", "application/json",
			strings.NewReader(`{"assistant_id": "greeter", "input": {"name": "world"}}`))
		if err != nil {
			fmt.Println(err)
			return
		}
		defer response.Body.Close()
		values, _ := io.ReadAll(response.Body)
		fmt.Println(strings.TrimSpace(string(values)))
	}()
	if err := srv.Serve(ctx, listener); err != nil {
		log.Fatal(err)
	}
	// Output: {"name":"world","text":"Hello, world"}
}

func ExampleServer_Serve() {
	serve := func(graph fermata.AnyGraph) error {
		ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
		defer stop()
		store, err := sqlite.Open(ctx, "threads.db", sqlite.Config{})
		if err != nil {
			return err
		}
		defer store.Close()
		srv, err := server.New(ctx, server.Config{Graphs: []fermata.AnyGraph{graph}, Store: store})
		if err != nil {
			return err
		}
		listener, err := srv.Listen(server.DefaultAddr)
		if err != nil {
			return err
		}
		return srv.Serve(ctx, listener)
	}
	graph, err := fermata.Workflow("greeter", greet)
	if err == nil {
		err = serve(graph)
	}
	if err != nil {
		log.Fatal(err)
	}
}

func ExampleCaller() {
	users := map[string]string{"a session token": "user-17"}
	config := server.Config{
		Store: memory.New(),
		Authenticate: func(r *http.Request) (server.Caller, error) {
			user, ok := users[strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")]
			if !ok {
				return server.Caller{}, errors.New("unknown token")
			}
			return server.Caller{ID: user}, nil
		},
	}
	caller, _ := config.Authenticate(&http.Request{Header: http.Header{"Authorization": {"Bearer a session token"}}})
	fmt.Println(caller.Namespace("notes"))
	// Output: [callers user-17 notes]
}

func ExampleCurrentRun() {
	node := func(ctx context.Context, s *Greeting) error {
		if run, ok := server.CurrentRun(ctx); ok {
			s.Text = fmt.Sprintf("Hello, %s, in %s", run.Caller.ID, run.Context["language"])
		}
		return nil
	}
	if _, err := fermata.Workflow("greeter", node); err != nil {
		log.Fatal(err)
	}
}
