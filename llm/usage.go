package llm

import (
	"cmp"
	"context"
)

// Usage counts what model calls consumed.
type Usage struct {
	// Calls is the number of model calls.
	Calls int `json:"calls,omitempty"`
	// Input counts all input tokens, CacheRead and CacheWrite among them.
	Input int `json:"input,omitempty"`
	// Output counts all output tokens, reasoning among them.
	Output     int `json:"output,omitempty"`
	CacheRead  int `json:"cache_read,omitempty"`
	CacheWrite int `json:"cache_write,omitempty"`
	// Cost is in the currency of the model's [Price], and zero without one.
	Cost float64 `json:"cost,omitempty"`
	// Priced is the number of calls whose [Price] is in Cost.
	Priced int `json:"priced,omitempty"`
}

// Tokens returns the number of input and output tokens.
func (u Usage) Tokens() int { return u.Input + u.Output }

// Add returns the sum of u and v.
func (u Usage) Add(v Usage) Usage {
	return Usage{
		Calls:      u.Calls + v.Calls,
		Input:      u.Input + v.Input,
		Output:     u.Output + v.Output,
		CacheRead:  u.CacheRead + v.CacheRead,
		CacheWrite: u.CacheWrite + v.CacheWrite,
		Cost:       u.Cost + v.Cost,
		Priced:     u.Priced + v.Priced,
	}
}

// Price is what a million tokens cost, in any currency.
type Price struct {
	Input, Output float64
	// CacheRead and CacheWrite default to Input.
	CacheRead, CacheWrite float64
}

func (p Price) cost(u Usage) float64 {
	uncached := u.Input - u.CacheRead - u.CacheWrite
	return (float64(uncached)*p.Input +
		float64(u.CacheRead)*cmp.Or(p.CacheRead, p.Input) +
		float64(u.CacheWrite)*cmp.Or(p.CacheWrite, p.Input) +
		float64(u.Output)*p.Output) / 1e6
}

// Priced returns a model that is m, but fills in the [Usage.Cost] of its replies.
func Priced(m Model, price Price) Model {
	return ModelFunc(func(ctx context.Context, req Request) (Message, error) {
		reply, err := m.Reply(ctx, req)
		reply.Usage.Cost, reply.Usage.Priced = price.cost(reply.Usage), max(reply.Usage.Calls, 1)
		return reply, err
	})
}
