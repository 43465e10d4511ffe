package fermata_test

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/store"
	"github.com/fermata/fermata/store/memory"
)

type item struct{ ID, Text string }

func (i item) Key() string { return i.ID }

// tally counts words. Its reducer changes its receiver, as most would.
type tally map[string]int

func (t tally) Merge(more tally) tally {
	if t == nil {
		t = tally{}
	}
	for word, n := range more {
		t[word] += n
	}
	return t
}

type Embedded struct {
	Flag bool `json:"flag"`
}

type kinds struct {
	Embedded
	Tags  []string               `json:"tags"`
	List  fermata.List[int]      `json:"list"`
	Keyed fermata.Keyed[item]    `json:"keyed"`
	Map   fermata.Map[int]       `json:"map"`
	Sum   fermata.Sum[int8]      `json:"sum"`
	Cost  fermata.Sum[float64]   `json:"cost"`
	Words fermata.Reduced[tally] `json:"words"`
}

func writer(write func(*kinds)) func(context.Context, *kinds) error {
	return func(_ context.Context, s *kinds) error { write(s); return nil }
}

func jsonOf(t testing.TB, v any) string {
	t.Helper()
	return string(ok(json.Marshal(v))(t))
}

// wantState checks the state as it is in the process, as another process decodes
// it, and as a tool with no types reads it.
func wantState(t *testing.T, s store.Store, live kinds, want string) {
	t.Helper()
	reopened := ok(abreast(t, map[string]func(context.Context, *kinds) error{"a": writer(nil)}).Thread(s, "t").State(t.Context()))(t)
	var inspected kinds
	must(t, json.Unmarshal([]byte(jsonOf(t, ok(fermata.Inspect(s, "t").State(t.Context()))(t).State)), &inspected))
	equal(t, []string{jsonOf(t, live), jsonOf(t, reopened.State), jsonOf(t, inspected)}, []string{want, want, want})
}

func TestEachKindMergesInTaskOrder(t *testing.T) {
	s := memory.New()
	res := ok(abreast(t, map[string]func(context.Context, *kinds) error{
		"a": writer(func(s *kinds) {
			s.Flag, s.Tags[0] = false, "changed in place"
			s.List.Append(2)
			s.Keyed.Put(item{"1", "replaced"}, item{"3", "new"})
			s.Map.Set("both", 1)
			s.Sum.Add(2)
			s.Cost.Add(0.2)
			s.Words.Write(tally{"x": 1})
		}),
		"b": writer(func(s *kinds) {
			s.Flag = true // the value it has, so no write and no conflict
			s.List.Append(s.List.Len() + 2)
			s.Keyed.Remove("2")
			s.Map.Set("both", 2)
			s.Map.Delete("old")
			s.Sum.Add(-10)
			s.Words.Write(tally{"x": 1, "y": 1})
		}),
	}).Thread(s, "t").Run(t.Context(), func(s *kinds) {
		s.Flag, s.Tags = true, []string{"tag"}
		s.List.Append(1)
		s.Keyed.Put(item{"1", "one"}, item{"2", "two"})
		s.Map.Set("old", 0)
		s.Sum.Add(1)
		s.Cost.Add(0.1)
		s.Words.Write(tally{"x": 1})
	}))(t)
	wantState(t, s, res.State, `{"flag":false,"tags":["changed in place"],"list":[1,2,3],`+
		`"keyed":[{"ID":"1","Text":"replaced"},{"ID":"3","Text":"new"}],"map":{"both":2},"sum":-7,"cost":0.30000000000000004,"words":{"x":3,"y":1}}`)
}

func TestAssigningOverAFieldResetsIt(t *testing.T) {
	s := memory.New()
	fill := writer(func(s *kinds) {
		s.List.Append(1)
		s.Keyed.Put(item{ID: "1"})
		s.Map.Set("k", 1)
		s.Sum.Add(1)
		s.Words.Write(tally{"x": 1})
	})
	res := ok(abreast(t, map[string]func(context.Context, *kinds) error{
		"a": fill, "b": writer(func(s *kinds) { *s = kinds{} }), "c": fill,
	}).Thread(s, "t").Run(t.Context(), nil))(t)
	wantState(t, s, res.State, `{"flag":false,"tags":null,"list":[1],"keyed":[{"ID":"1","Text":""}],"map":{"k":1},"sum":1,"cost":0,"words":{"x":1}}`)
}

func randomWrites(r *rand.Rand) func(*kinds) {
	seed := r.Uint64()
	return func(s *kinds) {
		r := rand.New(rand.NewPCG(seed, 0))
		for range r.IntN(6) {
			key := fmt.Sprint(r.IntN(5))
			[]func(){
				func() { s.List.Append(r.IntN(9)) }, func() { s.List.Append(1, 2) }, func() { s.List.Reset(7) },
				func() { s.Keyed.Put(item{key, fmt.Sprint(r.IntN(9))}) }, func() { s.Keyed.Put(item{ID: key}) },
				func() { s.Keyed.Remove(key, "0") }, func() { s.Keyed.Reset(item{ID: key}) },
				func() { s.Map.Set(key, r.IntN(9)) }, func() { s.Map.Delete(key) }, s.Map.Reset,
				func() { s.Cost.Add(r.Float64()) }, func() { s.Cost.Reset(1e17) },
				func() { s.Words.Write(tally{key: 1}) }, func() { s.Words.Reset(nil) },
			}[r.IntN(14)]()
		}
	}
}

// The typed state and the stored operations are merged by separate code.
func TestTypedAndStoredStatesAgree(t *testing.T) {
	for seed := range uint64(40) {
		r, s := rand.New(rand.NewPCG(seed, 0)), memory.New()
		for range 4 {
			inner := workflow(t, "inner", writer(randomWrites(r)))
			thread := abreast(t, map[string]func(context.Context, *kinds) error{
				"a": writer(randomWrites(r)),
				"b": func(ctx context.Context, s *kinds) error {
					randomWrites(rand.New(rand.NewPCG(seed, 1)))(s)
					if err := fermata.CallShared(ctx, inner); err != nil {
						return err
					}
					return errOf(fermata.Ask[bool](ctx, "?"))
				},
			}).Thread(s, "t")
			res := ok(thread.Run(t.Context(), randomWrites(r)))(t)
			res = ok(thread.Resume(t.Context(), answer(t, res, true), randomWrites(r)))(t)
			wantState(t, s, res.State, jsonOf(t, res.State))
		}
	}
}

func TestNoOneSharesAPlainValue(t *testing.T) {
	input := []string{"input"}
	thread := inMemory(workflow(t, "g", writer(func(*kinds) {})))
	res := ok(thread.Run(t.Context(), func(s *kinds) { s.Tags = input }))(t)
	input[0], res.State.Tags[0] = "the caller's slice", "the result's slice"
	res.State.List.Append(1)
	res = ok(thread.Run(t.Context(), nil))(t)
	equal(t, fmt.Sprint(res.State.Tags, res.State.List), "[input] []")
}

func TestASumThatOverflowsIsAnErrorThatAnEditCanMend(t *testing.T) {
	add := writer(func(s *kinds) { s.Sum.Add(100) })
	thread := inMemory(abreast(t, map[string]func(context.Context, *kinds) error{"a": add, "b": add}))
	equal(t, wantAs[*fermata.StateError](t, errOf(thread.Run(t.Context(), nil))).Field, "sum")
	ok(thread.Edit(t.Context(), func(s *kinds) { s.Sum.Reset(127) }))(t)
	equal(t, ok(thread.Continue(t.Context()))(t).State.Sum.Value(), 127)
}

func TestJSONInputIsWrittenByKind(t *testing.T) {
	s := memory.New()
	graph := abreast(t, map[string]func(context.Context, *kinds) error{"a": writer(func(*kinds) {})})
	run := func(input string) error {
		return errOf(graph.JSON().Thread(s, "t").Run(t.Context(), func(v *fermata.Values) { must(t, json.Unmarshal([]byte(input), v)) }))
	}
	must(t, run(`{"flag":true,"list":[1],"keyed":[{"ID":"1"},{"ID":"2"}],"map":{"a":1,"b":2},"sum":2,"cost":5,"words":{"x":1}}`))
	must(t, run(`{"flag":false,"list":2,"keyed":[{"$remove":"1"}],"map":{"a":null},"sum":3,"cost":{"$set":1},"words":{"x":1}}`))
	for input, field := range map[string]string{
		`{"flga":true}`: "flga", `{"sum":1.5}`: "sum", `{"sum":300}`: "sum", `{"list":["x"]}`: "list",
		`{"keyed":[{"Text":"no key"}]}`: "keyed", `{"keyed":[{"ID":"1","Typo":1}]}`: "keyed", `{"map":{"$set":[]}}`: "map",
	} {
		err := run(input)
		wantIs(t, err, fermata.ErrRefused)
		equal(t, wantAs[*fermata.StateError](t, err).Field, field)
	}
	wantState(t, s, ok(graph.Thread(s, "t").State(t.Context()))(t).State,
		`{"flag":false,"tags":null,"list":[1,2],"keyed":[{"ID":"2","Text":""}],"map":{"b":2},"sum":5,"cost":1,"words":{"x":2}}`)
}

func TestAwkwardTextRoundTrips(t *testing.T) {
	const text = "nul \x00, emoji 🎼, literal \\u0000, \ufffd <&> \u2028"
	onEachStore(t, func(t *testing.T, open func() store.Store) {
		thread := func() *fermata.Thread[job] {
			return workflow(t, "g", func(ctx context.Context, s *job) error {
				s.Log.Append(ok(fermata.Do(ctx, text, new(counter).effect(text)))(t))
				reply, err := fermata.Ask[string](ctx, text)
				s.Log.Append(reply)
				return err
			}).Thread(open(), "t")
		}
		ok(thread().Run(t.Context(), func(s *job) { s.Name = text }))(t)
		res := ok(thread().State(t.Context()))(t)
		listed := collect(t, fermata.Threads(t.Context(), open(), store.Filter{Asking: true}))
		equal(t, listed[0].Interrupts, res.Interrupts)
		equal(t, ok(fermata.QuestionOf[string](only(t, res)))(t), text)
		ok(thread().Resume(t.Context(), answer(t, res, text)))(t)
		res = ok(thread().State(t.Context()))(t)
		equal(t, append(res.State.Log.Slice(), res.State.Name), []string{text, text, text})
	})
}

func TestBigNumbersRoundTrip(t *testing.T) {
	type numbers struct {
		Odd  int64
		Max  fermata.Sum[uint64]
		Huge *big.Int
		Free map[string]any
	}
	const digits = "123456789012345678901234567890"
	const want = `{"Odd":9007199254740993,"Max":18446744073709551615,"Huge":` + digits +
		`,"Free":{"answer":` + digits + `,"huge":` + digits + `,"max":18446744073709551615,"odd":9007199254740993}}`
	onEachStore(t, func(t *testing.T, open func() store.Store) {
		thread := func() *fermata.Thread[numbers] {
			return workflow(t, "g", func(ctx context.Context, s *numbers) (err error) {
				s.Max.Add(1)
				s.Free["answer"], err = fermata.Ask[any](ctx, "?")
				return err
			}).Thread(open(), "t")
		}
		res := ok(thread().Run(t.Context(), func(s *numbers) {
			s.Odd = 9007199254740993
			s.Max.Add(math.MaxUint64 - 1)
			s.Huge, _ = new(big.Int).SetString(digits, 10)
			s.Free = map[string]any{"odd": s.Odd, "max": uint64(math.MaxUint64), "huge": s.Huge}
		}))(t)
		states := eventsOf[fermata.StateEvent[numbers]](collect(t, thread().Stream().Resume(t.Context(), answer(t, res, json.Number(digits)))))
		equal(t, jsonOf(t, states[len(states)-1].State), want)
		equal(t, jsonOf(t, ok(thread().State(t.Context()))(t).State), want)
	})
}

func TestStateThatCannotBeStoredNamesItsField(t *testing.T) {
	type loose struct {
		Job   map[string]any `json:"job"`
		Other string         `json:"other"`
	}
	cycle := map[string]any{}
	cycle["self"] = cycle
	onEachStore(t, func(t *testing.T, open func() store.Store) {
		s := open()
		for name, value := range map[string]any{
			"func": func() {}, "cycle": cycle, "nan": math.NaN(), "bytes": "\xff", "hidden": struct{ x int }{1}, "record": item{"1", "fine"},
		} {
			thread := workflow(t, "plan", func(_ context.Context, s *loose) error {
				s.Other, s.Job = "written", map[string]any{"hook": value}
				return nil
			}).Thread(s, name)
			_, err := thread.Run(t.Context(), nil)
			after := ok(thread.State(t.Context()))(t).State
			if name == "record" {
				equal(t, jsonOf(t, after.Job), `{"hook":{"ID":"1","Text":"fine"}}`)
				continue
			}
			if refused := wantAs[*fermata.StateError](t, err); refused.Node != "plan" || !strings.HasPrefix(refused.Field, "job.hook") {
				t.Errorf("%s: the error names node %q and field %q", name, refused.Node, refused.Field)
			}
			equal(t, after, loose{})
		}
	})
}

func TestWhatARouteWritesIsNotHalfKept(t *testing.T) {
	b := fermata.NewBuilder[kinds]("abreast")
	b.Node("a", writer(func(s *kinds) { s.List.Append(1) }))
	chain(b, "a")
	b.Route("a", func(s *kinds) string { s.List.Append(2); return fermata.End }, fermata.End)
	s := memory.New()
	res := ok(compile(t, b).Thread(s, "t").Run(t.Context(), nil))(t)
	wantState(t, s, res.State, jsonOf(t, res.State))
}

type explosive struct{ Armed bool }

func (e explosive) MarshalJSON() ([]byte, error) { panic("bang") }

func TestAPanicInAJSONMethodIsAnError(t *testing.T) {
	type state struct{ Bomb explosive }
	graph := workflow(t, "g", func(context.Context, *state) error { return nil })
	_, err := graph.Invoke(t.Context(), func(s *state) { s.Bomb.Armed = true })
	equal(t, wantAs[*fermata.StateError](t, err).Field, "Bomb")
}

// even can be read back only if it is.
type even int

func (e *even) UnmarshalJSON(data []byte) error {
	if err := json.Unmarshal(data, (*int)(e)); err != nil || *e%2 == 0 {
		return err
	}
	return errBoom
}

func TestAValueThatCouldNotBeReadBackIsNotStored(t *testing.T) {
	type state struct{ N even }
	_, err := inMemory(workflow(t, "g", func(_ context.Context, s *state) error { s.N = 1; return nil })).Run(t.Context(), nil)
	equal(t, wantAs[*fermata.StateError](t, err).Field, "N")
}
