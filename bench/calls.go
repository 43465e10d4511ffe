package main

import (
	"context"
	"strconv"

	"github.com/fermata/fermata/bench/internal/job"
)

// callMemory puts a call of Do beside a step, each in a process of its own.
func (l *lab) callMemory(ctx context.Context) ([]samples, error) {
	var samplers []sampler
	for _, side := range []struct {
		work workload
		size int
	}{{workload{"calls", true, strconv.Itoa}, 2000}, {loop, size}} {
		c, err := l.start(ctx, fermata)
		if err != nil {
			return nil, err
		}
		sample, err := l.perUnit(side.work, memory, "async")(c, side.size)
		if err != nil {
			return nil, err
		}
		samplers = append(samplers, sample)
	}
	return interleave(l.rounds, samplers...)
}

// roundBytes gives what a round of Do and Ask adds to a journal, in a long loop
// and in a short one. That is the same every time, so one sample will do.
func (l *lab) roundBytes(ctx context.Context) (costs []samples, _ error) {
	c, err := l.start(ctx, fermata)
	if err != nil {
		return nil, err
	}
	for _, rounds := range []int{400, 40} {
		reply, err := c.check(job.Job{Work: "rounds", Store: memory, Size: rounds}, strconv.Itoa(rounds))
		if err != nil {
			return nil, err
		}
		costs = append(costs, samples{reply.Figures["bytes"] / float64(rounds)})
	}
	return costs, nil
}
