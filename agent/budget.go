package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"sync"

	"github.com/fermata/fermata/llm"
)

// Budget limits what an agent spends on one message from the user, across
// pauses and together with its sub-agents. A field that is zero sets no limit.
//
// It is checked before each model call, so the call that crosses it finishes.
// The members that an agent calls in one reply split what is left.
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

// Usage returns what has been spent since the user's last message, by sub-agents too.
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

var resources = [3]string{"calls", "tokens", "cost"}

type allowanceKey struct{}

func amountsOf(u llm.Usage) amounts { return amounts{float64(u.Calls), float64(u.Tokens()), u.Cost} }

// allowance is the agent's own budget, or what its caller allows if that is less.
func (l *loop) allowance(ctx context.Context) amounts {
	limits := amounts{float64(l.Budget.Calls), float64(l.Budget.Tokens), l.Budget.Cost}
	given, called := ctx.Value(allowanceKey{}).(amounts)
	for i := range limits {
		if limits[i] == 0 {
			limits[i] = math.Inf(1)
		}
		if called {
			limits[i] = min(limits[i], given[i])
		}
	}
	return limits
}

func (limits amounts) check(used llm.Usage) error {
	for i, spent := range amountsOf(used) {
		if spent >= limits[i] {
			return &BudgetError{Resource: resources[i], Spent: spent, Limit: limits[i]}
		}
	}
	if costLimit := limits[2]; !math.IsInf(costLimit, 1) && used.Priced < used.Calls {
		return errUnpriced
	}
	return nil
}

// share gives a tool call its part of what is left. Splitting it keeps members
// that run side by side, even in different processes, within the whole.
func (l *loop) share(ctx context.Context, s *State, calls []llm.ToolCall) context.Context {
	parts := 0.0
	for _, call := range calls {
		if tool, _ := findTool(l.Tools, call.Name); tool.Graph != nil {
			parts++
		}
	}
	left := l.allowance(ctx)
	for i, spent := range amountsOf(s.Usage()) {
		left[i] = max(left[i]-spent, 0) / max(parts, 1)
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
