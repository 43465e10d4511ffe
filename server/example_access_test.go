package server_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/server"
	"github.com/fermata/fermata/store/memory"
)

func ExampleConfig_guarded() {
	ctx, graph := context.Background(), refunds("refund", review)
	config := server.Config{
		Store:   memory.New(),
		Graphs:  []fermata.AnyGraph{graph},
		Guarded: map[string][]string{"refund": {"messages", "amount"}},
		Authenticate: func(r *http.Request) (server.Caller, error) {
			user, err := signedIn(r)
			return server.Caller{ID: user.Email, Roles: user.Groups}, err
		},
	}
	config.Authorize = func(_ context.Context, a server.Action) error {
		if a.Verb == server.VerbRun && a.Graph == "refund" && !slices.Contains(a.Caller.Roles, "customers") {
			return errors.New("only customers can ask for a refund")
		}
		return nil
	}
	srv, err := server.New(ctx, config)
	if err != nil {
		panic(err)
	}
	defer srv.Shutdown(ctx) //nolint:errcheck // it has no runs

	erased, err := srv.Erase(ctx, "ann@example.com")
	fmt.Println(erased.Threads, err)
	// Output: 0 <nil>
}

type account struct {
	Email  string
	Groups []string
}

// signedIn stands for a program's own check of a session or a token.
func signedIn(*http.Request) (account, error) { return account{}, errors.New("nobody is signed in") }

// review asks finance, unless the state says that it has approved.
func review(ctx context.Context, s *refund) (err error) {
	if s.Approved {
		return nil
	}
	var from fermata.Origin
	s.Approved, err = fermata.AskWith(ctx, fmt.Sprintf("Refund %d?", s.Amount), fermata.AskOptions[bool]{
		Audience:         []string{"finance"},
		ExcludeRequester: true,
		From:             &from,
	})
	s.Approver = from.By
	return err
}

// reviewTwice asks two different people in finance.
func reviewTwice(ctx context.Context, s *refund) (err error) {
	var approvers []string
	for range 2 {
		var from fermata.Origin
		s.Approved, err = fermata.AskWith(ctx, fmt.Sprintf("Refund %d?", s.Amount), fermata.AskOptions[bool]{
			Audience: []string{"finance"}, ExcludeRequester: true, Exclude: approvers, From: &from,
		})
		if err != nil || !s.Approved {
			return err
		}
		approvers = append(approvers, from.By)
	}
	s.Approver = strings.Join(approvers, ", ")
	return nil
}
