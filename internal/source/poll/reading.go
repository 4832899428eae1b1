package poll

import (
	"context"
	"fmt"
	"hash/maphash"
	"slices"
	"strings"
	"time"

	"github.com/cache-stoker/stoker/internal/source"
	"github.com/cache-stoker/stoker/internal/source/budget"
	"github.com/cache-stoker/stoker/internal/source/catalog"
	"github.com/cache-stoker/stoker/internal/source/sqldb"
)

// reading implements rows, for one poll. It hands nothing on while it holds a ticket, since the follower may make it wait.
type reading struct {
	log    *Log
	table  *table
	cursor *cursor
	ctx    context.Context
	emit   func(source.Change) error

	ids     []string
	unknown string
}

var digestSeed = maphash.MakeSeed()

func (r *reading) query(text string, args []any, each func([]sqldb.Cell) error) error {
	if err := r.log.queries.Wait(r.ctx); err != nil {
		return err
	}
	return r.log.server.Budget().Do(r.ctx, budget.Refresh, func(t *budget.Ticket) error {
		return r.log.server.Table(r.table.ks).ReadCells(r.ctx, t, text, args, each)
	})
}

func (r *reading) highest(without int) (mark string, err error) {
	t := r.table
	query := fmt.Sprintf("SELECT %s FROM %s WHERE %s ORDER BY 1 DESC LIMIT 1 OFFSET %d", t.dialect.Quote(t.mark.Name), t.from, r.cursor.condition, without)
	err = r.query(query, nil, func(row []sqldb.Cell) error {
		mark = row[0].Text
		return nil
	})
	return mark, err
}

func (r *reading) between(above, upTo string, isNew func(digest uint64, mark string) bool) error {
	t, rows := r.table, 0
	bound := func(mark string) any {
		if mark == "" {
			return nil
		}
		return t.mark.ID.Arg(mark)
	}
	query, args := t.statement(r.cursor.condition, bound(above), bound(upTo))
	parts := make([]sqldb.IDPart, len(t.columns))
	return r.query(query, args, func(row []sqldb.Cell) error {
		if rows++; rows > maxRows {
			return errTooMany
		}
		mark, cells := row[0].Text, row[1:]
		for i, c := range t.columns {
			parts[i] = sqldb.IDPart{Text: c.ID.Canonical(cells[i].Text), Binary: c.Binary()}
		}
		id := catalog.IDIn(t.ks, t.finder != nil, parts)
		hasKey := !slices.ContainsFunc(cells, func(c sqldb.Cell) bool { return c.Null })
		if isNew(maphash.Comparable(digestSeed, [2]string{mark, id}), mark) && hasKey {
			r.ids = append(r.ids, id)
		}
		return nil
	})
}

func (r *reading) isCoarse(mark string) bool {
	if !r.table.mark.IsTime {
		return len(mark) <= len("4102444800")
	}
	_, fraction, _ := strings.Cut(mark, ".")
	return strings.Trim(fraction, "0") == ""
}

func (r *reading) isOld(mark string) bool {
	return r.table.mark.IsTime && mark < time.Now().AddDate(0, 0, -2).Format(time.DateOnly)
}

func (r *reading) lost(why string) { r.unknown = why }

// flush hands on what was found.
func (r *reading) flush() error {
	c := source.Change{Keyspace: r.table.ks, Table: r.table.label, Via: r.table.finder}
	if r.unknown != "" {
		c.Unknown = r.unknown
		return r.emit(c)
	}
	for c.IDs = range slices.Chunk(slices.Compact(r.ids), source.MaxBatch) {
		if err := r.emit(c); err != nil {
			return err
		}
	}
	return nil
}
