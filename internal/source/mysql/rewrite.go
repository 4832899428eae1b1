package mysql

import (
	"context"
	"errors"
	"strings"

	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/source/budget"
	"github.com/cache-stoker/stoker/internal/source/reads"
	"github.com/cache-stoker/stoker/internal/source/sqldb"
)

// noteRewritten is the number of the note in which EXPLAIN leaves the query with every name spelled out.
const noteRewritten = 1003

// Analyze implements catalog.Catalog.
func (s *Server) Analyze(ctx context.Context, t *budget.Ticket, ks *keyspace.Keyspace, database string) (result reads.Result, err error) {
	mariaDB := s.mariaDB.Load()
	query := reads.Query{Written: ks.Query, InCTE: mariaDB, Database: database, IDColumns: ks.IDColumns()}
	for _, explain := range explanations(ks, mariaDB) {
		query.Rewritten, err = s.rewrite(ctx, t, ks, explain)
		if err != nil {
			break
		}
		result, err = reads.Analyze(query, s.viewDefinitions(ctx, t))
		if !errors.Is(err, reads.ErrUnreadable) {
			break
		}
	}
	if err != nil {
		result.Views = reads.Named(ks.Query, database)
	}
	return result, err
}

// explanations returns the statements that make a server spell a query out, the best first. An optimizer drops
// joins and conditions, and puts the values of a small table in place of its columns, so each server is kept from
// optimizing: MariaDB by a CTE that nothing uses, and MySQL, as far as it can be, by LIMIT 0.
func explanations(ks *keyspace.Keyspace, mariaDB bool) []string {
	if mariaDB {
		return []string{"SET STATEMENT optimizer_switch = 'derived_merge=off' FOR EXPLAIN EXTENDED WITH stoker_source AS (" + ks.Query + "\n) SELECT 1"}
	}
	const explain = "EXPLAIN FORMAT=TRADITIONAL "
	all := "*" + sqldb.Derived(ks) + " LIMIT 0"
	return []string{
		explain + selectMerged + all,
		explain + "SELECT /*+ SET_VAR(optimizer_switch = 'derived_merge=off') */ " + all, // a merge drops the WITH clause
	}
}

// rewrite runs an EXPLAIN, and returns the query as the server writes it.
func (s *Server) rewrite(ctx context.Context, t *budget.Ticket, ks *keyspace.Keyspace, explain string) (string, error) {
	var notes []struct {
		Code    int    `db:"Code"`
		Message string `db:"Message"`
	}
	err := s.Run(ctx, t, ks.Label, ks.QueryLimit(), func(ctx context.Context) (bool, error) {
		conn, err := s.db.Unsafe().Connx(ctx)
		if err != nil {
			return true, err
		}
		defer conn.Close()
		if _, err := conn.ExecContext(ctx, "SET sql_quote_show_create = 1, sql_notes = 1"); err != nil { // the defaults
			return true, err
		}
		var plan []planRow
		if err := conn.SelectContext(ctx, &plan, explain); err != nil {
			return true, dialect{}.Censor(err) // planning can read rows
		}
		return true, conn.SelectContext(ctx, &notes, "SHOW WARNINGS")
	})
	if hasNumber(err, erNoExplain) {
		return "", sqldb.ErrNoPlan
	}
	if err != nil {
		return "", err
	}
	for _, note := range notes {
		if note.Code == noteRewritten {
			return note.Message, nil
		}
	}
	return "", sqldb.ErrNoPlan // MySQL's answer to a user who may not see all of a view
}

// viewDefinitions returns a lookup of views that asks once for each schema.
func (s *Server) viewDefinitions(ctx context.Context, t *budget.Ticket) reads.ViewFunc {
	type view struct {
		Name       string `db:"name"`
		Definition string `db:"definition"`
	}
	bySchema := map[string][]view{}
	return func(name reads.Name) (string, error) {
		views, asked := bySchema[name.Schema]
		if !asked {
			err := s.Select(ctx, t, &views, "SELECT table_name AS name, COALESCE(view_definition, '') AS definition "+
				"FROM information_schema.views WHERE table_schema = ?", name.Schema)
			if err != nil {
				return "", err
			}
			bySchema[name.Schema] = views
		}
		for _, v := range views {
			switch {
			case !strings.EqualFold(v.Name, name.Table):
			case v.Definition == "":
				return "", sqldb.ErrNoPlan
			default:
				return v.Definition, nil
			}
		}
		return "", nil
	}
}
