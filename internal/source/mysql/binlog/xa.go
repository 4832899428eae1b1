package binlog

import (
	"context"
	"strings"
	"time"

	"github.com/cache-stoker/stoker/internal/source"
)

// maxPrepared bounds the ids that are kept for XA transactions. A transaction counts as one more.
const maxPrepared = 100_000

// preparedXA keeps the changes of XA transactions, whose rows are logged when they are prepared and show
// when they are committed. It forgets a transaction that it has no room for.
type preparedXA struct {
	reading *xaChanges // nil outside the first phase of one
	xid     string     // of that one
	byXID   map[string]*xaChanges
	size    int

	lookedBack bool
}

type xaChanges struct {
	changes []source.Change
	size    int
}

func (x *preparedXA) start() { x.reading, x.xid = &xaChanges{size: 1}, "" }
func (x *preparedXA) stop()  { x.reading = nil }

func (x *preparedXA) keep(c source.Change) {
	if x.reading == nil {
		return
	}
	x.reading.changes, x.reading.size = append(x.reading.changes, c), x.reading.size+1+len(c.IDs)
	if x.size+x.reading.size > maxPrepared {
		x.stop()
	}
}

func (x *preparedXA) prepare() {
	if x.reading == nil || x.size+x.reading.size > maxPrepared {
		return
	}
	if x.byXID == nil {
		x.byXID = map[string]*xaChanges{}
	}
	x.byXID[x.xid], x.size = x.reading, x.size+x.reading.size
	x.stop()
}

// take returns nil for a transaction that is not known.
func (x *preparedXA) take(xid string) *xaChanges {
	t := x.byXID[xid]
	if t != nil {
		delete(x.byXID, xid)
		x.size -= t.size
	}
	return t
}

// xaStatement takes what follows "XA " in a statement that the server has written itself.
func (r *reader) xaStatement(ctx context.Context, text string) error {
	switch verb, xid, _ := strings.Cut(text, " "); verb {
	case "START":
		r.xa.start()
	case "END":
		r.xa.xid = xid
	case "ROLLBACK":
		r.xa.take(xid)
	case "COMMIT":
		r.commit.Unsure = true // it is logged apart from the storage engine's commit
		if r.xa.byXID[xid] == nil && !r.xa.lookedBack {
			r.lookBack(ctx)
		}
		t := r.xa.take(xid)
		if t == nil {
			return r.lose(ctx, "an XA transaction was committed whose rows are not known")
		}
		for _, c := range t.changes {
			if err := r.emit(ctx, c); err != nil {
				return err
			}
		}
	}
	return nil
}

// firstEvent is where a file's events begin.
const firstEvent = 4

// lookBackLimit bounds the time for which lookBack holds up the stream.
const lookBackLimit = 15 * time.Second

// lookBack finds the transactions that were prepared before the stream began, by reading the current file from its start.
// Otherwise a restart would resync every keyspace on a server where any app uses XA. If it fails, they stay unknown.
func (r *reader) lookBack(ctx context.Context) {
	r.xa.lookedBack = true
	ctx, cancel := context.WithTimeout(ctx, lookBackLimit)
	defer cancel()
	start := r.at
	start.Offset = firstEvent
	var reached bool
	past := newReader(r.log, start, r.coverage, onPassed(func(p source.Position) {
		if p.Compare(r.at) >= 0 {
			reached = true
			cancel()
		}
	}))
	past.onlyXA, past.xa.lookedBack = true, true
	_ = r.log.stream(ctx, past)
	if !reached {
		return
	}
	for xid, t := range past.xa.byXID {
		if r.xa.byXID[xid] == nil {
			r.xa.reading, r.xa.xid = t, xid
			r.xa.prepare()
		}
	}
	r.xa.stop()
}

// skips reports whether lookBack's reader is outside an XA transaction, and so has no use for the current event.
func (r *reader) skips() bool { return r.onlyXA && r.xa.reading == nil }
