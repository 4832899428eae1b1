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
			st.Doubts = append(st.Doubts, LogDoubt{Schema: schema, Problem: problem.New(
				"if binlog_do_db = %s is one line, the server takes it for one name, and leaves the database %q out of the binlog; "+
					"see that each database has a line of its own", status.Only, schema)})
		}
	}
	return nil
}

// LogDoubt is a database that may be left out of the log. A server shows one binlog_do_db with commas just as it
// shows several without, so only a row of that database in the log can tell.
type LogDoubt struct {
	Schema  string
	Problem problem.Problem
}

// followedSchemas returns the databases in which some keyspaces' followed tables are, shards included.
func (s *Server) followedSchemas(ctx context.Context, t *budget.Ticket, followed keyspace.Set) (schemas []string, err error) {
	for _, ks := range followed.Followed() {
		c, err := s.Coverage(ctx, t, ks)
		if err != nil {
			return nil, err
		}
		for _, block := range c.Tables {
			tables, err := s.matchingTables(ctx, t, block)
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
