package sqldb

import (
	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/problem"
	"github.com/cache-stoker/stoker/internal/source"
)

// group is the rows of one id, so far.
type group struct {
	id    string
	rows  int
	value string          // every shape but "rows"
	null  bool            // the row gives no value
	array []byte          // shape "rows": each object behind a comma
	cause problem.Problem // why they are unfit, if they are
}

// collector groups a result's rows by the exact bytes of their ids. They may come in any order,
// since a collation that folds two ids together also mixes their rows.
type collector struct {
	layout *layout // set by Table.collect
	groups []group
	index  map[string]int
	rows   int // read, whether kept or not
	bytes  int // kept
	buf    []byte
	idBuf  []byte

	digests []uint64 // of each row that was kept, unless nil
	// earlier is the page that is being read again, for as long as the rows are the same as its.
	earlier *source.Page

	stopped bool // admit ended the read

	// admit is asked about each id that has no group yet. It may end the read with an error.
	admit func(id []byte) (bool, error)
}

// collectorOf returns a collector that keeps the rows of the given ids only.
func collectorOf(ids []string) *collector {
	c := newCollector(len(ids), func([]byte) (bool, error) { return false, nil })
	for _, id := range ids {
		c.open(id)
	}
	return c
}

func newCollector(size int, admit func(id []byte) (bool, error)) *collector {
	return &collector{groups: make([]group, 0, size), index: make(map[string]int, size), admit: admit}
}

func admitAll([]byte) (bool, error) { return true, nil }

func (c *collector) open(id string) int {
	c.index[id] = len(c.groups)
	c.groups = append(c.groups, group{id: id})
	return len(c.groups) - 1
}

// add is the collector's rowFunc.
func (c *collector) add(row []cell) error {
	if c.repeats(row) {
		return nil
	}
	l := c.layout
	c.rows++
	if len(l.key.parts) == 1 && l.key.anyNull(row) {
		return nil
	}
	id, fault := l.key.read(row, &c.idBuf)
	i, known := c.index[string(id)]
	if !known {
		if wanted, err := c.admit(id); !wanted {
			c.stopped = err != nil
			return err
		}
		i = c.open(string(id))
	}
	if c.digests != nil {
		c.digests = append(c.digests, digestOf(row))
	}
	g := &c.groups[i]
	g.rows++
	if fault.Exists() {
		g.cause = fault
	}
	if g.cause.Exists() {
		return nil
	}
	c.bytes -= g.size()
	g.cause = c.encode(g, row)
	if g.cause.Exists() {
		g.value, g.array = "", nil
	}
	c.bytes += g.size()
	return nil
}

var causeTooLarge = problem.New("the value is larger than 4 MiB; select less")

// encode adds a row to its group's value, or returns why the group is unfit.
func (c *collector) encode(g *group, row []cell) (cause problem.Problem) {
	l := c.layout
	if l.ks.Loader != nil {
		return problem.Problem{}
	}
	if g.rows > 1 && l.ks.Shape != keyspace.Rows {
		return problem.New(`the id has more than one row; give each id one row, or set shape = "rows"`)
	}
	if cause := l.prepare(row); cause.Exists() {
		return cause
	}
	switch l.ks.Shape {
	case keyspace.Rows:
		g.array = l.appendObject(append(g.array, ','), row)
	case keyspace.Value:
		g.value, g.null = l.plainValue(row), row[l.value].null
	default:
		if l.ks.Shape == keyspace.Hash {
			c.buf = l.appendHash(c.buf[:0], row)
			g.null = len(c.buf) == 0 // Redis has no empty hash
		} else {
			c.buf = l.appendObject(c.buf[:0], row)
		}
		g.value = string(c.buf)
	}
	if g.size() > codec.MaxValueBytes {
		return causeTooLarge
	}
	return problem.Problem{}
}

func (g *group) size() int {
	if g.array != nil {
		return len(g.array) + len("]")
	}
	return len(g.value)
}

// row judges a group once all its rows are in.
func (l *layout) row(g *group) source.Row {
	switch {
	case g.cause.Exists():
		return source.Row{ID: g.id, Outcome: source.Unfit, Problem: g.cause}
	case !l.fits(g.id):
		return source.Row{ID: g.id, Outcome: source.Unfit, Problem: l.refuse(g.id).Problem}
	case g.rows == 0 || g.null:
		return source.Row{ID: g.id, Outcome: source.Absent}
	case l.ks.Loader != nil:
		return source.Row{ID: g.id, Outcome: source.Found}
	case l.ks.Shape == keyspace.Rows:
		return source.Row{ID: g.id, Outcome: source.Found, Value: "[" + string(g.array[1:]) + "]"}
	case l.ks.Shape == keyspace.Value && l.ks.Format.Parse(g.value).Form != codec.Plain:
		return source.Row{ID: g.id, Outcome: source.Unfit, Problem: problem.New("the value would be read as a null marker or an envelope, or is not JSON; correct the row, or the json setting")}
	default:
		return source.Row{ID: g.id, Outcome: source.Found, Value: g.value}
	}
}

// fits reports whether an id's key leads back to it, and so could be refreshed once written.
func (l *layout) fits(id string) bool {
	_, claimed := l.ks.ID(l.ks.Key(id))
	return claimed && !l.key.miswritten(id).Exists()
}

// result returns one Row for each group.
func (c *collector) result() []source.Row {
	rows := make([]source.Row, len(c.groups))
	for i := range c.groups {
		rows[i] = c.layout.row(&c.groups[i])
	}
	return rows
}
