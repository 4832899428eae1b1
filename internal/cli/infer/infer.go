// Package infer drafts a configuration from the entries that an app has cached and from the tables whose rows
// they hold. It only reads. Each key pattern goes through the same steps:
//
//  1. Group the keys into patterns, and set aside those that are the app's own state (groups.go). Choose which to try (search.go).
//  2. Tie the entries to a table. Names say which to try, and the cells that the values repeat are the evidence (tie.go).
//  3. Find the other tables that the values are made from (joins.go).
//  4. Write the query and the format that reproduce the values, and audit the entries against them (draft.go).
//  5. If that fails, only delete a key when its row changes, where the app can cope with that (deleting.go).
//
// What the entries leave open is a guess. The draft says so, and follow then writes no value.
package infer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/cache-stoker/stoker/internal/config"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/internal/worker/audit"
)

// The variables from which a draft takes its secrets.
const (
	DSNVariable      = "STOKER_MYSQL_DSN"
	PostgresVariable = "STOKER_POSTGRES_DSN"
	PasswordVariable = "STOKER_REDIS_PASSWORD"
)

// ErrInput matches the errors that only other Options cure.
var ErrInput = errors.New("bad input")

type inputError struct{ error }

func (e inputError) Is(target error) bool { return target == ErrInput }

func inputErrorf(format string, args ...any) error { return inputError{fmt.Errorf(format, args...)} }

// Options says where to look.
type Options struct {
	Redis     redisconn.Options
	DSN       string
	SecretDSN bool // the draft refers to a variable instead of holding the DSN

	// Run needs both Table and Key, and Discover finds what is missing.
	Table    string
	Key      string // a pattern with <id>, or with parts that are named after columns
	IDColumn string // of <id>; "" for the primary key, or else the columns in which the keys have rows
	Zone     string // the app's, if it is known
}

// told reports whether the user has said that the keys hold the table's rows, so that it needs no evidence.
func (o Options) told() bool { return o.Table != "" && o.Key != "" }

// Action is what a drafted keyspace does to a key whose row changes.
type Action string

// The actions.
const (
	Refreshes Action = "refreshes"
	Deletes   Action = "deletes"
	Off       Action = "off"
)

// Result is one drafted keyspace.
type Result struct {
	Name, Pattern, Table string
	Keys                 int // in the sample
	Follow               Action

	Config string       // from Run only
	Unsure []string     // each is also a comment in the draft
	Audit  audit.Report // of the sampled entries, under the draft, unless they are Unwritable

	// Unwritable says why the draft has no query, if it has none. It then only deletes changed keys.
	Unwritable string
	// Obstacle is why the draft cannot be run as it is; nil if nothing is known against it.
	Obstacle error
	// Unfollowable is what must change before a follow block can work, if anything must.
	Unfollowable error

	evidence string // that ties the entries to the table
	body     string // what is inside the keyspace's block
	keyspace *keyspace.Keyspace
}

// Discovery is a configuration for every key pattern whose table was found, and what became of the others.
type Discovery struct {
	Config  string // "" if nothing was drafted
	Drafted []Result
	LeftOut []LeftOut
	// Unpublished says why PostgreSQL does not send some patterns' changes, with SQL that covers them all; "" if there are none.
	Unpublished string
}

// LeftOut is a pattern that has no keyspace. Its texts hold users' names as they are.
type LeftOut struct {
	Pattern string
	Keys    int // in the sample
	Reason  string
	Try     []Hint // none unless a table is likely
}

// Hint is the options with which Run drafts a pattern, for a user who knows that the table is right.
type Hint struct{ Table, Key, IDColumn string }

// Run drafts a configuration for one table and one key pattern, and audits the entries that it saw against it.
func Run(ctx context.Context, opts Options) (Result, error) {
	s, err := connect(ctx, opts)
	if err != nil {
		return Result{}, err
	}
	defer s.close()
	var failure error
	for _, g := range s.groups { // one for each kind of id
		r, err := s.draftKeyspace(ctx, g)
		if err == nil {
			r.Config = s.configuration("", []Result{r})
			return r, ctx.Err()
		}
		failure = cmp.Or(failure, err)
	}
	return Result{}, failure
}

// Discover finds the key patterns, unless the options name one, and the table of each, unless they name one.
// A pattern that fails is left out with the cause. Before the tables are tried, which can take a minute, announce
// hears how much of Redis was seen.
func Discover(ctx context.Context, opts Options, announce func(coverage string)) (Discovery, error) {
	s, err := connect(ctx, opts)
	if err != nil {
		return Discovery{}, err
	}
	defer s.close()
	announce(s.coverage)
	s.tryAll(ctx, s.groups)
	if opts.Key == "" {
		s.groups = s.regroup(ctx, s.groups)
	}
	return s.combine(ctx), ctx.Err()
}

// draftKeyspace takes one group through the steps. Its error is why it has no keyspace.
func (s *session) draftKeyspace(ctx context.Context, g *group) (Result, error) {
	m, err := s.tie(ctx, g)
	if err != nil {
		return Result{}, err
	}
	g.tied, g.hints = true, []Hint{m.hint()}
	d := newDraft(s.Options, m)
	if err := d.sample(ctx, s, g); err != nil {
		return Result{}, err
	}
	if !s.told() && slices.ContainsFunc(d.specimens, (*specimen).mayBeCounter) {
		return Result{}, fmt.Errorf("numbers with no TTL that equal %s of %q. They may be the app's own counters", names(m.agreed), m.table.name)
	}
	r, err := d.reproduce(ctx, s)
	if cause, ok := errors.AsType[*unwritableError](err); ok {
		r, err = d.onlyDelete(ctx, s, cause)
	}
	if err != nil {
		return Result{}, err
	}
	r.Name, r.Pattern, r.Table, r.Keys, r.evidence = d.label(), d.pattern(), m.table.name, len(g.Keys), m.describe()
	return r, nil
}

// Kind returns the kind of database.
func (o Options) Kind() config.Kind { return config.KindOf(o.DSN) }

// Variable returns the name of the variable that stands for the DSN.
func (o Options) Variable() string {
	if o.Kind() == config.Postgres {
		return PostgresVariable
	}
	return DSNVariable
}
