// Package source is what the workers ask of whatever loads values. Its subpackages are the sources, and
// the budget that limits the work on each.
package source

import (
	"context"
	"errors"

	"github.com/cache-stoker/stoker/internal/problem"
	"github.com/cache-stoker/stoker/internal/source/budget"
)

// MaxBatch is the most ids that one query asks for.
const MaxBatch = 500

// Source loads one keyspace's values. It is safe for concurrent use.
type Source interface {
	// Budget gives the tickets that the other methods take. Sources on one server share one.
	Budget() *budget.Budget
	// Describe checks that the source fits the keyspace's settings, and says what it knows of the values.
	Describe(ctx context.Context, t *budget.Ticket) (Schema, error)
	// Load returns one Row for each of the first ids, in their order, or an error and no rows. It answers
	// for as many as fit its limits of time and bytes, and for at least one. The caller asks again for the rest.
	Load(ctx context.Context, t *budget.Ticket, ids []string) ([]Row, error)
	// BatchSize is how many ids, from 1 to MaxBatch, are worth asking for at once now.
	BatchSize() int
}

// LoadAll calls Load until every id has its answer. Nothing bounds the result, so it is for a few ids.
func LoadAll(ctx context.Context, s Source, t *budget.Ticket, ids []string) ([]Row, error) {
	var all []Row
	for len(all) < len(ids) {
		rows, err := s.Load(ctx, t, ids[len(all):])
		if err != nil {
			return nil, err
		}
		all = append(all, rows...)
	}
	return all, nil
}

var (
	// ErrConfig matches the errors that only a change to the configuration cures.
	ErrConfig = errors.New("the keyspace's settings do not fit its query")

	// ErrEmpty is a failure rather than proof that every id is gone: a wrong DSN, or a table that
	// is being reloaded, must not turn the whole cache into null markers.
	ErrEmpty = errors.New("the query has no rows at all; check the DSN and the table")
)

// Outcome is what a source holds for an id.
type Outcome uint8

// The outcomes. The keys of Foreign, Unfit and Failed ids are to be left alone.
const (
	Found   Outcome = iota + 1
	Absent          // no row, or a NULL in shape "value"
	Foreign         // not how an id is written, though MySQL may take it for one: 007, or ALICE for alice
	Unfit           // too long, more than one row, or a value that would be misread once cached
	Failed          // the query fails, or runs past its time limit, for this id alone
)

// Row is the answer for one id.
type Row struct {
	ID      string
	Outcome Outcome
	Value   string          // if Found, the bytes of the plain form
	Problem problem.Problem // if Foreign, Unfit or Failed; it quotes no value
}

// NotServed is the problem of an id that a loader gives as Absent, where it should have a value.
var NotServed = problem.New("the loader answers 404; check loader.url")

// AbsentRows returns the answer for ids that have no rows.
func AbsentRows(ids []string) []Row {
	rows := make([]Row, len(ids))
	for i, id := range ids {
		rows[i] = Row{ID: id, Outcome: Absent}
	}
	return rows
}

// Schema is what a source knows of its values.
type Schema struct {
	Columns   []Column // none if the values are opaque; one in shape "value"
	IntegerID bool
}

// Type is a family of column types that are written alike.
type Type uint8

// The families.
const (
	Text    Type = iota // and binary
	Integer             // and BIT
	Decimal
	Float
	JSON
	Date
	DateTime
)

// Column is one column of a keyspace's values.
type Column struct {
	Name   string
	Member string // its name in JSON; "" in shape "value"
	Type   Type

	Timestamp bool // a DateTime that is an instant, which the server prints in the session's zone
}
