package mysql

import (
	"context"
	"slices"
	"strings"

	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/problem"
	"github.com/cache-stoker/stoker/internal/source/budget"
)

// checkFilters adds a fault for each database of some keyspaces that binlog_do_db or binlog_ignore_db leaves out of the log.
func (s *Server) checkFilters(ctx context.Context, t *budget.Ticket, st *LogState, status logStatus, followed keyspace.Set) error {
	if status.Only == "" && status.Ignored == "" {
		return nil
	}
	st.Filtered = true
	schemas, err := s.followedSchemas(ctx, t, followed)
	if err != nil {
		return err
	}
	for _, schema := range schemas {
		in := func(list string) bool {
			return slices.ContainsFunc(strings.Split(list, ","), func(name string) bool {
				return name == schema || st.ignoresCase && strings.EqualFold(name, schema)
			})
		}
		switch {
		case status.Only == "" && in(status.Ignored): // the server ignores this list if it has the other
			st.Faults = append(st.Faults, unlogged("binlog_ignore_db leaves the database %q out of the binlog; remove it from there, and restart the server", schema))
		case status.Only == "":
		case !in(status.Only):
			st.Faults = append(st.Faults, unlogged("binlog_do_db leaves the database %q out of the binlog; add a binlog_do_db line for it, and restart the server", schema))
		case strings.Contains(status.Only, ","):
			st.Doubts = append(st.Doubts, doubtOf(schema, status.Only))
		}
	}
	return nil
}

// LogDoubt is a database that may be left out of the log. A server shows one binlog_do_db with commas just as it
// shows several without, so only a row in the log can tell.
type LogDoubt struct {
	Problem problem.Problem
	EndedBy []string // the databases of which any row ends it
}

func doubtOf(schema, list string) LogDoubt {
	endedBy := strings.Split(list, ",")
	if len(endedBy) > 2 { // another may have a line of its own, while this one shares its line
		endedBy = []string{schema}
	}
	return LogDoubt{EndedBy: endedBy, Problem: problem.New(
		"the binlog shows no row of the database %q, and if binlog_do_db = %s is one line, the server takes it for one name; "+
			"give each database a line of its own and restart the server or, if it has one, change a row in it", schema, list)}
}

// followedSchemas returns the databases in which some keyspaces' followed tables are, shards included.
func (s *Server) followedSchemas(ctx context.Context, t *budget.Ticket, followed keyspace.Set) (schemas []string, err error) {
	for _, ks := range followed.Followed() {
		c, err := s.Coverage(ctx, t, ks)
		if err != nil {
			return nil, err
		}
		for _, block := range c.Tables {
			tables, err := s.MatchingTables(ctx, t, block)
			if err != nil {
				return nil, err
			}
			for _, table := range tables {
				schemas = append(schemas, table.Schema)
			}
		}
	}
	slices.Sort(schemas)
	return slices.Compact(schemas), nil
}
