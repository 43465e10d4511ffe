package core

import (
	"cmp"
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/google/uuid"

	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/server/internal/ledger"
)

// Assistant holds the version in use. Each graph has a built-in one, which every caller may run.
type Assistant struct {
	ledger.Versioned `json:"-"`
	Current          wire.Assistant `json:"current"`
	Versions         int            `json:"versions"`
	Owner            string         `json:"owner,omitempty"`
	BuiltIn          bool           `json:"built_in,omitempty"`
}

// StateBuiltIn is the ledger state of a graph's own assistant.
const StateBuiltIn = "built-in"

// Index implements [ledger.Record].
func (a *Assistant) Index() ledger.Index {
	index := ledger.Index{ID: a.Current.AssistantID, Owner: a.Owner, Created: a.Current.CreatedAt}
	if a.BuiltIn {
		index.State = StateBuiltIn
	}
	return index
}

// Copy spares a ledger in memory the encoding.
func (a *Assistant) Copy() *Assistant { return new(*a) }

// AssistantVersion is one version of an assistant, kept so that it can be chosen again.
type AssistantVersion struct {
	ledger.Versioned `json:"-"`
	Assistant        wire.Assistant `json:"assistant"`
}

// Index implements [ledger.Record].
func (v *AssistantVersion) Index() ledger.Index {
	a := v.Assistant
	return ledger.Index{ID: VersionID(a.AssistantID, a.Version), Parent: a.AssistantID, Created: a.UpdatedAt}
}

// VersionID is the ledger ID of an [AssistantVersion].
func VersionID(assistant string, version int) string { return assistant + "/" + strconv.Itoa(version) }

// builtInID is the ID that LangGraph's servers give a graph's own assistant.
func builtInID(graph string) string {
	return uuid.NewSHA1(uuid.MustParse("6ba7b821-9dad-11d1-80b4-00c04fd430c8"), []byte(graph)).String()
}

func (s *Service) seedAssistants(ctx context.Context) error {
	for id, graph := range s.Graphs {
		a := &Assistant{BuiltIn: true, Current: wire.Assistant{
			AssistantID: graph.AssistantID, GraphID: id, Name: id, Metadata: wire.Object{"created_by": wire.Raw("system")},
		}}
		if err := s.SaveVersion(ctx, a); err != nil && !errors.Is(err, ledger.ErrConflict) {
			return err
		}
	}
	return nil
}

// SaveVersion stores the assistant's current settings as its next version.
func (s *Service) SaveVersion(ctx context.Context, a *Assistant) error {
	a.Versions++
	a.Current.Version, a.Current.UpdatedAt = a.Versions, time.Now().UTC()
	a.Current.CreatedAt = cmp.Or(a.Current.CreatedAt, a.Current.UpdatedAt)
	return s.Ledger.Commit(ctx, s.Assistants.Put(a), s.Versions.Put(&AssistantVersion{Assistant: a.Current}))
}

// FindAssistant takes an assistant's ID or a graph's.
func (s *Service) FindAssistant(ctx context.Context, caller Caller, name string) (*Assistant, error) {
	id, err := uuid.Parse(name)
	key := id.String()
	if graph := s.Graphs[name]; graph != nil {
		key, err = graph.AssistantID, nil
	}
	if err == nil {
		a, err := s.Assistants.Get(ctx, key)
		if err == nil && s.Visible(caller, a) || err != nil && !errors.Is(err, ledger.ErrNotFound) {
			return a, err
		}
	}
	return nil, wire.Errorf(wire.CodeNotFound, "there is no assistant or graph %q; %s", name, s.graphNames())
}

// Visible reports whether the caller may see and run an assistant.
func (s *Service) Visible(caller Caller, a *Assistant) bool {
	if a.BuiltIn {
		return s.Graphs[a.Current.GraphID] != nil
	}
	return caller.Owns(a.Owner)
}

// RemoveAssistant deletes an assistant with its versions and crons.
func (s *Service) RemoveAssistant(ctx context.Context, a *Assistant) error {
	id := a.Current.AssistantID
	if err := cmp.Or(s.Crons.DeleteAll(ctx, ledger.Query{Holder: id}), s.Versions.DeleteAll(ctx, ledger.Query{Parent: id})); err != nil {
		return err
	}
	return s.Assistants.Delete(ctx, a)
}
