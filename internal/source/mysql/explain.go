package mysql

import (
	"context"
	"database/sql"
	"strconv"
	"strings"

	"github.com/jmoiron/sqlx"

	"github.com/cache-stoker/stoker/internal/source/sqldb"
)

const erNoExplain = 1345

// planRow is a row of EXPLAIN.
type planRow struct {
	ID           sql.NullString `db:"id"`
	SelectType   sql.NullString `db:"select_type"`
	Table        sql.NullString `db:"table"`
	Type         sql.NullString `db:"type"`
	PossibleKeys sql.NullString `db:"possible_keys"`
	Rows         sql.NullString `db:"rows"`
	Extra        sql.NullString `db:"Extra"`
}

// Explain implements sqldb.Dialect.
func (dialect) Explain(ctx context.Context, db *sqlx.DB, query string, args []any) (*sqldb.Explanation, error) {
	var rows []planRow
	// Oracle MySQL's default format is a setting.
	err := db.Unsafe().SelectContext(ctx, &rows, "EXPLAIN FORMAT=TRADITIONAL "+query, args...)
	if hasNumber(err, erNoExplain) { // an answer, and no failed query
		return nil, nil
	}
	if err != nil || rows == nil {
		return nil, err
	}
	plan := &sqldb.Explanation{}
	for _, row := range rows {
		table, sorted := row.Table.String, strings.Contains(row.Extra.String, "Using filesort")
		if row.ID.String == "1" { // the outer statement
			plan.Sorts = plan.Sorts || sorted
			plan.Computes = plan.Computes || strings.HasPrefix(table, "<derived") || strings.Contains(row.Extra.String, "Using temporary")
		}
		// A name like <derived2> is the result of other steps.
		if table == "" || table[0] == '<' {
			continue
		}
		n, _ := strconv.ParseInt(row.Rows.String, 10, 64) // NULL where the server has no estimate
		scans := row.Type.String == "ALL" || row.Type.String == "index"
		plan.Steps = append(plan.Steps, sqldb.Step{
			Table: table, Rows: n, Unindexed: scans && !row.PossibleKeys.Valid, Sorted: sorted,
			Computed: row.SelectType.String == "DERIVED" || row.SelectType.String == "UNION",
		})
	}
	return plan, nil
}
