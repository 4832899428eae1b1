package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/problem"
)

// Position is a place between two transactions in a server's log of changes. Only the feed that made it knows what
// its fields mean. The follower compares positions, stores them and hands them back, and reports show them.
type Position struct {
	Server string `json:"server"` // tells one server's log from another's
	File   string `json:"file"`
	Offset uint64 `json:"offset"`
	// Created tells the file from a later one of its name, as after a reset of the log; 0 if it is not known.
	Created uint32 `json:"created,omitempty"`
}

func (p Position) String() string { return fmt.Sprintf("%s:%d", p.File, p.Offset) }

// SameLog reports whether two positions are in one server's log, and so can be compared.
func (p Position) SameLog(q Position) bool { return p.Server == q.Server }

// Compare orders two positions of one log. A file's number grows past its six digits in the end.
func (p Position) Compare(q Position) int {
	return cmp.Or(cmp.Compare(len(p.File), len(q.File)), cmp.Compare(p.File, q.File), cmp.Compare(p.Offset, q.Offset))
}

// Commit is one transaction in the log.
type Commit struct {
	From Position // reading from here repeats it
	Name string   // the log's own, if it has one
	// Unsure says that the server cannot tell when queries begin to see it.
	Unsure bool
	// Provisional says that the server logs it before it is bound to commit it, as while it waits for a replica.
	Provisional bool
}

// Update is a key's value before and after a whole transaction, made from the rows that the log holds.
type Update struct{ Before, After string }

// Updates has them by id or by key.
type Updates map[string]Update

// Follow takes a later change to one of them. Unless that is an update too, the value is no longer known.
func (all Updates) Follow(name string, later Updates) {
	u, known := later[name]
	if !known {
		delete(all, name)
		return
	}
	if earlier, chained := all[name]; chained {
		u.Before = earlier.Before
	}
	all[name] = u
}

// Transition is a number that a change replaced in a row. A cached number that equals it was a copy of the row, and
// not a count that the app keeps in Redis.
type Transition struct {
	Column   string
	From, To string // To is "" if the row or the value is gone
}

// Change is a hint of which keys of a keyspace may be stale.
type Change struct {
	Keyspace *keyspace.Keyspace
	Commit   Commit
	Table    string // whose rows changed, for people to read

	// IDs are the keys' ids or, if Via is set, the values that it finds them by.
	IDs []string
	Via Finder
	New bool // the rows were inserted
	// Transitions are those of each of IDs, if the keyspace may have counters.
	Transitions map[string][]Transition
	// Updates are those of some of IDs, if their values need no query. Changes may share them, so they are only to be read.
	Updates Updates

	// Unknown, unless it is "", is why the log does not say which keys changed. It quotes no row.
	Unknown string
}

// NoteTransition adds one, unless it is of no number or leaves it as it was.
func (c *Change) NoteTransition(id string, t Transition) {
	if t.From == "" || t.From == t.To {
		return
	}
	if c.Transitions == nil {
		c.Transitions = map[string][]Transition{}
	}
	c.Transitions[id] = append(c.Transitions[id], t)
}

// Finder finds the ids that the values in some changed rows lead to. Equal Finders can share a query.
type Finder interface {
	// Find fails with ErrLost if asking again would not help.
	Find(ctx context.Context, values []string) (ids []string, err error)
}

// ChangeHandler takes what is read from a log.
type ChangeHandler interface {
	// Change may block, which slows the reading.
	Change(ctx context.Context, c Change) error
	// Passed says that every change before a position has been handed over.
	Passed(p Position)
}

// Log is a source's feed of changes.
type Log interface {
	// Inspect fails, with the cure, if the log cannot be followed.
	Inspect(ctx context.Context) (LogState, error)
	// Try is Inspect for a log that will not be read, and also fails if reading would.
	Try(ctx context.Context) error
	End(ctx context.Context) (Position, error)
	// Start returns where to begin with no position to go on from: near an end, and before any commit that queries cannot see yet.
	Start(ctx context.Context, end Position) (Position, error)
	// Delay is how far the log's end is behind the commits, as on a replica. It fails if they do not reach the log.
	Delay(ctx context.Context) (time.Duration, error)
	// Read goes on until ctx ends or it fails.
	Read(ctx context.Context, from Position, coverage map[*keyspace.Keyspace]Coverage, h ChangeHandler) error
	// Await waits until queries see a commit, and reports whether it is sure that they do.
	Await(ctx context.Context, c Commit) (sure bool, err error)
}

// LogState is what a server says of its log, and of the keyspaces that follow it.
type LogState struct {
	Name string // as in "following the binlog"
	// Break says why a position that is not in this log cannot be gone on from.
	Break    string
	End      Position
	Faults   []problem.Problem // settings that make following costly
	Coverage map[*keyspace.Keyspace]Coverage
}

// Coverage says how well a keyspace's follow block covers its query.
type Coverage struct {
	Tables []keyspace.FollowedTable // with their schemas and columns filled in
	Gaps   []problem.Problem        // changes that would be missed
	// Complete says that the log names every id that the query gains or loses. Even with no gaps, a query may read
	// the clock. It says nothing of the values that a loader computes.
	Complete bool
	IDs      IDKind
}

// IDKind is the ids that a keyspace's changes can name: a kind for each part of the key, with commas between.
// It is "" while that is not known, as when its table is gone.
type IDKind string

// The kinds of parts.
const (
	IntegerIDs   IDKind = "integers"
	FormattedIDs IDKind = "formatted" // as id_format writes them
	AnyIDs       IDKind = "any"
)

// IDKindOf joins the kinds of a key's parts. It returns "" unless each is known.
func IDKindOf(parts []IDKind) IDKind {
	kinds := make([]string, len(parts))
	for i, kind := range parts {
		if kind == "" {
			return ""
		}
		kinds[i] = string(kind)
	}
	return IDKind(strings.Join(kinds, ","))
}

// digits is wider than keyspace.IsInteger, so that a resync also covers ids that ZEROFILL has padded.
var digits = regexp.MustCompile(`^-?\d+$`)

// Admits reports whether a change may name one of a keyspace's ids.
func (k IDKind) Admits(ks *keyspace.Keyspace, id string) bool {
	parts, _ := ks.Keys.Split(id)
	kinds := strings.Split(string(k), ",")
	if len(kinds) != len(parts) { // they are not known, or are those of an earlier key
		return true
	}
	for i, part := range parts {
		fits := true
		switch IDKind(kinds[i]) {
		case IntegerIDs:
			fits = digits.MatchString(part)
		case FormattedIDs:
			_, fits = ks.IDFormat.Bytes(part)
		case AnyIDs:
		}
		if !fits {
			return false
		}
	}
	return true
}

// ErrLost matches the errors after which nothing can tell which keys changed.
var ErrLost = errors.New("changes may have been missed")
