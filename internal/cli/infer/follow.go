package infer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/cache-stoker/stoker/internal/display"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/source/budget"
	"github.com/cache-stoker/stoker/internal/source/mysql"
	"github.com/cache-stoker/stoker/internal/source/mysql/binlog"
)

// followBlock writes the follow block round some table blocks, or a comment on what it needs. The block is
// optional, so no obstacle fails the draft.
func followBlock(blocks []string, r Result) string {
	switch {
	case r.Unfollowable != nil:
		return commented("follow {} # would refresh a key as soon as its row changes", "Not yet: "+display.Line(r.Unfollowable.Error()))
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

func followLines(action Action, blocks []string) []string {
	if action == Deletes {
		blocks = slices.Concat([]string{`action = "delete"`}, blocks)
	}
	inner := each(blocks, func(block string) string { return "  " + block })
	return slices.Concat([]string{"follow { # " + string(action) + " a key as soon as its row changes"}, inner, []string{"}"})
}

// followable returns the table blocks with which a keyspace and some joins can be followed, or what stands in the way.
func (s *session) followable(ctx context.Context, ks keyspace.Keyspace, joins []mysql.Draft) ([]string, error) {
	ks.Follow = &keyspace.Follow{}
	c, err := read(ctx, s, func(t *budget.Ticket) (mysql.Coverage, error) { return s.mysql.Coverage(ctx, t, &ks) })
	if err != nil {
		return nil, err
	}
	for _, use := range c.Uses { // for their schemas, which the server may leave out of its log
		ks.Follow.Tables = append(ks.Follow.Tables, keyspace.FollowedTable{Schema: use.Schema, Name: use.Table})
	}
	log, err := s.tryLog(ctx, &ks)
	switch {
	case err != nil:
		return nil, err
	case slices.ContainsFunc(c.Missing, func(b mysql.Draft) bool { return b.Guess }):
		return nil, errors.New("the query does not show how each of its tables leads to the keys; add the block, and `stoker check` names them")
	case len(c.Gaps) > len(c.Missing): // those that a block closes come last
		return nil, c.Gaps[0]
	}
	blocks := slices.Concat(c.Implied, c.Missing, joins)
	for _, block := range blocks {
		columns, err := read(ctx, s, func(t *budget.Ticket) ([]mysql.FollowedColumn, error) {
			return s.mysql.FollowedColumns(ctx, t, block.Reads)
		})
		if err != nil {
			return nil, err
		}
		for _, column := range columns {
			if !binlog.Readable(column.DataType) {
				return nil, fmt.Errorf("the column %q cannot be read from the binlog as an id; follow another, with an ids query", column.Name)
			}
			if !column.InImage(log.RowImage) {
				return nil, fmt.Errorf("the binlog can leave out the column %q; set binlog_row_image = FULL", column.Name)
			}
		}
	}
	return distinct(each(blocks, mysql.Draft.String)), nil
}

// tryLog returns the state of the binlog, or why it cannot be read. One stream answers for every keyspace in the same databases.
func (s *session) tryLog(ctx context.Context, ks *keyspace.Keyspace) (mysql.LogState, error) {
	schemas := fmt.Sprint(distinct(each(ks.Follow.Tables, func(t keyspace.FollowedTable) string { return t.Schema })))
	try, _ := s.logs.LoadOrStore(schemas, sync.OnceValues(func() (mysql.LogState, error) {
		log, err := read(ctx, s, func(t *budget.Ticket) (mysql.LogState, error) { return s.mysql.LogState(ctx, t, keyspace.Set{ks}) })
		switch {
		case err != nil:
			return log, err
		case len(log.Faults) > 0:
			return log, log.Faults[0]
		}
		return log, binlog.New(s.mysql, s.config.MySQL, keyspace.Set{ks}).Try(ctx)
	}))
	return try.(func() (mysql.LogState, error))()
}
