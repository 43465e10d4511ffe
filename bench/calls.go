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

// bytesAmong compares what one unit of a work adds to a journal among n, and among a
// tenth as many. That is the same every time, so one sample will do.
func bytesAmong(work string, n int) func(*lab, context.Context) ([]samples, error) {
	return func(l *lab, ctx context.Context) (costs []samples, _ error) {
		c, err := l.start(ctx, fermata)
		if err != nil {
			return nil, err
		}
		for _, n := range []int{n, n / 10} {
			reply, err := c.check(job.Job{Work: work, Store: memory, Size: n}, strconv.Itoa(n))
			if err != nil {
				return nil, err
			}
			costs = append(costs, samples{reply.Figures["bytes"]})
		}
		return costs, nil
	}
}
