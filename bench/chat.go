package main

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/fermata/fermata/bench/internal/job"
)

// A chat is built up untimed, and then its last turns are timed in rounds.
const (
	chatTurns     = 1000
	chatRounds    = 5
	turnsPerRound = 4
	warmTurns     = 5
	builtTurns    = chatTurns - chatRounds*turnsPerRound - warmTurns
)

// chat is one side's conversation.
type chat struct {
	side  *contender
	store string
	turns int
}

// talk takes more turns, and returns the seconds that each took.
func (c *chat) talk(turns int) (float64, error) {
	j := job.Job{Work: "chat", Store: c.store, Durability: "async", After: c.turns, Size: turns}
	c.turns += turns
	reply, err := c.side.check(j, job.Text(2*c.turns-1))
	return reply.Seconds / float64(turns), err
}

func (c *chat) round() (float64, error) { return c.talk(turnsPerRound) }

func (c *chat) turn() (float64, error) { return c.talk(1) }

// unmarshal returns the seconds that encoding/json takes over the chat's messages.
func (c *chat) unmarshal() (float64, error) {
	reply, err := c.side.check(job.Job{Work: "unmarshal", Store: c.store}, job.Text(2*c.turns-1))
	return reply.Seconds, err
}

func (c *chat) path() string { return strings.TrimPrefix(c.store, "sqlite:") }

// close checks every message, closes the store and returns its file.
func (c *chat) close() ([]byte, error) {
	texts := make([]string, 2*c.turns)
	for i := range texts {
		texts[i] = job.Text(i)
	}
	if _, err := c.side.check(job.Job{Work: "transcript", Store: c.store}, job.Digest(texts)); err != nil {
		return nil, err
	}
	if _, err := c.side.do(job.Job{Work: "close"}); err != nil {
		return nil, err
	}
	if _, err := os.Stat(c.path() + "-wal"); err == nil {
		return nil, fmt.Errorf("%s left a write-ahead log, so its file is not all of its data", c.side.name)
	}
	return os.ReadFile(c.path())
}

// chats is what came of each side's conversation.
type chats struct {
	seconds []samples
	files   [][]byte
}

func (c *chats) sizes() (sizes []samples) {
	for _, file := range c.files {
		sizes = append(sizes, samples{float64(len(file))})
	}
	return sizes
}

func (l *lab) converse(ctx context.Context, other entrant) (*chats, error) {
	sides, err := l.sides(ctx, other)
	if err != nil {
		return nil, err
	}
	var talks []*chat
	var samplers []sampler
	for _, side := range sides {
		c := &chat{side: side, store: l.store(sqlite)}
		if l.quick && side.versioned {
			err = l.buildOnce(c)
		} else {
			_, err = c.talk(builtTurns)
		}
		if err != nil {
			return nil, err
		}
		if _, err := c.talk(warmTurns); err != nil {
			return nil, err
		}
		talks, samplers = append(talks, c), append(samplers, c.round)
	}
	result := new(chats)
	if result.seconds, err = interleave(chatRounds, samplers...); err != nil {
		return nil, err
	}
	for _, c := range talks {
		file, err := c.close()
		if err != nil {
			return nil, err
		}
		result.files = append(result.files, file)
	}
	return result, nil
}

// buildOnce keeps LangGraph's untimed turns from one quick run to the next, as
// they take it half a minute. A new release or a changed program builds them anew.
func (l *lab) buildOnce(c *chat) error {
	program, err := os.ReadFile(c.side.command[1])
	if err != nil {
		return err
	}
	kept := fmt.Sprintf(".cache/chat-%.8x.db", sha256.Sum256(fmt.Append(program, c.side.command, l.versions[c.side.name], builtTurns)))
	if file, err := os.ReadFile(kept); err == nil {
		c.turns = builtTurns
		return os.WriteFile(c.path(), file, 0o600)
	}
	if _, err := c.talk(builtTurns); err != nil {
		return err
	}
	file, err := c.close()
	if err != nil {
		return err
	}
	if err := os.WriteFile(kept+".new", file, 0o600); err != nil {
		return err
	}
	return os.Rename(kept+".new", kept)
}

// stockChats are shared by the comparisons with LangGraph as it comes.
func (l *lab) stockChats(ctx context.Context) (_ *chats, err error) {
	if l.chats == nil {
		l.chats, err = l.converse(ctx, langGraph)
	}
	return l.chats, err
}

func (l *lab) chatTurn(ctx context.Context) ([]samples, error) {
	c, err := l.stockChats(ctx)
	if err != nil {
		return nil, err
	}
	return c.seconds, nil
}

func (l *lab) chatBytes(ctx context.Context) ([]samples, error) {
	c, err := l.stockChats(ctx)
	if err != nil {
		return nil, err
	}
	return c.sizes(), nil
}

func (l *lab) chatTurnCold(ctx context.Context) ([]samples, error) {
	stock, err := l.stockChats(ctx)
	if err != nil {
		return nil, err
	}
	var samplers []sampler
	for i, file := range stock.files {
		samplers = append(samplers, l.cold(ctx, []entrant{fermata, langGraph}[i], file, (*chat).turn))
	}
	return interleave(l.rounds, samplers...)
}

func (l *lab) chatTurnColdJSON(ctx context.Context) ([]samples, error) {
	stock, err := l.stockChats(ctx)
	if err != nil {
		return nil, err
	}
	return interleave(l.rounds, l.cold(ctx, fermata, stock.files[0], (*chat).turn), l.cold(ctx, fermata, stock.files[0], (*chat).unmarshal))
}

// cold gives each sample a new process and a new copy of a chat's file.
func (l *lab) cold(ctx context.Context, e entrant, file []byte, work func(*chat) (float64, error)) sampler {
	return func() (float64, error) {
		side, err := l.start(ctx, e)
		if err != nil {
			return 0, err
		}
		c := &chat{side, l.store(sqlite), chatTurns}
		if err := writeSynced(c.path(), file); err != nil {
			return 0, err
		}
		seconds, err := work(c)
		if err != nil {
			return 0, err
		}
		return seconds, side.stop()
	}
}

// writeSynced leaves no dirty pages for a timed commit to pay for.
func writeSynced(path string, data []byte) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	defer file.Close()
	if _, err := file.Write(data); err != nil {
		return err
	}
	return file.Sync()
}

// tuned is LangGraph with plain dictionaries for messages, and a snapshot after
// so many updates.
func tuned(snapshotFrequency string) entrant {
	return entrant{"LangGraph, tuned", append(slices.Clone(langGraph.command), snapshotFrequency), false}
}

func (l *lab) chatTurnTuned(ctx context.Context) ([]samples, error) {
	c, err := l.converse(ctx, tuned("20"))
	if err != nil {
		return nil, err
	}
	return c.seconds, nil
}

func (l *lab) chatBytesTuned(ctx context.Context) ([]samples, error) {
	c, err := l.converse(ctx, tuned("1000000"))
	if err != nil {
		return nil, err
	}
	return c.sizes(), nil
}
