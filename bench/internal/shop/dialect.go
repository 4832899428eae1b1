package shop

import (
	"context"
	"database/sql"
	"fmt"
	"strings"

	_ "github.com/go-sql-driver/mysql" // the driver
	"github.com/jackc/pgx/v5/stdlib"
)

// Publication is the one in which PostgreSQL sends a Table's changes. It has the name that Stoker looks for.
const Publication = "stoker"

const columns = "id BIGINT PRIMARY KEY, name VARCHAR(40), price DECIMAL(8,2), stock INT, description VARCHAR(200)"

// dialect is the SQL in which the databases differ.
type dialect struct {
	computed func(n int) string
	store    func(table string, n int) []string // unless it exists
	publish  func(table string) []string        // so that the log has its whole rows, old and new

	byID              string
	repeat            string // takes a count, and a statement to commit so many times
	analyze           string // comes before a table's name
	timeType, daysAgo string
}

var mariaDB = dialect{
	computed: Computed,
	store: func(table string, n int) []string {
		return []string{fmt.Sprintf("CREATE TABLE IF NOT EXISTS %s (%s) %s", table, columns, Computed(n))}
	},
	publish:  func(string) []string { return nil },
	byID:     " WHERE id = ?",
	repeat:   "FOR i IN 1..%d DO %s; END FOR",
	analyze:  "ANALYZE TABLE ",
	timeType: "DATETIME(6)", daysAgo: "NOW(6) - INTERVAL 4 DAY - INTERVAL id SECOND",
}

var postgres = dialect{
	computed: computedOnPostgres,
	store: func(table string, n int) []string {
		return []string{
			fmt.Sprintf("CREATE TABLE IF NOT EXISTS %s (%s)", table, columns),
			fmt.Sprintf("INSERT INTO %[1]s %[2]s WHERE NOT EXISTS (SELECT FROM %[1]s)", table, computedOnPostgres(n)),
			// Otherwise autovacuum and the checkpointer would do this during some contender's run.
			"VACUUM ANALYZE " + table, "CHECKPOINT",
		}
	},
	publish: func(table string) []string {
		return []string{
			"ALTER TABLE " + table + " REPLICA IDENTITY FULL",
			"DROP PUBLICATION IF EXISTS " + Publication,
			"CREATE PUBLICATION " + Publication + " FOR TABLE " + table,
		}
	},
	byID:     " WHERE id = $1",
	repeat:   "DO $$ BEGIN FOR i IN 1..%d LOOP %s; COMMIT; END LOOP; END $$",
	analyze:  "VACUUM ANALYZE ",
	timeType: "TIMESTAMPTZ", daysAgo: "now() - INTERVAL '4 days' - id * INTERVAL '1 second'",
}

func computedOnPostgres(n int) string {
	return fmt.Sprintf("SELECT id, 'Product ' || id AS name, id %% 1000 + 0.99 AS price, id %% 500 AS stock,"+
		" repeat(md5(id::text), 5) AS description FROM generate_series(1, %d) AS id", n)
}

func dialectOf(db *sql.DB) *dialect {
	if _, ok := db.Driver().(*stdlib.Driver); ok {
		return &postgres
	}
	return &mariaDB
}

// Open returns a pool for either kind of DSN. As with Stoker, a query takes one round trip and is not prepared.
func Open(dsn string, connections int) (*sql.DB, error) {
	driver, settings := "mysql", "?interpolateParams=true"
	if strings.HasPrefix(dsn, "postgres://") {
		driver, settings = "pgx", "&default_query_exec_mode=exec"
	}
	db, err := sql.Open(driver, dsn+settings)
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(connections)
	db.SetMaxIdleConns(connections)
	return db, nil
}

// Execute runs statements in turn, until one fails.
func Execute(ctx context.Context, db *sql.DB, statements ...string) error {
	for _, statement := range statements {
		if _, err := db.ExecContext(ctx, statement); err != nil {
			return fmt.Errorf("%s: %w", statement, err)
		}
	}
	return nil
}
