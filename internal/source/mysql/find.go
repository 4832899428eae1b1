package mysql

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"

	"github.com/cache-stoker/stoker/internal/source"
	"github.com/cache-stoker/stoker/internal/source/budget"
)

// Find runs a follow block's ids query, whose parts take the list of values between them, and yields the id in
// each row's first columns until yield returns an error. If the query is at fault, the error matches ErrLost.
func (tb *Table) Find(ctx context.Context, t *budget.Ticket, parts []string, values []any, yield func(id string) error) error {
	var buf []byte
	err := tb.read(ctx, t, withList(parts, values), func(types []*sql.ColumnType) (rowFunc, error) {
		k, err := leadingKey(tb.ks, types, "it")
		return func(row []cell) error {
			if k.anyNull(row) {
				return nil
			}
			id, _ := k.read(row, &buf)
			return yield(string(id))
		}, err
	})
	if err != nil && (!serverFailed(err) || errors.Is(err, source.ErrConfig)) {
		return fmt.Errorf("%w: an ids query in follow failed: %w", source.ErrLost, err)
	}
	return err
}

// ExplainFind returns the plan of what Find would run.
func (tb *Table) ExplainFind(ctx context.Context, t *budget.Ticket, parts []string, values []any) ([]Step, error) {
	return tb.explain(ctx, t, withList(parts, values))
}

func withList(parts []string, values []any) statement {
	st := statement{text: strings.Join(parts, "?"+strings.Repeat(",?", len(values)-1))}
	for range len(parts) - 1 {
		st.args = append(st.args, values...)
	}
	return st
}
