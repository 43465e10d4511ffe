// Package contract holds the rules of [store.Store] that do not depend on
// where threads are kept, so that all stores apply them alike.
package contract

import (
	"bytes"
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/fermata/fermata/store"
)

// ErrReadOnly refuses a write to a store that was opened only to read.
var ErrReadOnly = Invalid("the store was opened read-only")

// Fail names the thread in an error. It passes nil through.
func Fail(thread string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("thread %q: %w", thread, err)
}

// Invalid returns an error that wraps [store.ErrInvalid].
func Invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", store.ErrInvalid, fmt.Sprintf(format, args...))
}

// CheckLease checks the lease of a fenced write.
func CheckLease(lease store.Lease) error {
	if lease.Token == "" {
		return Invalid("lease has no token")
	}
	return cmp.Or(store.ValidateID(lease.Thread), checkText("lease token", lease.Token))
}

// CheckTerm checks a lease that is to be acquired or renewed.
func CheckTerm(lease store.Lease) error {
	if lease.TTL <= 0 {
		return Invalid("lease TTL must be positive, not %v", lease.TTL)
	}
	return CheckLease(lease)
}

// CheckAppend checks the arguments of Append.
func CheckAppend(lease store.Lease, batch store.Batch) error {
	for i, record := range batch.Records {
		if record.Seq < 1 || record.Seq == math.MaxInt64 || record.Seq != batch.Records[0].Seq+int64(i) {
			return Invalid("records must be numbered consecutively from 1 or above, but one is %d", record.Seq)
		}
	}
	return cmp.Or(CheckLease(lease), checkSummary(batch.Summary), batch.Metadata.Validate(), checkChange(batch.Mail))
}

// CheckAnnotate checks the arguments of Annotate.
func CheckAnnotate(thread string, patch store.Metadata) error {
	return cmp.Or(store.ValidateID(thread), patch.Validate())
}

// Texts returns statuses as plain strings.
func Texts(statuses []store.Status) []string {
	texts := make([]string, len(statuses))
	for i, status := range statuses {
		texts[i] = string(status)
	}
	return texts
}

// CheckFilter checks a filter and fills in its defaults.
func CheckFilter(filter *store.Filter) error {
	switch {
	case filter.Limit < 0 || filter.Offset < 0:
		return Invalid("limit and offset must not be negative")
	case filter.Order < store.ByID || filter.Order > store.ByCreated:
		return Invalid("unknown order %d", filter.Order)
	}
	for _, text := range slices.Concat(filter.IDs, filter.Audience, Texts(filter.Statuses), []string{filter.Graph, filter.AfterID}) {
		if err := checkText("filter value", text); err != nil {
			return err
		}
	}
	for key, value := range filter.Metadata {
		if len(value) == 0 {
			return Invalid("filter has no value for metadata key %q", key)
		}
	}
	filter.Limit = cmp.Or(filter.Limit, store.DefaultLimit)
	filter.DueBy, filter.UpdatedBefore = Instant(filter.DueBy), Instant(filter.UpdatedBefore)
	return filter.Metadata.Validate()
}

func checkSummary(summary *store.Summary) error {
	if summary == nil {
		return nil
	}
	return cmp.Or(checkText("graph", summary.Graph), checkText("status", string(summary.Status)), checkText("stamp", summary.Stamp))
}

func checkText(what, text string) error {
	if !utf8.ValidString(text) || strings.IndexByte(text, 0) >= 0 {
		return Invalid("%s %.80q must be UTF-8 with no NUL", what, text)
	}
	return nil
}

// Instant returns t as stores keep it: in UTC, to the microsecond.
func Instant(t time.Time) time.Time {
	return t.Truncate(time.Microsecond).UTC()
}

// Follows reports whether records may be appended to a journal ending at head.
func Follows(records []store.Record, head int64) bool {
	return len(records) == 0 || head == 0 || records[0].Seq == head+1
}

// Span returns the first and last Seq of records, or zeros if there are none.
func Span(records []store.Record) (first, last int64) {
	if len(records) == 0 {
		return 0, 0
	}
	return records[0].Seq, records[len(records)-1].Seq
}

// Refusal decides an Append that could not be applied. Stored is what the
// journal has in the span of the offered records, and held is whether the lease
// is good. The result is nil when the Append repeats one that took effect.
func Refusal(offered, stored []store.Record, held bool) error {
	same := func(a, b store.Record) bool { return a.Seq == b.Seq && bytes.Equal(a.Data, b.Data) }
	switch {
	case len(offered) > 0 && slices.EqualFunc(offered, stored, same):
		return nil
	case held:
		return store.ErrConflict
	default:
		return store.ErrLeaseLost
	}
}

// Fits checks a compaction against a journal that spans first to head.
func Fits(compaction store.Compaction, first, head int64) error {
	if compaction.Before > head {
		return fmt.Errorf("%w: cannot compact before %d, as the head is %d", store.ErrConflict, compaction.Before, head)
	}
	for _, record := range compaction.Replace {
		if record.Seq < max(first, compaction.Before, 1) || record.Seq > head {
			return fmt.Errorf("%w: record %d is not among those that stay", store.ErrConflict, record.Seq)
		}
	}
	return nil
}
