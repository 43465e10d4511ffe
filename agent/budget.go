package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"

	"github.com/fermata/fermata/llm"
)

// Budget limits what an agent spends on one message from the user, across
// pauses and together with its sub-agents. A field that is zero sets no limit.
//
// It is checked before each model call, so the call that crosses it finishes.
// The members that an agent calls in one reply split what is left. If any works in
// the background, the agent keeps a share too.
type Budget struct {
	// Calls counts model calls, as [llm.Usage.Calls] does.
	Calls int
	// Tokens counts input and output.
	Tokens int
	// Cost needs models that are [llm.Priced].
	Cost float64
}

// BudgetError means that a [Budget] is used up. The thread keeps its work, and
// Continue carries on under a graph with a larger budget.
type BudgetError struct {
	// Resource is "calls", "tokens" or "cost".
	Resource string
	// Spent and Limit are those of the agent that stopped. For a sub-agent the
	// limit may be its share of the caller's.
	Spent, Limit float64
}

// Error describes the failure.
func (e *BudgetError) Error() string {
	return fmt.Sprintf("the budget for %s is used up (%.6g of %.6g); raise Config.Budget and Continue", e.Resource, e.Spent, e.Limit)
}

var errUnpriced = errors.New("the budget has a Cost, but a model has no price; wrap it in llm.Priced, " +
	"and then send a new message, or Continue without a Cost")

// Usage returns what has been spent in this turn, by sub-agents too. A turn begins with
// a message from the user, other than one on [Steering] that found the agent at work.
func (s State) Usage() llm.Usage {
	var total llm.Usage
	for i := s.Messages.Len() - 1; i >= 0 && !isTask(s.Messages.At(i)); i-- {
		usage := s.Messages.At(i).Usage
		if usage.Cost > 0 && usage.Priced == 0 {
			usage.Priced = usage.Calls // a model, hook or tool has stated its own cost
		}
		total = total.Add(usage)
	}
	return total
}

// amounts are so much of each resource. As a limit, none is infinity.
type amounts [3]float64

const (
	calls = iota
	tokens
	cost
)

var resources = [...]string{calls: "calls", tokens: "tokens", cost: "cost"}

type allowanceKey struct{}

func amountsOf(u llm.Usage) amounts { return amounts{float64(u.Calls), float64(u.Tokens()), u.Cost} }

// finite returns the limits that there are, by resource, as JSON has no infinity.
func (limits amounts) finite() map[string]float64 {
	named := map[string]float64{}
	for i, limit := range limits {
		if !math.IsInf(limit, 1) {
			named[resources[i]] = limit
		}
	}
	return named
}

// allowanceOf returns what the caller allows.
func allowanceOf(ctx context.Context) amounts {
	if given, called := ctx.Value(allowanceKey{}).(amounts); called {
		return given
	}
	return amounts{math.Inf(1), math.Inf(1), math.Inf(1)}
}

// allowance is the least of the agent's own budget, what its caller allows, and what
// its thread was spawned with.
func (l *loop) allowance(ctx context.Context, s *State) amounts {
	limits := allowanceOf(ctx)
	var assigned map[string]float64
	if j := assignmentOf(s); j != nil {
		assigned = j.Allowance
	}
	for i, own := range (amounts{float64(l.Budget.Calls), float64(l.Budget.Tokens), l.Budget.Cost}) {
		limits[i] = min(limits[i], cmp.Or(own, limits[i]), cmp.Or(assigned[resources[i]], limits[i]))
	}
	return limits
}

// left is the allowance, less what has been spent and what running jobs may yet spend.
func (l *loop) left(ctx context.Context, s *State) amounts {
	left, running := l.allowance(ctx, s), l.running(s)
	for i, spent := range amountsOf(s.Usage()) {
		for _, j := range running {
			spent += j.Allowance[resources[i]]
		}
		left[i] = max(left[i]-spent, 0)
	}
	return left
}

func (limits amounts) check(used llm.Usage) error {
	for i, spent := range amountsOf(used) {
		if spent >= limits[i] {
			return &BudgetError{Resource: resources[i], Spent: spent, Limit: limits[i]}
		}
	}
	if costLimit := limits[cost]; !math.IsInf(costLimit, 1) && used.Priced < used.Calls {
		return errUnpriced
	}
	return nil
}

// share gives a tool call its part of what is left. Splitting it keeps members
// that run side by side, even in different processes, within the whole.
func (l *loop) share(ctx context.Context, s *State, open []llm.ToolCall) context.Context {
	parts := 0.0
	for _, call := range open {
		if tool, _ := findTool(l.Tools, call.Name); tool.Graph != nil {
			parts++
		}
	}
	if slices.ContainsFunc(open, l.startsJob) {
		parts++ // for the agent itself, which carries on meanwhile
	}
	left := l.left(ctx, s)
	for i := range left {
		left[i] /= max(parts, 1)
	}
	return context.WithValue(ctx, allowanceKey{}, left)
}

// tally adds up the calls that a hook makes, whatever it does with their results.
type tally struct {
	mu    sync.Mutex
	total llm.Usage
}

func (t *tally) count(m llm.Message, err error) (llm.Message, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.total = t.total.Add(m.Usage)
	return m, err
}

// or returns the total, or stated if the hook spent nothing through next.
func (t *tally) or(stated llm.Usage) llm.Usage {
	t.mu.Lock()
	defer t.mu.Unlock()
	return cmp.Or(t.total, stated)
}
