package infer

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/cache-stoker/stoker/internal/display"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/problem"
	"github.com/cache-stoker/stoker/internal/source"
	"github.com/cache-stoker/stoker/internal/source/budget"
	"github.com/cache-stoker/stoker/internal/source/catalog"
	"github.com/cache-stoker/stoker/internal/source/mysql"
	"github.com/cache-stoker/stoker/internal/source/mysql/binlog"
	"github.com/cache-stoker/stoker/internal/source/poll"
)

// followBlock writes the follow block round some table blocks, or a comment on what it needs. The block is
// optional, so no obstacle fails the draft.
func (d *draft) followBlock(blocks []string, r Result) string {
	switch {
	case r.Unfollowable != nil:
		return commented("follow {} # would refresh a key as soon as its row changes", "Not yet: "+display.Line(r.Unfollowable.Error())) +
			d.pollOffer(r.Unfollowable, "follow { %s } #")
	case r.Follow == Off:
		return commented("The server allows this block, which rewrites entries. Turn it on once nothing above is in doubt and `stoker audit` passes.") +
			commented(followLines(Refreshes, blocks)...)
	case r.Follow == Deletes:
		return commented("A guess writes no value. Once nothing above is in doubt and `stoker audit` passes, remove action to have keys refreshed.") +
			indented(followLines(Deletes, blocks))
	default:
		return indented(followLines(Refreshes, blocks))
	}
}

var changedAtName = regexp.MustCompile(`^(last|gmt|date)?(update|modif(y|ie)|change)d?(at|on|time|date)?$`)

// noLog is the reason why a server's log cannot be read.
type noLog struct{ error }

func (e noLog) Unwrap() error { return e.error }

// pollOffer writes a comment on polling, with its setting in a format, if the log is what stands in the way.
func (d *draft) pollOffer(obstacle error, format string) string {
	if _, denied := errors.AsType[noLog](obstacle); !denied {
		return ""
	}
	name, needs := "updated_at", "a column that each write sets, and an index on it"
	if c := d.find(func(c column) bool { return changedAtName.MatchString(c.bare) }); c != nil {
		name, needs = c.Name, "an index on that column"
	}
	return commented(fmt.Sprintf(format, "changed_at = "+quote(name))+" would poll instead, which needs only SELECT and "+needs, "But "+poll.Price+".")
}

func followLines(action Action, blocks []string) []string {
	if action == Deletes {
		blocks = slices.Concat([]string{`action = "delete"`}, blocks)
	}
	inner := each(blocks, func(block string) string { return "  " + block })
	return slices.Concat([]string{"follow { # " + string(action) + " a key as soon as its row changes"}, inner, []string{"}"})
}

// followable returns the table blocks with which a keyspace and some joins can be followed, or what stands in the way.
func (s *session) followable(ctx context.Context, ks keyspace.Keyspace, joins []catalog.Draft) ([]string, error) {
	ks.Follow = &keyspace.Follow{}
	c, err := read(ctx, s, func(t *budget.Ticket) (catalog.Coverage, error) { return s.db.Coverage(ctx, t, &ks) })
	if err != nil {
		return nil, err
	}
	for _, use := range c.Uses { // for their schemas, which the server may leave out of its log
		ks.Follow.Tables = append(ks.Follow.Tables, keyspace.FollowedTable{Schema: use.Schema, Name: use.Table})
	}
	log, err := s.tryLog(ctx, &ks)
	switch {
	case err != nil:
		return nil, noLog{err}
	case slices.ContainsFunc(c.Missing, func(b catalog.Draft) bool { return b.Guess }):
		return nil, errors.New("the query does not show how each of its tables leads to the keys; add the block, and `stoker check` names them")
	case len(c.Gaps) > len(c.Missing): // those that a block closes come last
		return nil, c.Gaps[0]
	}
	blocks := slices.Concat(c.Implied, c.Missing, joins)
	if s.db.Postgres != nil {
		return distinct(each(blocks, catalog.Draft.String)), s.tryPublication(ctx, ks, blocks)
	}
	for _, block := range blocks {
		columns, err := read(ctx, s, func(t *budget.Ticket) ([]catalog.Column, error) {
			return s.db.FollowedColumns(ctx, t, block.Reads)
		})
		if err != nil {
			return nil, err
		}
		for _, column := range columns {
			if !binlog.Readable(column.DataType) {
				return nil, fmt.Errorf("the column %q cannot be read from the binlog as an id; follow another, with an ids query", column.Name)
			}
			if !mysql.InImage(column, log.RowImage) {
				return nil, fmt.Errorf("the binlog can leave out the column %q; set binlog_row_image = FULL", column.Name)
			}
		}
	}
	return distinct(each(blocks, catalog.Draft.String)), nil
}

// tryLog returns the state of the binlog, or why it cannot be read. One stream answers for every keyspace
// in the same databases. PostgreSQL has no binlog, and is left to tryPublication.
func (s *session) tryLog(ctx context.Context, ks *keyspace.Keyspace) (mysql.LogState, error) {
	if s.db.MySQL == nil {
		return mysql.LogState{}, nil
	}
	schemas := fmt.Sprint(distinct(each(ks.Follow.Tables, func(t keyspace.FollowedTable) string { return t.Schema })))
	try, _ := s.logs.LoadOrStore(schemas, sync.OnceValues(func() (mysql.LogState, error) {
		log, err := read(ctx, s, func(t *budget.Ticket) (mysql.LogState, error) { return s.db.MySQL.LogState(ctx, t, keyspace.Set{ks}) })
		switch {
		case err != nil:
			return log, err
		case len(log.Faults) > 0:
			return log, log.Faults[0]
		}
		return log, s.db.Changes(keyspace.Set{ks}, nil).Try(ctx)
	}))
	return try.(func() (mysql.LogState, error))()
}

// BeforeFollow introduces a Discovery's Unpublished.
const BeforeFollow = "Before follow can work"

var errUnpublished = fmt.Errorf("PostgreSQL does not send the changes to its tables; see %q", BeforeFollow)

// tryPublication returns what keeps PostgreSQL from sending the changes to some blocks' tables. Where there may be several
// patterns, it leaves the cure for later: they share one publication, which can be created only once.
func (s *session) tryPublication(ctx context.Context, ks keyspace.Keyspace, blocks []catalog.Draft) error {
	// With no query, the blocks are taken as they are, and any gap is the stream's.
	ks.Query, ks.IDFormat, ks.Follow = "", "", &keyspace.Follow{}
	for _, b := range blocks {
		if strings.HasPrefix(b.Setting, "ids") {
			b.Reads.IDs = []string{}
		}
		ks.Follow.Tables = append(ks.Follow.Tables, b.Reads)
	}
	obstacle := s.tryWAL(ctx, keyspace.Set{&ks})
	switch {
	case obstacle == "":
		return nil
	case s.told():
		return noLog{errors.New(obstacle)}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unpublished = append(s.unpublished, &ks)
	return noLog{errUnpublished}
}

// tryWAL says in one line all that keeps PostgreSQL from sending some keyspaces' changes, with the cures; "" if nothing does.
func (s *session) tryWAL(ctx context.Context, followed keyspace.Set) string {
	log := s.db.Changes(followed, nil)
	var state source.LogState
	err := log.Try(ctx)
	if err == nil {
		state, err = log.Inspect(ctx)
	}
	var faults []string
	if err != nil {
		faults = append(faults, err.Error())
	}
	for _, c := range state.Coverage {
		faults = append(faults, each(c.Gaps, problem.Problem.Error)...)
	}
	return strings.NewReplacer(";\n", "; Also, ", "\n", ". Also, ").Replace(strings.Join(distinct(faults), "\n"))
}
