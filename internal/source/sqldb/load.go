package sqldb

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cache-stoker/stoker/internal/problem"
	"github.com/cache-stoker/stoker/internal/source"
	"github.com/cache-stoker/stoker/internal/source/budget"
)

// Why an id is Foreign or Unfit before its row is read.
var (
	causeMiswritten  = problem.New("the id is not written as the id column's values are; correct the key, or id_column")
	causeOverlong    = problem.New("the id is an integer of over 64 bits, which is the limit for a number; use a text column as the id, such as a stored generated one that copies it")
	causeUnformatted = problem.New("the id is not written as id_format writes it, in lower case and with a UUID's dashes; correct the key, or id_format")
	causeFolded      = problem.New("the row's id differs from the key's in case, accents or trailing spaces; have the app build keys from the row's own id")
	causeCharset     = problem.New("the id column's character set cannot hold the id")
	causeUnclaimed   = problem.New("the key is too long, or is the name of a lock")
)

// Load returns one Row for each of the first ids, in their order, or an error and no rows. Once it has an
// answer, it starts no statement after its patience has ended or batchBytes are held. A query with no
// rows at all is ErrEmpty, except for a single key, which has no other way to be absent.
func (tb *Table) Load(ctx context.Context, t *budget.Ticket, ids []string) ([]source.Row, error) {
	if len(ids) == 0 {
		return nil, nil
	}
	l, err := tb.layout(ctx, t)
	if err != nil {
		return nil, err
	}
	ld := load{table: tb, ticket: t, layout: l}
	ld.screen(ids)
	if err := ld.run(ctx); err != nil {
		return nil, err
	}
	if ld.anyAbsent && !ld.anyRow && !tb.ks.Keys.Single() {
		if err := tb.checkNotEmpty(ctx, t, l); err != nil {
			return nil, err
		}
	}
	for i, id := range ids {
		if ld.rows[i].Outcome == 0 {
			ld.rows[i] = *ld.answer(id) // if it is a repeat
		}
		if ld.rows[i].Outcome == 0 {
			return ld.rows[:i], nil
		}
	}
	return ld.rows, nil
}

// screen answers for the ids that need no query, and lists the others once each.
func (ld *load) screen(ids []string) {
	ld.rows, ld.first, ld.ask = make([]source.Row, len(ids)), make(map[string]int, len(ids)), make([]string, 0, len(ids))
	for i, id := range ids {
		if _, seen := ld.first[id]; seen {
			continue
		}
		ld.first[id] = i
		if ld.layout.fits(id) {
			ld.ask = append(ld.ask, id)
		} else {
			ld.rows[i] = ld.layout.refuse(id)
		}
	}
}

// answer returns the place of an id's answer, which is zero until it has one.
func (ld *load) answer(id string) *source.Row { return &ld.rows[ld.first[id]] }

// refuse answers for an id that does not fit.
func (l *layout) refuse(id string) source.Row {
	if _, fault := l.key.cells(id); fault.Exists() {
		return source.Row{ID: id, Outcome: source.Unfit, Problem: fault}
	}
	if cause := l.key.miswritten(id); cause.Exists() {
		return source.Row{ID: id, Outcome: source.Foreign, Problem: cause}
	}
	return source.Row{ID: id, Outcome: source.Unfit, Problem: causeUnclaimed}
}

// load is one call of Load.
type load struct {
	table  *Table
	ticket *budget.Ticket
	layout *layout

	ask   []string
	parts [][]string     // of ask, still to be read, in order
	rows  []source.Row   // the answers, in the order of the ids
	first map[string]int // where each id first stands among them
	bytes int            // of the answers

	anyRow, anyAbsent bool
	works             bool // a statement has succeeded
	slow              bool // a statement has run out of time
}

func (ld *load) run(ctx context.Context) error {
	if len(ld.ask) == 0 {
		return nil
	}
	ld.parts = [][]string{ld.ask}
	start := time.Now()
	for len(ld.parts) > 0 {
		answered := ld.answer(ld.ask[0]).Outcome != 0
		if answered && (ld.bytes >= batchBytes || time.Since(start) > ld.patience()) {
			break
		}
		ids := ld.next()
		err := ld.read(ctx, ids)
		switch {
		case errors.Is(err, errTooLarge):
			half := len(ids) / 2
			ld.parts = append([][]string{ids[:half], ids[half:]}, ld.parts...)
		case err != nil:
			if err := ld.split(ctx, ids, err); err != nil {
				return err
			}
		}
	}
	return nil
}

// patience is how long a load goes on starting statements. After one has run out of time it allows for the
// brief ones that find the slow id, or each later load would wait for that id again.
func (ld *load) patience() time.Duration {
	limit := ld.table.ks.QueryLimit()
	if ld.slow {
		return limit * 3 / 2
	}
	return limit
}

// next takes the ids of one statement from the queue.
func (ld *load) next() []string {
	part := ld.parts[0]
	n := ld.table.history.together(part[:min(len(part), ld.table.BatchSize())])
	if n == len(part) {
		ld.parts = ld.parts[1:]
	} else {
		ld.parts[0] = part[n:]
	}
	return part[:n]
}

// read answers for all of a batch, or for none of it.
func (ld *load) read(ctx context.Context, ids []string) error {
	tb, l, c := ld.table, ld.layout, collectorOf(ids)
	var st statement
	if l.ks.Keys.Single() {
		st = l.single()
	} else {
		st = l.batch(ids)
	}
	if ld.slow && len(ids) > 1 { // only an id that stands alone is worth the whole wait again
		st = st.within(briefly(l.ks.QueryLimit()))
	}
	cost, err := tb.collectUpTo(ctx, ld.ticket, l, st, c, loadBytes-ld.bytes)
	switch {
	case tb.timedOut(err):
		tb.pace.ranOut(len(ids))
	case err == nil || errors.Is(err, errTooLarge):
		tb.pace.learn(cost)
	}
	if err != nil {
		return err
	}
	rows := c.result()
	var missing, witness []string
	for i, row := range rows {
		if c.groups[i].rows == 0 {
			missing = append(missing, row.ID)
		} else {
			witness = ids[i : i+1]
		}
	}
	var folded []string
	if l.key.folds() && c.rows > 0 && len(missing) > 0 {
		folded, err = ld.folded(ctx, missing)
		if err != nil {
			return err
		}
	}
	for _, row := range rows {
		*ld.answer(row.ID) = row
	}
	for _, id := range folded {
		*ld.answer(id) = source.Row{ID: id, Outcome: source.Foreign, Problem: causeFolded}
	}
	ld.bytes += c.bytes
	ld.works = true
	ld.anyRow = ld.anyRow || c.rows > 0
	ld.anyAbsent = ld.anyAbsent || len(missing) > 0
	tb.history.succeeded(ids)
	if witness != nil {
		tb.history.setWitness(slices.Clone(witness))
	}
	return nil
}

// folded finds the ids that have no row of their own but that the collation takes for another's.
// Only the server knows its collations, so each matching row says which of the ids it equals.
func (ld *load) folded(ctx context.Context, ids []string) (folded []string, err error) {
	l := ld.layout
	w, flags := condition{dialect: l.dialect}, make([]string, len(ids))
	for i, id := range ids {
		w.matches(&l.key, id)
		flags[i] = fmt.Sprintf(l.dialect.Spelling().Digit, w.String())
		w.Reset() // the text alone: the arguments add up
	}
	w.among(&l.key, ids)
	var runs []string
	for run := range slices.Chunk(flags, 100) { // a function may take no more arguments
		runs = append(runs, "CONCAT("+strings.Join(run, ", ")+")")
	}
	st := l.where("DISTINCT CONCAT("+strings.Join(runs, ", ")+")", &w)
	err = ld.table.readCells(ctx, ld.ticket, st, func(row []cell) error {
		for i, flag := range row[0].text {
			if flag == '1' {
				folded = append(folded, ids[i])
			}
		}
		return nil
	})
	return folded, err
}

// LoadSpelled returns the rows that the server takes some Foreign ids for, by their folded ids.
func (tb *Table) LoadSpelled(ctx context.Context, t *budget.Ticket, ids []string) (map[string]source.Row, error) {
	l, err := tb.layout(ctx, t)
	if err != nil {
		return nil, err
	}
	var folded []string
	for _, id := range ids {
		if id = tb.ks.Keys.Fold(id); l.fits(id) {
			folded = append(folded, id)
		}
	}
	if folded == nil {
		return nil, nil
	}
	c := newCollector(len(folded), admitAll)
	if _, err := tb.collect(ctx, t, l, l.batch(folded), c); tb.curedByLoad(err) { // so their own keys' loads name the cause
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	rows := map[string]source.Row{}
	for _, row := range c.result() {
		rows[tb.ks.Keys.Fold(row.ID)] = row
	}
	return rows, nil
}
