// Package poll finds changed rows by a column that each write sets, such as updated_at. It needs only SELECT, on any SQL
// database. It cannot see a row that is deleted, nor what a row held before: those are the audit's.
//
// It keeps its place in memory, so each run counts as a log of its own, and the follower resyncs when one begins.
package poll

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/loop"
	"github.com/cache-stoker/stoker/internal/source"
	"github.com/cache-stoker/stoker/internal/source/budget"
	"github.com/cache-stoker/stoker/internal/source/catalog"
)

// Price is what polling gives up, for those who are offered it.
const Price = "a change then takes up to a second, and a delete, or a write that leaves the column as it is, waits for the audit or the TTL"

// every is how often each table is asked.
const every = 400 * time.Millisecond

// maxServers is how many servers' identities are remembered.
const maxServers = 32

// Log implements source.Log. Its positions are milliseconds since it was made.
type Log struct {
	server    *catalog.Server
	keyspaces keyspace.Set
	coverage  catalog.Known
	made      time.Time
	queries   *rate.Limiter // a quarter of the budget

	mu      sync.Mutex
	run     string                          // names the current call of Read, or the next, as a position's Server
	tables  map[*keyspace.Keyspace][]*table // as Inspect last found them
	clock   string                          // the server's, to the minute, as End last read it
	servers []string                        // the identities of the last few that have answered End
	failure error                           // of the last round

	cursors map[string][]*cursor // by their tables' names; only Start and Read use them
}

// New returns the feed of some keyspaces that have changed_at. It does not connect.
func New(server *catalog.Server, polled keyspace.Set) *Log {
	l := &Log{server: server, keyspaces: polled, made: time.Now(), run: rand.Text(), tables: map[*keyspace.Keyspace][]*table{}, queries: rate.NewLimiter(rate.Inf, 0)}
	if limit := server.Budget().State().QueriesPerSecond; limit > 0 {
		l.queries = rate.NewLimiter(rate.Limit(limit/4), int(limit/4)+1)
	}
	return l
}

func (l *Log) now() source.Position {
	l.mu.Lock()
	defer l.mu.Unlock()
	return source.Position{Server: l.run, File: "poll", Offset: uint64(time.Since(l.made).Milliseconds())}
}

// Inspect implements source.Log. A table that cannot be polled is a gap, and is left alone.
func (l *Log) Inspect(ctx context.Context) (state source.LogState, err error) {
	state = source.LogState{Name: "changed_at", Break: "polling has begun, and sees no change from before it", End: l.now()}
	state.Coverage, err = l.coverage.Inspect(ctx, l.server, l.keyspaces, func(t *budget.Ticket, ks *keyspace.Keyspace, c *catalog.Coverage) error {
		tables, err := l.tablesOf(ctx, t, ks, c)
		l.mu.Lock()
		defer l.mu.Unlock()
		if err == nil {
			l.tables[ks] = tables
		}
		return err
	})
	return state, err
}

// Try implements source.Log.
func (l *Log) Try(ctx context.Context) error {
	_, err := l.Inspect(ctx)
	return err
}

// End implements source.Log. When the server's clock is put back, as after summer time, later rows may have earlier times.
// That makes another log. So does another server, which may lack the last commits: their rows then go back to times that
// no poll asks for. Behind a balancer several answer in turn, so each counts only once.
func (l *Log) End(ctx context.Context) (source.Position, error) {
	end := l.now()
	var rows []struct{ Clock, Server string }
	query := "SELECT LOCALTIMESTAMP AS clock, " + l.server.Dialect().Spelling().Identity + " AS server"
	if err := l.server.Ask(ctx, budget.Hot, &rows, query); err != nil {
		return end, err
	}
	minute := rows[0].Clock[:len("2030-01-01 08:00")]
	l.mu.Lock()
	defer l.mu.Unlock()
	if minute < l.clock {
		end.Server = "an earlier time"
	}
	if !slices.Contains(l.servers, rows[0].Server) {
		if l.servers != nil {
			end.Server = "another server"
		}
		l.servers = append(l.servers[max(0, len(l.servers)-maxServers+1):], rows[0].Server)
	}
	l.clock = minute
	return end, nil
}

// Delay implements source.Log.
func (l *Log) Delay(context.Context) (time.Duration, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return 0, l.failure
}

// Await implements source.Log. A row that a query has found is visible.
func (*Log) Await(context.Context, source.Commit) (sure bool, err error) { return true, nil }

// Start implements source.Log. It notes where each table's column has got to.
func (l *Log) Start(ctx context.Context, end source.Position) (source.Position, error) {
	if l.cursors == nil {
		_ = l.round(ctx, nil) // Read tries again, and reports a failure
	}
	return end, nil
}

// Read implements source.Log. It goes on through failed queries, since an end would cost a resync, and Delay reports them.
func (l *Log) Read(ctx context.Context, _ source.Position, _ map[*keyspace.Keyspace]source.Coverage, h source.ChangeHandler) error {
	defer func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.run, l.cursors, l.failure = rand.Text(), nil, nil
	}()
	for from := l.now(); ; {
		began, reached := time.Now(), l.now()
		err := l.round(ctx, func(c source.Change) error {
			c.Commit.From = from
			return h.Change(ctx, c)
		})
		if err == nil {
			from = reached
			h.Passed(from)
		}
		l.mu.Lock()
		l.failure = err
		l.mu.Unlock()
		if err := loop.Sleep(ctx, max(every-time.Since(began), every/4)); err != nil {
			return err
		}
	}
}

// round polls every table, and returns the first failure.
func (l *Log) round(ctx context.Context, emit func(source.Change) error) (failure error) {
	l.mu.Lock()
	tables := slices.Concat(slices.Collect(maps.Values(l.tables))...)
	l.mu.Unlock()
	known, isFirst := l.cursors, l.cursors == nil
	l.cursors = map[string][]*cursor{}
	for _, t := range tables {
		cursors, isKnown := known[t.name]
		if !isKnown {
			cursors = t.newCursors()
		}
		l.cursors[t.name] = cursors
		for _, c := range cursors {
			r := reading{log: l, table: t, cursor: c, ctx: ctx, emit: emit}
			isLate := !c.started && !isFirst
			err := c.poll(&r, time.Now())
			if isLate && c.started {
				r.lost("the table " + t.label + " could not be polled until now")
			}
			if err := cmp.Or(err, r.flush()); err != nil && failure == nil {
				failure = fmt.Errorf("polling %s: %w", t.label, err)
			}
		}
	}
	return failure
}
