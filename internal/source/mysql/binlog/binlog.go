// Package binlog reads the binlog of MariaDB or MySQL, and says which keys each event may concern. No value of a
// row gets into an error. Only ids leave this package, with the numbers that a change replaced where the app may keep counters,
// and with the keys' values where a query is plain columns.
package binlog

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/source"
	"github.com/cache-stoker/stoker/internal/source/budget"
	"github.com/cache-stoker/stoker/internal/source/catalog"
	"github.com/cache-stoker/stoker/internal/source/mysql"
	"github.com/cache-stoker/stoker/internal/source/sqldb"
)

// Log is one server's binlog, as some keyspaces follow it. Its queries come from the server's budget, and
// only the stream has a connection of its own. Call Inspect first.
type Log struct {
	server     *mysql.Server
	opts       sqldb.Options
	keyspaces  keyspace.Set
	stallLimit time.Duration // how long the server waits for the stream to be read
	inputs     knownInputs
	trust      trust
	coverage   catalog.Known

	mu      sync.Mutex
	state   mysql.LogState
	visible source.Position // every transaction that begins before it is visible

	logged sync.Map    // the databases of which a stream has shown a row, in lower case
	looked atomic.Bool // lookForRows has searched the current file for such rows
}

// New returns the log of a server that was opened with these options. It does not connect.
func New(server *mysql.Server, opts sqldb.Options, followed keyspace.Set) *Log {
	return &Log{server: server, opts: opts, keyspaces: followed, stallLimit: silenceLimit}
}

// known returns what the server last said of its log.
func (l *Log) known() mysql.LogState {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.state
}

func (l *Log) ask(ctx context.Context, work func(*budget.Ticket) error) error {
	return l.server.Budget().Do(ctx, budget.Refresh, work)
}

// Inspect asks the server about its log and the keyspaces' tables. It fails, with the cure, if the log
// cannot be followed.
func (l *Log) Inspect(ctx context.Context) (source.LogState, error) {
	state, err := l.settings(ctx)
	if err != nil {
		return source.LogState{}, err
	}
	s := source.LogState{Name: "the binlog", Break: "MySQL is another server than the one that was followed", End: state.End}
	for _, fault := range state.Faults {
		s.Faults = append(s.Faults, fault.Problem)
	}
	l.lookForRows(ctx)
	began := time.Now()
	s.Coverage, err = l.coverage.Inspect(ctx, l.server.Server, l.keyspaces, func(t *budget.Ticket, ks *keyspace.Keyspace, c *catalog.Coverage) (err error) {
		in := inputsOf(ks, *c)
		if in.plain != nil && !l.logsWholeValues(ctx, t, c.Uses[0]) {
			in.plain = nil
		}
		l.inputs.learn(ks, in, began)
		c.Tables, err = l.server.WithMerged(ctx, t, c.Tables)
		return err
	})
	return s, err
}

func (l *Log) settings(ctx context.Context) (state mysql.LogState, err error) {
	err = l.ask(ctx, func(t *budget.Ticket) (err error) {
		state, err = l.server.LogState(ctx, t, l.keyspaces)
		return err
	})
	if err != nil {
		return state, err
	}
	if i := slices.IndexFunc(state.Faults, func(f mysql.LogFault) bool { return f.Fatal }); i >= 0 {
		return state, state.Faults[i]
	}
	l.noteServer(state.End)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.state, l.visible = state, source.Position{} // it may be another log than before
	return state, nil
}

// noteServer takes an answer of the server's. If it is another server than before, the name has moved, and the
// connections to the old one must load no more rows.
func (l *Log) noteServer(end source.Position) {
	if last := l.known().End; last.Server != "" && !last.SameLog(end) {
		l.server.Reconnect()
		l.forgetRows()
	}
}

// Delay returns how long ago the changes at the log's end were first committed, if the server is a replica. It fails
// if changes do not reach the log, or may not.
func (l *Log) Delay(ctx context.Context) (delay time.Duration, err error) {
	if err := l.doubt(); err != nil {
		return 0, err
	}
	if !l.known().Replica() {
		return 0, nil
	}
	err = l.server.Budget().Do(ctx, budget.Hot, func(t *budget.Ticket) (err error) {
		delay, err = l.server.ReplicaDelay(ctx, t, l.known())
		return err
	})
	return delay, err
}

// End returns where the log ends now, on the server that queries go to.
func (l *Log) End(ctx context.Context) (end source.Position, err error) {
	var readOnly bool
	// Not behind a backlog of refreshes, or the follower would seem to be behind too.
	err = l.server.Budget().Do(ctx, budget.Hot, func(t *budget.Ticket) (err error) {
		end, readOnly, err = l.server.LogEnd(ctx, t, l.known())
		return err
	})
	if err != nil {
		return end, err
	}
	l.noteServer(end)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.state.ReadOnly = readOnly
	return end, nil
}
