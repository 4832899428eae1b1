package follow

import (
	"cmp"
	"slices"
	"time"

	"github.com/cache-stoker/stoker/internal/entries/outcome"
	"github.com/cache-stoker/stoker/internal/source"
)

// batchKeys is where a batch stops growing. If a tenth of its keys are cached, they fill a query.
const batchKeys = 4000

// origin is what keys carry from step to step.
type origin struct {
	from   source.Position // reading from here repeats all their changes
	last   source.Commit   // the latest of those
	unsure bool            // a row that was loaded may be older than them

	since   time.Time // when the earliest was known to be in the log; zero once they have reached the cache
	checked time.Time // when their first check began
	failing time.Time // since when their checks have failed, if they have
}

func (o *origin) merge(other origin) {
	if other.from.Compare(o.from) < 0 {
		o.from = other.from
	}
	if other.last.From.Compare(o.last.From) > 0 {
		o.last = other.last
	}
	if other.checked.After(o.checked) {
		o.checked = other.checked
	}
	o.since, o.failing = earliestSet(o.since, other.since), earliestSet(o.failing, other.failing)
	o.unsure = o.unsure || other.unsure
}

// earliestSet returns the earlier of two times, passing over one that is zero.
func earliestSet(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

// lookup leads from the values in a table's changed rows to ids.
type lookup struct {
	source.Finder
	table string
}

// batch is some changes on their way through the steps.
type batch struct {
	origin
	checks  []outcome.Check
	toFind  map[lookup][]string
	unknown string // why some of the changes named no keys
	// updates, by key, are those that have yet to be applied.
	updates  source.Updates
	inserted bool // some of the rows are new

	lockedUntil time.Time // how long to wait for the keys' locks

	packed     []byte // more checks, while the batch waits; see packed.go
	packedKeys int

	size, bytes int
}

// measure counts a batch's keys and values, and the memory that they take.
func (b *batch) measure() {
	const overhead, ofBatch = 54, 350
	b.size, b.bytes = len(b.checks)+b.packedKeys, ofBatch+len(b.packed)
	for _, c := range b.checks {
		b.bytes += overhead + len(c.Key) + 2*overhead*len(c.Transitions())
	}
	for _, u := range b.updates {
		b.bytes += overhead + len(u.Before) + len(u.After)
	}
	for _, values := range b.toFind {
		b.size += len(values)
		for _, value := range values {
			b.bytes += overhead + len(value)
		}
	}
}

// merge adds a later batch.
func (b *batch) merge(other *batch) {
	other.unpack()
	b.origin.merge(other.origin)
	if b.updates == nil {
		b.updates = other.updates
	} else {
		for _, c := range other.checks {
			b.updates.Follow(c.Key, other.updates)
		}
	}
	b.inserted = b.inserted || other.inserted
	b.checks, b.unknown = append(b.checks, other.checks...), cmp.Or(b.unknown, other.unknown)
	for finder, values := range other.toFind {
		if b.toFind == nil {
			b.toFind = map[lookup][]string{}
		}
		b.toFind[finder] = append(b.toFind[finder], values...)
	}
	b.size, b.bytes = b.size+other.size, b.bytes+other.bytes
}

// distinct keeps the last check of each key, with the transitions of all.
func distinct(checks []outcome.Check) []outcome.Check {
	if len(checks) < 2 {
		return checks
	}
	at, kept := make(map[string]int, len(checks)), checks[:0]
	for _, c := range checks {
		if i, seen := at[c.Key]; seen {
			c.SetTransitions(append(kept[i].Transitions(), c.Transitions()...))
			kept[i] = c
		} else {
			at[c.Key], kept = len(kept), append(kept, c)
		}
	}
	return kept
}

// part returns a batch of some of a batch's keys.
func (b *batch) part(checks []outcome.Check) *batch { return &batch{origin: b.origin, checks: checks} }

func keysOf(checks []outcome.Check) []string {
	keys := make([]string, len(checks))
	for i, c := range checks {
		keys[i] = c.Key
	}
	return keys
}

// split sets apart the checks for which a test holds. It reuses the slice for the others.
func split(checks []outcome.Check, test func(outcome.Check) bool) (those, others []outcome.Check) {
	others = slices.DeleteFunc(checks, func(c outcome.Check) bool {
		holds := test(c)
		if holds {
			those = append(those, c)
		}
		return holds
	})
	return those, others
}
