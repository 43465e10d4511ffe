package main

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"strings"

	"github.com/fermata/fermata/bench/internal/job"
)

// encrypted compares a Sync step in a store that has keys with one in a store that has none.
func encrypted(name, description, store string) comparison {
	return comparison{name, description, "the same with none", within(1.1), duration, func(l *lab, ctx context.Context) ([]samples, error) {
		ours, err := l.start(ctx, fermata)
		if err != nil {
			return nil, err
		}
		secret := make([]byte, 32)
		rand.Read(secret)
		var samplers []sampler
		for _, keys := range []string{"bench:" + base64.StdEncoding.EncodeToString(secret), ""} {
			j := job.Job{Work: loop.name, Store: l.freshStore(store), Keys: keys, Durability: "sync", Size: size / 10}
			if _, err := ours.check(j, loop.result(j.Size)); err != nil { // to warm up
				return nil, err
			}
			j.Size, j.AtLeast = size, l.atLeast
			samplers = append(samplers, ours.sampler(j, loop.result(size), size))
		}
		return interleave(l.rounds, samplers...)
	}}
}

// freshStore is store with a schema of its own on PostgreSQL, as a store that has had keys needs them.
func (l *lab) freshStore(kind string) string {
	address, separator := l.store(kind), "?"
	if kind != postgres {
		return address
	}
	if strings.Contains(address, "?") {
		separator = "&"
	}
	return address + separator + "schema=" + rand.Text()
}
