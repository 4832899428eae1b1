package postgres

import (
	"context"
	"slices"

	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/source/budget"
	"github.com/cache-stoker/stoker/internal/source/catalog"
	"github.com/cache-stoker/stoker/internal/source/reads"
	"github.com/cache-stoker/stoker/internal/source/sqldb"
)

// Analyze implements catalog.Catalog. The server first has to accept the query, and to give the tables that it names.
func (s *Server) Analyze(ctx context.Context, t *budget.Ticket, ks *keyspace.Keyspace, _ string) (reads.Result, error) {
	if err := s.Table(ks).ReadCells(ctx, t, "SELECT"+sqldb.Derived(ks)+" LIMIT 0", nil, nil); err != nil {
		return reads.Result{}, err
	}
	return reads.AnalyzeUnspelled(ks.Query, ks.IDColumns(), &names{s, ctx, t, map[reads.Name]bool{}})
}

// names implements reads.Catalog, for one analysis.
type names struct {
	server *Server
	ctx    context.Context
	ticket *budget.Ticket
	called map[reads.Name]bool
}

func (n *names) Relation(written reads.Name) (found reads.Name, columns []string, definition string, err error) {
	var rows []struct {
		Schema, Name, Definition string
		Columns                  Names
	}
	err = n.server.Select(n.ctx, n.ticket, &rows, `SELECT nspname AS schema, relname AS name,
			CASE relkind WHEN 'v' THEN pg_get_viewdef(c.oid) ELSE '' END AS definition,
			(SELECT json_agg(attname ORDER BY attnum) FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped) AS columns
		FROM `+relations+` WHERE c.oid = to_regclass($1)`, catalog.QuoteTable(dialect{}, written))
	if err == nil && len(rows) == 0 {
		err = reads.ErrUnreadable
	}
	if err != nil {
		return written, nil, "", err
	}
	return reads.Name{Schema: rows[0].Schema, Table: rows[0].Name}, rows[0].Columns, rows[0].Definition, nil
}

// clocks are the built-in functions that are stable, and yet give another result in another transaction.
var clocks = []string{"now", "transaction_timestamp", "statement_timestamp", "age", "current_setting"}

// Function answers once for each name, and for all of its overloads. An immutable function reads no table.
func (n *names) Function(written reads.Name) (stored reads.Name, timed bool, err error) {
	if n.called[written] {
		return stored, false, nil
	}
	n.called[written] = true
	var rows []struct {
		Schema   string
		Volatile bool
	}
	err = n.server.Select(n.ctx, n.ticket, &rows, `SELECT nspname AS schema, provolatile = 'v' AS volatile
		FROM pg_proc p JOIN pg_namespace n ON n.oid = pronamespace
		WHERE proname = $1 AND provolatile <> 'i' AND (nspname = $2 OR $2 = '' AND pg_function_is_visible(p.oid))`, written.Table, written.Schema)
	for _, f := range rows {
		if f.Schema != "pg_catalog" {
			stored = reads.Name{Schema: f.Schema, Table: written.Table}
		}
		timed = timed || f.Volatile || slices.Contains(clocks, written.Table)
	}
	return stored, timed, err
}
