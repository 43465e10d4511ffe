package scenario

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/fermatatest"
	"github.com/fermata/fermata/store"
)

// Config says where and how scenarios are played.
type Config struct {
	// Open opens the store for one operation.
	Open       func(ctx context.Context) (s store.Store, done func() error, err error)
	Durability fermata.Durability
	// Remote has every subgraph called over HTTP, on a server that shares the store.
	Remote bool
}

// Player does operations to one new thread of a graph.
type Player struct {
	// Thread is the thread's ID.
	Thread string

	config Config
	graph  *Graph
	world  world
	clock  *fermatatest.Clock
	// answered are the interrupt IDs of the last resume.
	answered []string
}

// NewPlayer returns a player that has done nothing yet.
func NewPlayer(graph *Graph, config Config) *Player {
	return &Player{
		Thread: rand.Text(), config: config, graph: graph, clock: fermatatest.NewClock(time.Now()),
		world: world{entered: map[string]int{}, failed: map[string]bool{}},
	}
}

// Play does all of a scenario's operations.
func Play(ctx context.Context, s *Scenario, config Config) ([]Observation, error) {
	player, observed := NewPlayer(&s.Graph, config), []Observation{}
	for i, op := range s.Ops {
		observation, err := player.Do(ctx, op)
		if err != nil {
			return observed, fmt.Errorf("operation %d, %s: %w", i, op.Op, err)
		}
		observed = append(observed, observation)
	}
	return observed, nil
}

// Do does one operation, with a new graph and a newly opened store, as a new
// process would.
func (p *Player) Do(ctx context.Context, op Op) (_ Observation, err error) {
	s, done, err := p.config.Open(ctx)
	if err != nil {
		return Observation{}, err
	}
	defer func() { err = errors.Join(err, done()) }()
	graph, stop, err := p.build(ctx, s)
	if err != nil {
		return Observation{}, err
	}
	defer func() { err = errors.Join(err, stop()) }()
	thread := graph.Thread(s, p.Thread).With(fermata.Options{Durability: p.config.Durability, Abandon: op.Abandon, Clock: p.clock})
	result, err := p.perform(ctx, s, thread, op)
	if err != nil {
		return Observation{}, err
	}
	return p.observe(ctx, thread, result)
}

// perform does an operation and returns its result.
func (p *Player) perform(ctx context.Context, s store.Store, t *thread, op Op) (string, error) {
	switch op.Op {
	case "signal":
		return "sent", fermata.NewTopic[string](op.Topic).Send(ctx, t, op.Value, fermata.SendOptions{Key: op.Key})
	case "clock":
		p.clock.Advance(hours(op.Hours))
		return "later", nil
	case "wake":
		due, err := s.List(ctx, store.Filter{IDs: []string{p.Thread}, DueBy: p.clock.Now()})
		if err != nil {
			return "", err
		} else if len(due.Threads) == 0 {
			return resultOf(t.State(ctx))
		}
		op.Op = "continue"
	}
	verb, err := p.verb(ctx, t, op)
	if err != nil {
		return "", err
	}
	result, err := resultOf(verb())
	if op.Op == "edit" && result != "refused" {
		result = "edited"
	}
	return result, err
}

// build returns the root graph, and the function that stops its subgraphs' server.
func (p *Player) build(ctx context.Context, s store.Store) (graph *fermata.Graph[State], stop func() error, err error) {
	if !p.config.Remote {
		graph, err = p.world.build("root", p.graph)
		return graph, func() error { return nil }, err
	}
	h, err := newHost(ctx)
	if err != nil {
		return nil, nil, err
	}
	p.world.host = h
	if graph, err = p.world.build("root", p.graph); err == nil {
		err = h.start(ctx, s)
	}
	if err != nil {
		return nil, nil, errors.Join(err, h.stop())
	}
	return graph, h.stop, nil
}

type (
	thread   = fermata.Thread[State]
	snapshot = fermata.Snapshot[State]
)

func (p *Player) verb(ctx context.Context, t *thread, op Op) (func() (snapshot, error), error) {
	var note func(*State)
	if op.Note != nil {
		note = func(s *State) { s.Log.Append(*op.Note) }
	}
	switch op.Op {
	case "run":
		return func() (snapshot, error) { return t.Run(ctx, note) }, nil
	case "resume", "again":
		answers, err := p.answers(ctx, t, op)
		return func() (snapshot, error) { return t.Resume(ctx, answers, note) }, err
	case "continue":
		return func() (snapshot, error) { return t.Continue(ctx) }, nil
	case "edit":
		return func() (snapshot, error) { return t.Edit(ctx, note) }, nil
	case "replay":
		from, err := checkpointBefore(ctx, t, op.Before)
		return func() (snapshot, error) { return t.Replay(ctx, from) }, err
	case "fork":
		from, err := checkpointBefore(ctx, t, op.Before)
		return func() (snapshot, error) { return t.Fork(ctx, from, note) }, err
	default:
		return nil, errors.New("there is no such operation")
	}
}

func (p *Player) answers(ctx context.Context, t *thread, op Op) (fermata.Answers, error) {
	answers := fermata.Answers{}
	if op.Op == "again" {
		for _, id := range p.answered {
			answers[id] = "another answer"
		}
		return answers, nil
	}
	_, ids, err := read(ctx, t)
	p.answered = nil
	for question, answer := range op.Answers {
		id, open := ids[question]
		if !open {
			id = question // for the thread to refuse
		}
		answers[id], p.answered = answer, append(p.answered, id)
	}
	return answers, err
}

func resultOf(result snapshot, err error) (string, error) {
	_, stuck := errors.AsType[*fermata.StuckJoinError](err)
	switch {
	case errors.Is(err, fermata.ErrRefused):
		return "refused", nil
	case errors.Is(err, errScripted) || errors.Is(err, fermata.ErrStepLimit) || stuck || failedRemotely(err):
		return "failed", nil
	default:
		return string(result.Status), err
	}
}

// read returns the thread's state, and the IDs of its open questions by their text.
func read(ctx context.Context, t *thread) (state snapshot, ids map[string]string, err error) {
	if state, err = t.State(ctx); errors.Is(err, fermata.ErrNotFound) {
		return state, nil, nil
	}
	ids = map[string]string{}
	for _, interrupt := range state.Interrupts {
		question, err := fermata.QuestionOf[string](interrupt)
		if err != nil {
			return state, nil, err
		}
		ids[question] = interrupt.ID
	}
	return state, ids, err
}

func (p *Player) observe(ctx context.Context, t *thread, result string) (Observation, error) {
	state, _, err := read(ctx, t)
	observed := Observation{
		Result: result, Log: state.State.Log.Slice(), N: state.State.N.Value(),
		Next: append([]string{}, state.Next...), Questions: []string{}, Entered: p.world.takeEntries(),
	}
	for _, interrupt := range state.Interrupts {
		question, _ := fermata.QuestionOf[string](interrupt) // read has checked it
		observed.Questions = append(observed.Questions, question)
	}
	slices.Sort(observed.Questions)
	for _, signal := range state.Signals {
		var value string
		err = errors.Join(err, json.Unmarshal(signal.Value, &value))
		observed.Mail = append(observed.Mail, value)
	}
	return observed, err
}

// checkpointBefore finds where the newest step that holds a node began. For
// "s/x" it finds that step for s, and then the same for x inside that call.
func checkpointBefore(ctx context.Context, t *thread, path string) (fermata.CheckpointID, error) {
	var history []fermata.Checkpoint
	for checkpoint, err := range t.History(ctx, fermata.HistoryOptions{Subgraphs: true}) {
		if err != nil {
			return 0, err
		}
		history = append(history, checkpoint)
	}
	var found fermata.CheckpointID
	nodes := strings.Split(path, "/")
	for depth, node := range nodes {
		// The call's newest checkpoint is on this branch. From there, parents lead back.
		enclosing, at := found, fermata.CheckpointID(0)
		found = 0
		for _, c := range history {
			newest := at == 0 && c.Enclosing == enclosing && c.Path.String() == strings.Join(nodes[:depth], "/")
			if !newest && c.ID != at {
				continue
			}
			if c.Source != fermata.SourceEdit && slices.Contains(c.Next, node) {
				found = c.ID
			}
			if at = c.Parent; found != 0 || at == 0 {
				break
			}
		}
		if found == 0 {
			return 0, fmt.Errorf("no step on this branch holds %q", path)
		}
	}
	return found, nil
}
