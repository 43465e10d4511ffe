package core

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/engine/link"
	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/store"
)

// InAudience reports whether one of the caller's roles is among the names.
func (c Caller) InAudience(audience []string) bool {
	return slices.ContainsFunc(c.Roles, func(role string) bool { return slices.Contains(audience, role) })
}

// NameOf returns what a caller's deeds are recorded under.
func (s *Service) NameOf(caller Caller) string { return cmp.Or(caller.ID, s.Config.NamelessAdmin) }

// MayAnswer reports whether a question of a thread is the caller's to answer.
func (s *Service) MayAnswer(caller Caller, thread store.Thread, question fermata.Interrupt) bool {
	return s.checkAudience(caller, thread, question) == nil
}

func (s *Service) checkAudience(caller Caller, thread store.Thread, question fermata.Interrupt) error {
	graph := graphNameOf(thread)
	switch {
	case slices.Contains(question.Excluded, s.NameOf(caller)):
		return Forbidden("question %s must be answered by someone other than %s", question.ID, s.NameOf(caller))
	case caller.Admin:
		return nil
	case len(question.Audience) == 0 && caller.Owns(OwnerOf(thread)):
		return nil
	case len(question.Audience) == 0:
		return &fermata.AnswerError{ID: question.ID, Err: fermata.ErrNotOpen} // the caller is not to know of it
	case !caller.InAudience(question.Audience):
		return Forbidden("question %s is for %s to answer", question.ID, strings.Join(question.Audience, " or "))
	case !s.guards(thread):
		// Failing here makes the omission show in the first test, and not in an audit.
		return Forbidden("graph %q asks an audience but is not in the server's Config.Guarded, so its owner could get past the question", graph)
	}
	return nil
}

// PermitAnswers keeps each answer, by question ID, to those who may give it.
func (s *Service) PermitAnswers(caller Caller, thread store.Thread, answers wire.Object) error {
	info, err := fermata.Describe(thread)
	if err != nil {
		return err
	}
	open := make(map[string]fermata.Interrupt, len(info.Interrupts))
	for _, question := range info.Interrupts {
		open[question.ID] = question
	}
	for _, id := range slices.Sorted(maps.Keys(answers)) {
		if question, found := open[id]; found {
			err = s.checkAudience(caller, thread, question)
		} else if !caller.Owns(OwnerOf(thread)) || !caller.Admin && s.guards(thread) {
			// IDs can be foreseen, and the question may open, with its audience, before the answer is offered.
			err = &fermata.AnswerError{ID: id, Err: fermata.ErrNotOpen}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// permitAnswersOf is [Service.PermitAnswers] for the answers that a run carries.
func (s *Service) permitAnswersOf(caller Caller, graph *Graph, thread store.Thread, r wire.RunCreate) (_ wire.RunCreate, err error) {
	thread.Graph = graph.ID // which it lacks until its first run has recorded something
	switch {
	case r.Call != nil:
		call := *r.Call
		call.Delivery, err = s.PermitDelivery(caller, thread, call.Delivery)
		r.Call = &call
	case Deref(r.Command).Resume != nil:
		err = s.PermitAnswers(caller, thread, r.Command.Answers())
	}
	return r, err
}

// PermitDelivery checks what a graph on another server brings to the thread that it calls.
// That graph keeps the thread's audiences and timers, and says who did what. So only an admin's
// may call a guarded graph, and what any other brings is put down to its caller.
func (s *Service) PermitDelivery(caller Caller, thread store.Thread, d link.Delivery) (link.Delivery, error) {
	if caller.Admin {
		return d, nil
	}
	if s.guards(thread) {
		return d, Forbidden("graph %q is guarded, so only an admin may call it as a remote graph", graphNameOf(thread))
	}
	answers := wire.Object{}
	maps.Copy(answers, d.Answers)
	settled := make(link.Settlements, len(d.Settled))
	for id, settlement := range d.Settled {
		if settlement.By != "" { // a timer is nobody's
			settlement.By = caller.ID
		}
		settled[id], answers[id] = settlement, settlement.Value
	}
	if d.Requester, d.Settled = caller.ID, settled; d.Cancel != nil {
		d.Cancel = &link.Settlement{Value: d.Cancel.Value, At: d.Cancel.At, By: caller.ID}
	}
	return d, s.PermitAnswers(caller, thread, answers)
}

// FindAsking is [Service.FindThread] for a caller who comes to answer. It also finds
// another's thread while that has a question for one of the caller's roles.
func (s *Service) FindAsking(ctx context.Context, caller Caller, id string) (store.Thread, error) {
	if err := store.ValidateID(id); err != nil {
		return store.Thread{}, err
	}
	thread, err := s.Store.Get(ctx, id)
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return store.Thread{}, err
	}
	info, _ := fermata.Describe(thread) // a damaged thread asks nobody
	asksCaller := slices.ContainsFunc(info.Interrupts, func(q fermata.Interrupt) bool { return caller.InAudience(q.Audience) })
	if err != nil || !asksCaller && !caller.Owns(OwnerOf(thread)) {
		return store.Thread{}, fmt.Errorf("thread %q: %w", id, store.ErrNotFound)
	}
	return thread, s.Permit(ctx, caller, VerbAnswer, thread)
}
