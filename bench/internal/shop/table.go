package shop

import (
	"context"
	"database/sql"
	"fmt"
	"time"
)

// Table is a table whose rows change. A change adds one to a row's stock, so any state of a row can be worked out.
type Table struct {
	Name, Query string
	Rows        int // beyond them are two more, for changes that are not measured

	db     *sql.DB
	polled bool // it has the column ChangedAt
}

// NewTable creates the rows 1 to n and the two spare ones, in place of any table of that name.
func NewTable(ctx context.Context, db *sql.DB, name string, n int) (*Table, error) {
	if _, err := db.ExecContext(ctx, "DROP TABLE IF EXISTS "+name); err != nil {
		return nil, err
	}
	query, err := store(ctx, db, name, n+2)
	if err == nil {
		err = Execute(ctx, db, dialectOf(db).publish(name)...)
	}
	return &Table{Name: name, Query: query, Rows: n, db: db}, err
}

// ChangedAt is the column of a polled table that each change sets.
const ChangedAt = "updated_at"

// NewPolledTable is NewTable with an indexed column ChangedAt, in which each row has another time in the past.
func NewPolledTable(ctx context.Context, db *sql.DB, name string, n int) (*Table, error) {
	d := dialectOf(db)
	return &Table{Name: name, Query: selectFrom(name), Rows: n, db: db, polled: true}, Execute(ctx, db,
		"DROP TABLE IF EXISTS "+name,
		fmt.Sprintf("CREATE TABLE %s (%s, %s %s NOT NULL)", name, columns, ChangedAt, d.timeType),
		fmt.Sprintf("INSERT INTO %s SELECT product.*, %s FROM (%s) AS product", name, d.daysAgo, d.computed(n+2)),
		fmt.Sprintf("CREATE INDEX %[1]s_%[2]s ON %[1]s (%[2]s)", name, ChangedAt),
		d.analyze+name)
}

// After returns the rows as they are when each has changed so many times.
func After(changes int) func(id int) Product {
	return func(id int) Product {
		p := Row(id)
		p.Stock += changes
		return p
	}
}

func (t *Table) update() string {
	statement := "UPDATE " + t.Name + " SET stock = stock + 1"
	if t.polled {
		statement += ", " + ChangedAt + " = CURRENT_TIMESTAMP(6)"
	}
	return statement
}

// Change changes the rows first to last in one transaction, and returns when its COMMIT was sent. A follower
// can act before the answer comes, so that is too late to time from.
func (t *Table) Change(ctx context.Context, first, last int) (time.Time, error) {
	tx, err := t.db.BeginTx(ctx, nil)
	if err != nil {
		return time.Time{}, err
	}
	if _, err := tx.ExecContext(ctx, fmt.Sprintf("%s WHERE id BETWEEN %d AND %d", t.update(), first, last)); err != nil {
		_ = tx.Rollback() // the first error says more
		return time.Time{}, err
	}
	sent := time.Now()
	return sent, tx.Commit()
}

// Spare returns the id of a row that nothing else changes.
func (t *Table) Spare() int { return t.Rows + 1 }

// Churn commits so many changes to a row of its own, as fast as the server can.
func (t *Table) Churn(ctx context.Context, commits int) error {
	_, err := t.db.ExecContext(ctx, fmt.Sprintf(dialectOf(t.db).repeat, commits, fmt.Sprintf("%s WHERE id = %d", t.update(), t.Spare()+1)))
	return err
}

// Load reads a row.
func (t *Table) Load(ctx context.Context, id int) (Product, error) {
	return Load(ctx, t.db, t.Query, id)
}
