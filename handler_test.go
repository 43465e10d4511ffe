package fermata_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/store/memory"
)

// failsOnce is a node that would succeed if it were entered again.
func (c *counter) failsOnce(ctx context.Context, s *job) error {
	if c.hit("node") == 1 {
		return errBoom
	}
	return logs("node")(ctx, s)
}

func rescue(ctx context.Context, s *job, _ error) error { return logs("rescued")(ctx, s) }

func TestAFailedHandlerKeepsItsAnswer(t *testing.T) {
	var c counter
	thread := inMemory(configured(t, c.failsOnce, fermata.NodeConfig[job]{OnError: func(ctx context.Context, s *job, _ error) error {
		if err := asks("cancel")(ctx, s); err != nil {
			return err
		}
		try := c.hit("cancelling")
		if try == 1 {
			return errors.New("try later")
		}
		return errOf(fermata.Do(ctx, "notify", func(context.Context, string) (bool, error) { return true, map[int]error{2: errBoom}[try] }))
	}}))
	wantText(t, errOf(thread.Resume(t.Context(), answer(t, ok(thread.Run(t.Context(), nil))(t), "yes"))), "try later")
	wantIs(t, errOf(thread.Continue(t.Context())), errBoom) // the node's error, but from a call of the handler's
	wantLog(t, ok(thread.Continue(t.Context()))(t), "cancel=yes")
}

func TestAHandlerThatReturnsTheErrorBringsTheNodeBack(t *testing.T) {
	var c counter
	thread := inMemory(configured(t, c.failsOnce, fermata.NodeConfig[job]{OnError: func(ctx context.Context, _ *job, err error) error {
		return fmt.Errorf("%s: %w", ok(fermata.Do(ctx, "alert", c.effect("alert")))(t), err)
	}}))
	wantIs(t, errOf(thread.Run(t.Context(), nil)), errBoom)
	wantLog(t, ok(thread.Continue(t.Context()))(t), "node")
}

func TestACrashInAHandlerDoesNotBringTheNodeBack(t *testing.T) {
	var c counter
	live, afterCrash := memory.New(), memory.New()
	graph := configured(t, c.failsOnce, fermata.NodeConfig[job]{OnError: func(ctx context.Context, s *job, _ error) error {
		s.Log.Append(ok(fermata.Do(ctx, "refund", c.effect("refund")))(t))
		if c.hit("handler") > 1 {
			return nil
		}
		return errOf(fermata.Import(ctx, afterCrash, strings.NewReader(stored(t, live, "t"))))
	}})
	ok(graph.Thread(live, "t").Run(t.Context(), nil))(t)
	wantLog(t, ok(graph.Thread(afterCrash, "t").Continue(t.Context()))(t), "refund")
	c.want(t, map[string]int{"node": 1, "refund": 1, "handler": 2})
}

func TestAHandlerWaitsForQuestionsBesideANestedFailure(t *testing.T) {
	inner := abreast(t, map[string]nodeFunc{"a": asks("a"), "b": func(context.Context, *job) error { return errBoom }})
	thread := inMemory(configured(t, func(ctx context.Context, _ *job) error { return fermata.CallShared(ctx, inner) },
		fermata.NodeConfig[job]{OnError: rescue}))
	res, err := thread.Run(t.Context(), nil)
	wantIs(t, err, errBoom)
	wantLog(t, ok(thread.Resume(t.Context(), answer(t, res, "yes")))(t), "rescued")
}

func TestAHandlerDoesNotSwallowADeployThatDoesNotFit(t *testing.T) {
	s := memory.New()
	deploy := func(node string) *fermata.Thread[job] {
		inner := line(t, "inner", map[string]nodeFunc{node: asks("q")}, node)
		return configured(t, func(ctx context.Context, _ *job) error { return fermata.CallShared(ctx, inner) },
			fermata.NodeConfig[job]{OnError: rescue}).Thread(s, "t")
	}
	paused := ok(deploy("old").Run(t.Context(), nil))(t)
	missing := wantAs[*fermata.UnknownNodeError](t, errOf(deploy("new").Resume(t.Context(), answer(t, paused, "yes"))))
	equal(t, missing.Node, "old")
	wantLog(t, ok(deploy("old").Continue(t.Context()))(t), "q=yes")
}

func TestAHandlerHasQuestionsOfItsOwn(t *testing.T) {
	thread := inMemory(configured(t, func(ctx context.Context, s *job) error {
		if err := asks("node")(ctx, s); err != nil {
			return err
		}
		return errBoom
	}, fermata.NodeConfig[job]{OnError: func(ctx context.Context, s *job, _ error) error { return asks("handler")(ctx, s) }}))
	res := ok(thread.Resume(t.Context(), answer(t, ok(thread.Run(t.Context(), nil))(t), "1")))(t)
	wantLog(t, ok(thread.Resume(t.Context(), answer(t, res, "2")))(t), "handler=2")
}

func TestAPausedHandlerResumesWithoutItsNode(t *testing.T) {
	var c counter
	s := memory.New()
	thread := func() *fermata.Thread[job] {
		return configured(t, func(context.Context, *job) error { return fmt.Errorf("try %d: %w", c.hit("node"), errBoom) },
			fermata.NodeConfig[job]{OnError: func(ctx context.Context, s *job, err error) error {
				wantIs(t, err, errBoom)
				return asks(err.Error())(ctx, s)
			}}).Thread(s, "t")
	}
	wantLog(t, ok(thread().Resume(t.Context(), answer(t, ok(thread().Run(t.Context(), nil))(t), "give up")))(t), "try 1: boom=give up")
	c.want(t, map[string]int{"node": 1})
}
