// Package outcome counts what became of the keys that were handed to the refresher.
package outcome

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/cache-stoker/stoker/internal/source"
)

// Kind is what became of one key.
type Kind uint8

// The outcomes. Their names are metric labels and JSON members, and so are kept.
const (
	Refreshed  Kind = iota // an entry got its row anew
	Filled                 // an absent key got its row
	Nulled                 // the row does not exist, and the key now says so
	Promoted               // wrapped in an envelope
	Demoted                // unwrapped
	Present                // not filled: the key exists
	NotDue                 // not refreshed: fresh again, gone, or never due
	NoRow                  // not filled: the row does not exist
	Locked                 // someone else is refreshing it
	StuckLock              // its lock has no TTL
	Changed                // not written: the key or its row changed meanwhile
	ForeignID              // the id is not exactly a row's, although the database might match it to one
	Unfit                  // the row is past a limit or cannot be written in the format
	Unreadable             // the key holds something that Stoker leaves alone
	Dropped                // a queue was full
	Failed                 // Redis or the source failed
	Held                   // the gate refused it, or its whole keyspace
	Deleted                // its row changed, and the key was deleted
	Shortened              // its row may have changed, and its TTL was cut
	Idle                   // not refreshed: nobody reads it
	outcomes
)

func (o Kind) String() string {
	return [outcomes]string{
		"refreshed", "filled", "nulled", "promoted", "demoted", "present", "not_due", "no_row", "locked",
		"stuck_lock", "changed", "foreign_id", "unfit", "unreadable", "dropped", "failed", "held", "deleted", "shortened", "idle",
	}[o]
}

// Check is a key that may hold an old row, and what became of it.
// The follower holds hundreds of thousands, so it is kept small.
type Check struct {
	Key string
	// Known is a digest of a value that Stoker wrote, or found equal to the row; 0 for none. A check that loads the
	// row sets it. While the key holds that value, it needs no query.
	Known       uint64
	transitions *[]source.Transition
	// Replaced is part of the digest of the old entry that the change's first check found.
	Replaced uint32

	Turn Turn
	// Rechecked says that the key has had a recheck. If that was refused and its checks begin again, what it holds is still newer than the change.
	Rechecked bool
	Loaded    bool // the source was asked for the row
	Kind      Kind
}

// ChecksOf returns a new check for each key.
func ChecksOf(keys []string) []Check {
	checks := make([]Check, len(keys))
	for i, key := range keys {
		checks[i].Key = key
	}
	return checks
}

// Transitions returns those of the changes that named the key.
func (c *Check) Transitions() []source.Transition {
	if c.transitions == nil {
		return nil
	}
	return *c.transitions
}

// SetTransitions replaces them.
func (c *Check) SetTransitions(all []source.Transition) {
	c.transitions = nil
	if len(all) > 0 {
		c.transitions = new(all)
	}
}

// Turn is which of a change's checks this is.
type Turn uint8

// The turns.
const (
	Only    Turn = iota
	First        // it replaces no number that may be a counter, and only notes which could be copies
	Numbers      // it replaces those that still are what their rows had before
	Recheck      // a slow reader may have set an old row
)

// Settled reports whether the check needs no other attempt.
func (c Check) Settled() bool { return c.Kind != Changed && c.Kind != Failed }

// Counts is the number of keys with each outcome.
type Counts [outcomes]int

// Add adds other counts to c.
func (c *Counts) Add(other Counts) {
	for o, n := range other {
		c[o] += n
	}
}

// Total returns the number of keys counted.
func (c Counts) Total() (total int) {
	for _, n := range c {
		total += n
	}
	return total
}

// String lists the outcomes that occurred, as in "998 filled, 2 present".
func (c Counts) String() string {
	var parts []string
	for o, n := range c {
		if n > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", n, strings.ReplaceAll(Kind(o).String(), "_", " ")))
		}
	}
	if parts == nil {
		return "no keys"
	}
	return strings.Join(parts, ", ")
}

// MarshalJSON writes an object with a member for each outcome.
func (c Counts) MarshalJSON() ([]byte, error) {
	named := map[string]int{}
	for o, n := range c {
		named[Kind(o).String()] = n
	}
	return json.Marshal(named)
}

// UnmarshalJSON reads what MarshalJSON wrote, ignoring outcomes that this version does not know.
func (c *Counts) UnmarshalJSON(data []byte) error {
	var named map[string]int
	err := json.Unmarshal(data, &named)
	for o := range outcomes {
		c[o] = named[o.String()]
	}
	return err
}
