package item

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/fermata/fermata/store"
	"github.com/fermata/fermata/store/internal/contract"
	"github.com/fermata/fermata/store/internal/jsonval"
)

// Row is an item as stores keep it.
type Row struct {
	Name
	Value                     []byte
	Created, Updated, Expires time.Time
	Score                     float64
}

// Item returns a copy of the row for a caller.
func (r Row) Item() store.Item {
	return store.Item{
		Namespace: Labels(r.Path), Key: r.Key, Value: slices.Clone(r.Value),
		Created: r.Created.UTC(), Updated: r.Updated.UTC(), Expires: r.Expires.UTC(), Score: max(-1, min(r.Score, 1)),
	}
}

// Search answers a [store.ItemQuery] from the rows in its range.
// Conditions are decided here, as databases differ over JSON.
type Search struct {
	Range
	// Vector has unit length, or is nil.
	Vector      []float32
	WithExpired bool

	tests   []test
	best    *contract.Top[Row]
	matched int
}

type test struct {
	path    []string
	op      store.Op
	operand any
	key     string
}

// NewSearch checks a query.
func NewSearch(query store.ItemQuery) (_ *Search, err error) {
	if err := checkPage(query.Offset, &query.Limit); err != nil {
		return nil, err
	}
	s := &Search{WithExpired: query.WithExpired}
	if s.Range, err = under(query.Prefix); err != nil {
		return nil, err
	}
	if s.Vector, err = normalize(query.Vector); err != nil {
		return nil, err
	}
	for _, condition := range query.Where {
		t, err := newTest(condition)
		if err != nil {
			return nil, err
		}
		s.tests = append(s.tests, t)
	}
	s.best = contract.NewTop(query.Offset, query.Limit, s.compare)
	return s, nil
}

func newTest(c store.Condition) (test, error) {
	if checkValue(c.Value) != nil {
		return test{}, contract.Invalid("condition on %q needs a JSON value of at most %d bytes", c.Path, store.MaxItemBytes)
	}
	operand, err := jsonval.Decode(c.Value)
	switch c.Op {
	case store.Equal, store.NotEqual:
	case store.Greater, store.GreaterOrEqual, store.Less, store.LessOrEqual:
		if _, ordered := jsonval.Compare(operand, operand); !ordered {
			err = contract.Invalid("%s on %q needs a number or a string", c.Op, c.Path)
		}
	default:
		err = contract.Invalid("unknown comparison %.80q on %q: use $eq, $ne, $gt, $gte, $lt or $lte", c.Op, c.Path)
	}
	return test{c.Path, c.Op, operand, jsonval.Key(operand)}, err
}

func (t test) holds(value any) bool {
	for _, name := range t.path {
		object, _ := value.(map[string]any)
		value = object[name]
	}
	order, ordered := jsonval.Compare(value, t.operand)
	switch t.op {
	case store.Greater:
		return ordered && order > 0
	case store.GreaterOrEqual:
		return ordered && order >= 0
	case store.Less:
		return ordered && order < 0
	case store.LessOrEqual:
		return ordered && order <= 0
	default:
		return (jsonval.Key(value) == t.key) == (t.op == store.Equal)
	}
}

func (s *Search) compare(a, b Row) int {
	rank := b.Updated.Compare(a.Updated)
	if s.Vector != nil {
		rank = cmp.Compare(b.Score, a.Score)
	}
	if rank != 0 {
		return rank
	}
	return cmp.Or(strings.Compare(a.Path, b.Path), strings.Compare(a.Key, b.Key))
}

// Score returns the score of a stored vector, and whether its item can match.
func (s *Search) Score(vector []float32) (float64, bool) {
	if s.Vector == nil || len(vector) != len(s.Vector) {
		return 0, s.Vector == nil
	}
	return dot(s.Vector, vector), true
}

// Add offers a row that has been scored. Rows may come in any order.
func (s *Search) Add(row Row) error {
	if !s.best.Wants(row) {
		return nil
	}
	if len(s.tests) > 0 {
		value, err := jsonval.Decode(row.Value)
		if err != nil {
			return row.Fail(store.ErrCorrupt)
		}
		if slices.ContainsFunc(s.tests, func(t test) bool { return !t.holds(value) }) {
			return nil
		}
	}
	s.matched++
	s.best.Add(row)
	return nil
}

// Need returns how many matches fill the page, counting those before it.
func (s *Search) Need() int { return s.best.Need() }

// Full reports whether the page is settled, provided that rows came best first.
func (s *Search) Full() bool { return s.matched >= s.Need() }

// Page returns the answer.
func (s *Search) Page() []store.Item {
	var items []store.Item
	for _, row := range s.best.Page() {
		items = append(items, row.Item())
	}
	return items
}
