package main

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"
)

// sampler takes one sample of a cost.
type sampler func() (float64, error)

// interleave takes a sample from each side in turn, starting each round with the
// next side, so that a slow spell of the machine falls on all alike.
func interleave(rounds int, sides ...sampler) ([]samples, error) {
	taken := make([]samples, len(sides))
	for round := range rounds {
		for turn := range sides {
			side := (round + turn) % len(sides)
			sample, err := sides[side]()
			if err != nil {
				return nil, err
			}
			taken[side] = append(taken[side], sample)
		}
	}
	return taken, nil
}

// onceIfSlow lets a sample that took over a second stand for the later ones.
func onceIfSlow(take sampler) sampler {
	var kept float64
	return func() (float64, error) {
		if kept > 0 {
			return kept, nil
		}
		began := time.Now()
		sample, err := take()
		if time.Since(began) > time.Second {
			kept = sample
		}
		return sample, err
	}
}

type samples []float64

func (s samples) median() float64 {
	sorted := slices.Sorted(slices.Values(s))
	return (sorted[(len(s)-1)/2] + sorted[len(s)/2]) / 2
}

// over returns the least and the greatest of the rounds' own ratios.
func (s samples) over(base samples) (least, greatest float64) {
	ratios := make([]float64, len(s))
	for i := range s {
		ratios[i] = s[i] / base[i]
	}
	return slices.Min(ratios), slices.Max(ratios)
}

// figure writes a positive number to three significant digits, or as a whole number.
func figure(n float64) string {
	if n <= 0 {
		return "0"
	}
	return strconv.FormatFloat(n, 'f', max(0, 2-int(math.Floor(math.Log10(n)))), 64)
}

func duration(seconds float64) string {
	switch {
	case seconds < 1e-3:
		return figure(seconds*1e6) + " µs"
	case seconds < 1:
		return figure(seconds*1e3) + " ms"
	default:
		return figure(seconds) + " s"
	}
}

func byteCount(bytes float64) string { return figure(bytes) + " B" }

func megabytes(bytes float64) string { return figure(bytes/1e6) + " MB" }

// perSecond writes the time of one as a rate.
func perSecond(seconds float64) string { return figure(1/seconds) + "/s" }

func verdict(met bool, target any) string {
	if met {
		return fmt.Sprint(target)
	}
	return fmt.Sprint(target, " MISSED")
}
