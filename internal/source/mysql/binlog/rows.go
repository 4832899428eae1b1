package binlog

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-mysql-org/go-mysql/replication"

	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/source"
	"github.com/cache-stoker/stoker/internal/source/budget"
	"github.com/cache-stoker/stoker/internal/source/mysql"
	"github.com/cache-stoker/stoker/internal/source/sqldb"
)

type tableName struct{ schema, name string }

func (n tableName) String() string { return n.schema + "." + n.name }

// table is how one table's rows lead to keys.
type table struct {
	rules []*rule // none if it is not followed
	// id is the server's number for the table when its columns were read. It changes with the table's
	// definition, even if the change is not logged.
	id      uint64
	current bool
	// With a time in MariaDB's old format, the library misreads the columns after it, at times with no error.
	hasOldTime bool
}

// rule is one table block of one keyspace, for one table.
type rule struct {
	log     *Log
	ks      *keyspace.Keyspace
	block   keyspace.FollowedTable
	columns []*column     // for each of the block's; nil where the table has none of that name
	all     []column      // of the table
	finder  source.Finder // of its ids query, if it has one
	watch   watch         // only the stream uses it
}

// decodeHeader leaves an event's rows to be decoded when they are wanted, which those of most tables never are.
func (r *reader) decodeHeader(e *replication.RowsEvent, data []byte) error {
	at, err := e.DecodeHeader(data)
	r.undecoded[e] = func() error { return e.DecodeData(at, data) }
	return err
}

func (r *reader) rows(ctx context.Context, e *replication.RowsEvent, size int, cut bool) error {
	decode := r.undecoded[e]
	delete(r.undecoded, e)
	if r.skips() {
		return nil
	}
	name := tableName{string(e.Table.Schema), string(e.Table.Table)}
	rules, err := r.rulesOf(ctx, name, e.TableID)
	if err != nil || len(rules) == 0 {
		return err
	}
	r.held.bytes += size
	readable := !cut && !r.tables[name].hasOldTime && !slices.ContainsFunc(e.Table.ColumnType, isCompressed)
	decoded := readable && decode() == nil // the error quotes the rows
	for _, rule := range rules {
		e := e
		if decoded {
			if e = rule.thatMatter(name, e); len(e.Rows) == 0 {
				continue
			}
			if err := rule.learnCharacters(ctx, e); err != nil {
				return err
			}
		}
		c := source.Change{Keyspace: rule.ks, Table: name.String(), New: e.Type() == replication.EnumRowsEventTypeInsert}
		var err error
		switch {
		case rule.ks.Keys.Single():
			c.IDs = []string{""}
			for i := 0; decoded && i < len(e.Rows); i++ {
				rule.noteTransitions(&c, "", e, i)
			}
		case cut:
			err = fmt.Errorf("a row is over %d MB", maxEvent>>20)
		case !decoded:
			err = errors.New("its rows cannot be read; the event is damaged, or a column is COMPRESSED or in an old time format, which `stoker check` would name")
		default:
			c.IDs, err = rule.values(e, func(id string, row int) { rule.noteTransitions(&c, id, e, row) })
			if err == nil && r.held.bytes <= maxHeld {
				c.Updates = rule.updates(name, e)
			}
		}
		if err != nil {
			c.Unknown = fmt.Sprintf("a change to %s names no keys: %v", name, err)
		}
		if rule.block.IDs != nil {
			c.Via = rule.finder
		}
		if r.held.hold(c) {
			continue
		}
		if err := r.emit(ctx, c); err != nil {
			return err
		}
	}
	return nil
}

// isUpdate is also true of MySQL's partial updates of JSON, for which the library has no type.
func isUpdate(e *replication.RowsEvent) bool {
	return e.Type() != replication.EnumRowsEventTypeInsert && e.Type() != replication.EnumRowsEventTypeDelete
}

// isCompressed reports whether a type in an event is that of one of MariaDB's COMPRESSED columns. The library does not
// know them, and so misreads the widths of the columns after one. Where its value is NULL, that gives wrong ids and no error.
func isCompressed(columnType byte) bool {
	const blob, varchar = 140, 141
	return columnType == blob || columnType == varchar
}

// rulesOf goes by the columns that a table has now. If they were others when an event was logged, the
// statement that changed them is still to come, and has the keyspace resynced.
func (r *reader) rulesOf(ctx context.Context, name tableName, id uint64) ([]*rule, error) {
	t := r.tables[name]
	if t == nil {
		t = &table{}
		for ks, c := range r.coverage {
			for _, block := range c.Tables {
				if block.Matches(name.schema, name.name) {
					t.rules = append(t.rules, &rule{log: r.log, ks: ks, block: block})
				}
			}
		}
		r.tables[name] = t
	}
	if len(t.rules) == 0 || t.current && t.id == id {
		return t.rules, nil
	}
	var columns []column
	err := r.log.ask(ctx, func(ticket *budget.Ticket) (err error) {
		columns, err = columnsOf(ctx, r.log.server, ticket, name)
		return err
	})
	if err != nil {
		return nil, err
	}
	for i, c := range columns {
		if !isUTF8(c.Charset) && r.charsets[c.Charset] == nil {
			r.charsets[c.Charset] = characters{}
		}
		columns[i].characters = r.charsets[c.Charset]
	}
	for i, old := range t.rules {
		fresh := *old // changes that are waiting still use the old one
		fresh.columns, fresh.all, fresh.watch = nil, columns, watch{}
		for _, name := range old.block.Columns {
			fresh.columns = append(fresh.columns, columnNamed(columns, name))
		}
		if old.block.IDs != nil && fresh.columns[0] != nil {
			fresh.finder = r.log.server.Finder(old.ks, old.block, mysql.IDKindOf(fresh.columns[0].Type))
		}
		t.rules[i] = &fresh
	}
	t.id, t.current = id, true
	t.hasOldTime = slices.ContainsFunc(columns, func(c column) bool { return c.OldTime })
	return t.rules, nil
}

// values returns the id in both images of each row or, for an ids query, the value of its column. It tells
// each which image has which id.
func (rule *rule) values(e *replication.RowsEvent, each func(id string, image int)) ([]string, error) {
	for i, c := range rule.columns {
		if c == nil || c.Position > int(e.ColumnCount) {
			return nil, fmt.Errorf("the user sees no column %s in it; correct the table block, or GRANT SELECT", rule.block.Columns[i])
		}
	}
	values := make([]string, 0, len(e.Rows))
	cells, parts := make([]any, len(rule.columns)), make([]sqldb.IDPart, len(rule.columns))
	for i, row := range e.Rows {
		for n, c := range rule.columns {
			switch {
			case !slices.Contains(e.SkippedColumns[i], c.Position-1):
				cells[n] = row[c.Position-1]
			case isUpdate(e) && i%2 == 1: // the image after an update leaves out what has not changed, so the cell before it stays
			default:
				return nil, fmt.Errorf("the binlog leaves out %s; set binlog_row_image = FULL", c.Name)
			}
		}
		if slices.Contains(cells, nil) {
			continue
		}
		for n, c := range rule.columns {
			text, ok := c.text(cells[n])
			if !ok {
				return nil, fmt.Errorf("%s (%s) cannot be read as an id; name an integer, date, binary or text column", c.Name, strings.TrimSpace(c.Type+" "+c.Charset))
			}
			parts[n] = sqldb.IDPart{Text: text, Binary: mysql.IsBinary(c.Type)}
		}
		value := parts[0].Text
		if rule.block.IDs == nil {
			value = sqldb.IDOf(rule.ks, parts)
			each(value, i)
		}
		if len(values) == 0 || values[len(values)-1] != value {
			values = append(values, value)
		}
	}
	return values, nil
}
