// Package health tells two kinds of trouble apart. A server that fails stops the work, but the daemon goes
// on trying, and restarting it would only lose what it remembers. A task that neither succeeds nor fails
// is stuck, and a restart is the cure.
package health

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// Threshold is how long trouble lasts before it is reported. It is several times the longest timeout of
// any step, and longer than a failover.
const Threshold = 30 * time.Second

// Kind is a kind of Server.
type Kind string

// The kinds.
const (
	Redis    Kind = "redis"
	MySQL    Kind = "mysql"
	Postgres Kind = "postgres"
	Loader   Kind = "loader"
)

// Server is something that the work depends on.
type Server struct {
	Kind Kind
	Name string // of a source block, or of a loader's keyspace; "" for the other blocks
}

func (s Server) String() string {
	if s.Name == "" {
		return string(s.Kind)
	}
	return string(s.Kind) + " (" + s.Name + ")"
}

// Tracker is one process's record of progress. It is safe for concurrent use.
type Tracker struct {
	threshold time.Duration

	mu      sync.Mutex
	tasks   map[*task]struct{}
	outages map[attempt]outage
}

type task struct {
	name  string
	moved atomic.Pointer[time.Time]
}

type attempt struct {
	server Server
	part   string
}

type outage struct{ first, last time.Time }

// New returns a Tracker with nothing wrong.
func New(threshold time.Duration) *Tracker {
	return &Tracker{threshold: threshold, tasks: map[*task]struct{}{}, outages: map[attempt]outage{}}
}

type taskKey struct{}

// Watch returns work that counts as stuck while a call of it goes too long without Progress.
func (tr *Tracker) Watch(name string, work func(context.Context) error) func(context.Context) error {
	return func(ctx context.Context) error {
		t := &task{name: name}
		ctx = context.WithValue(ctx, taskKey{}, t)
		Progress(ctx)
		tr.mu.Lock()
		tr.tasks[t] = struct{}{}
		tr.mu.Unlock()
		defer func() {
			tr.mu.Lock()
			defer tr.mu.Unlock()
			delete(tr.tasks, t)
		}()
		return work(ctx)
	}
}

// Progress says that the task which ctx belongs to, if any, has taken a step. A step that failed is one.
func Progress(ctx context.Context) {
	if t, ok := ctx.Value(taskKey{}).(*task); ok {
		t.moved.Store(new(time.Now()))
	}
}

// Tried takes the outcome of an attempt on part of a server: one primary, or one keyspace's query.
func (tr *Tracker) Tried(server Server, part string, err error) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	a, now := attempt{server, part}, time.Now()
	if err == nil {
		delete(tr.outages, a)
		return
	}
	o := tr.outages[a]
	if tr.lapsed(o) {
		o.first = now
	}
	tr.outages[a] = outage{o.first, now}
}

// lapsed reports whether nothing has been tried for so long that the failures prove nothing.
func (tr *Tracker) lapsed(o outage) bool { return time.Since(o.last) > tr.threshold }

// Status is the trouble that has lasted for longer than the threshold.
type Status struct {
	Stuck   []string // the names of tasks
	Failing []Server
}

// Fatal describes the trouble that calls for a restart, one line each. Both systemd's watchdog and /livez go by it.
func (h Status) Fatal() (lines []string) {
	for _, name := range h.Stuck {
		lines = append(lines, "stuck: "+name)
	}
	return lines
}

// Problems describes all the trouble, one line each.
func (h Status) Problems() []string {
	lines := h.Fatal()
	for _, server := range h.Failing {
		lines = append(lines, "failing: "+server.String())
	}
	return lines
}

// Status looks at the record. It waits for no server and no task.
func (tr *Tracker) Status() (h Status) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	for t := range tr.tasks {
		if time.Since(*t.moved.Load()) > tr.threshold {
			h.Stuck = append(h.Stuck, t.name)
		}
	}
	maps.DeleteFunc(tr.outages, func(_ attempt, o outage) bool { return tr.lapsed(o) })
	for a, o := range tr.outages {
		if o.last.Sub(o.first) > tr.threshold {
			h.Failing = append(h.Failing, a.server)
		}
	}
	slices.Sort(h.Stuck)
	slices.SortFunc(h.Failing, func(a, b Server) int { return cmp.Compare(a.String(), b.String()) })
	return Status{slices.Compact(h.Stuck), slices.Compact(h.Failing)}
}
