package postgres

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strings"

	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/source/budget"
	"github.com/cache-stoker/stoker/internal/source/catalog"
	"github.com/cache-stoker/stoker/internal/source/reads"
)

const (
	relations = "pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace"
	columns   = " JOIN pg_attribute a ON attrelid = c.oid AND attnum > 0 AND NOT attisdropped"
	isPrimary = "EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisprimary AND attnum = ANY (indkey)) AS is_primary"
	readable  = "has_schema_privilege(n.oid, 'USAGE') AND has_any_column_privilege(c.oid, 'SELECT')"

	// WhereLike takes the patterns of a block, and ignores case as that does.
	WhereLike = " WHERE relkind IN ('r', 'p', 'f', 'v', 'm') AND lower(nspname) LIKE lower($1) ESCAPE '|' AND lower(relname) LIKE lower($2) ESCAPE '|'"
)

// Names is a list of names, from a column that has them in JSON.
type Names []string

// Scan implements sql.Scanner.
func (n *Names) Scan(cell any) error {
	if text, ok := cell.([]byte); ok {
		return json.Unmarshal(text, n)
	}
	return nil
}

// Home implements catalog.Catalog.
func (s *Server) Home(ctx context.Context, t *budget.Ticket) (string, error) {
	var names []string
	err := s.Select(ctx, t, &names, "SELECT COALESCE(current_schema(), '')")
	return cmp.Or(names...), err
}

// MatchingTables implements catalog.Catalog.
func (s *Server) MatchingTables(ctx context.Context, t *budget.Ticket, block keyspace.FollowedTable) (tables []catalog.Table, err error) {
	err = s.Select(ctx, t, &tables, "SELECT nspname AS table_schema, relname AS table_name, relkind IN ('v', 'm') AS is_view, "+
		"relkind = 'p' AS is_partitioned FROM "+relations+WhereLike+" AND "+readable+" ORDER BY 1, 2", catalog.Like(block.Schema), catalog.Like(block.Name))
	return slices.DeleteFunc(tables, func(l catalog.Table) bool { return !block.Matches(l.Schema, l.Name) }), err
}

// FollowedColumns implements catalog.Catalog. A domain counts as the type whose output function it shares.
func (s *Server) FollowedColumns(ctx context.Context, t *budget.Ticket, block keyspace.FollowedTable) (found []catalog.Column, err error) {
	if len(block.Columns) == 0 {
		return nil, nil
	}
	names, _ := json.Marshal(block.Columns)
	err = s.Select(ctx, t, &found, "SELECT nspname AS table_schema, relname AS table_name, attname AS column_name, "+isPrimary+", "+
		"CASE typtype WHEN 'd' THEN regexp_replace(typoutput::text, '^.*\\.|_?out$', '', 'g') ELSE typname END AS data_type FROM "+
		relations+columns+" JOIN pg_type t ON t.oid = atttypid"+WhereLike+
		" AND lower(attname) IN (SELECT lower(name) FROM json_array_elements_text($3) name) ORDER BY 1, 2, 3",
		catalog.Like(block.Schema), catalog.Like(block.Name), string(names))
	for i, c := range found {
		found[i].ID, found[i].IsTime = typeNamed(strings.ToUpper(c.DataType)).ID, strings.HasPrefix(c.DataType, "timestamp")
	}
	return slices.DeleteFunc(found, func(c catalog.Column) bool { return !block.Matches(c.Schema, c.Table) }), err
}

// AllTables implements catalog.Catalog. It has those of the search path, and those of a few other schemas that are no
// namesakes of them. A partition goes by its table.
func (s *Server) AllTables(ctx context.Context, t *budget.Ticket) (tables []catalog.TableNames, err error) {
	var rows []struct {
		Schema, Name     string
		Home             bool
		Columns, Primary Names
	}
	err = s.Select(ctx, t, &rows, `WITH schemas AS (SELECT oid FROM pg_namespace WHERE nspname !~ '^pg_|^information_schema$')
		SELECT nspname AS schema, relname AS name, nspname = current_schema() AS home, json_agg(attname ORDER BY attnum) AS columns,
			json_agg(attname) FILTER (WHERE attnum = ANY (indkey)) AS primary
		FROM `+relations+columns+` LEFT JOIN pg_index ON indrelid = c.oid AND indisprimary
		WHERE relkind IN ('r', 'p') AND NOT relispartition AND n.oid IN (TABLE schemas) AND `+readable+` AND nspname || relname !~ '[.]'
			AND (pg_table_is_visible(c.oid) OR (SELECT count(*) FROM schemas) <= $1 AND to_regclass(quote_ident(relname)) IS NULL)
		GROUP BY 1, 2, 3 ORDER BY 3 DESC, 1, 2`, int64(catalog.MaxSchemas))
	for _, row := range rows {
		table := catalog.TableNames{Schema: row.Schema, Name: row.Name, Label: row.Name, Columns: row.Columns}
		if !row.Home {
			table.Label = row.Schema + "." + row.Name
		}
		if len(row.Primary) == 1 {
			table.Primary = row.Primary[0]
		}
		tables = append(tables, table)
	}
	return tables, err
}

// Declarations implements catalog.Catalog.
func (s *Server) Declarations(ctx context.Context, t *budget.Ticket, table reads.Name) (declared []catalog.Declaration, err error) {
	err = s.Select(ctx, t, &declared, `SELECT attname AS name, NOT attnotnull AS nullable,
			CASE typtype WHEN 'd' THEN format_type(typbasetype, typtypmod) WHEN 'e' THEN 'enum' ELSE format_type(atttypid, atttypmod) END AS type
		FROM pg_class c`+columns+` JOIN pg_type t ON t.oid = atttypid WHERE c.oid = $1::text::regclass ORDER BY attnum`, catalog.QuoteTable(dialect{}, table))
	return declared, err
}

// Indexes implements catalog.Catalog.
func (s *Server) Indexes(ctx context.Context, t *budget.Ticket, table reads.Name) (indexes []catalog.Index, err error) {
	var rows []struct {
		Unique, Primary bool
		Columns         Names
	}
	err = s.Select(ctx, t, &rows, `SELECT indisunique AS unique, indisprimary AS primary,
			(SELECT json_agg(COALESCE(attname, '') ORDER BY n) FROM unnest(indkey) WITH ORDINALITY k(number, n)
				LEFT JOIN pg_attribute ON attrelid = indrelid AND attnum = number WHERE n <= indnkeyatts) AS columns
		FROM pg_index JOIN pg_class c ON c.oid = indexrelid JOIN pg_am am ON am.oid = relam
		WHERE indrelid = $1::text::regclass AND indisvalid AND indpred IS NULL AND amname IN ('btree', 'hash')
		ORDER BY indisprimary DESC, c.oid`, catalog.QuoteTable(dialect{}, table))
	for _, row := range rows {
		indexes = append(indexes, catalog.Index{Unique: row.Unique, Primary: row.Primary, Columns: row.Columns})
	}
	return indexes, err
}
