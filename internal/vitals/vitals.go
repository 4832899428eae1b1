// Package vitals tells two kinds of trouble apart. A server that fails stops the work, but the daemon goes
// on trying, and restarting it would only lose what it remembers. A task that neither succeeds nor fails
// is stuck, and a restart is the cure.
package vitals

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// Patience is how long trouble lasts before it is reported. It is several times the longest timeout of
// any step, and longer than a failover.
const Patience = 30 * time.Second

// Server is something that the work depends on.
type Server string

// The servers.
const (
	Redis Server = "redis"
	MySQL Server = "mysql"
)

// Vitals is one process's record of progress. It is safe for concurrent use.
type Vitals struct {
	patience time.Duration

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

// New returns Vitals with nothing wrong.
func New(patience time.Duration) *Vitals {
	return &Vitals{patience: patience, tasks: map[*task]struct{}{}, outages: map[attempt]outage{}}
}

type taskKey struct{}

// Watch returns work that counts as stuck while a call of it goes too long without Moved.
func (v *Vitals) Watch(name string, work func(context.Context) error) func(context.Context) error {
	return func(ctx context.Context) error {
		t := &task{name: name}
		ctx = context.WithValue(ctx, taskKey{}, t)
		Moved(ctx)
		v.mu.Lock()
		v.tasks[t] = struct{}{}
		v.mu.Unlock()
		defer func() {
			v.mu.Lock()
			defer v.mu.Unlock()
			delete(v.tasks, t)
		}()
		return work(ctx)
	}
}

// Moved says that the task which ctx belongs to, if any, has taken a step. A step that failed is one.
func Moved(ctx context.Context) {
	if t, ok := ctx.Value(taskKey{}).(*task); ok {
		t.moved.Store(new(time.Now()))
	}
}

// Tried takes the outcome of an attempt on part of a server: one primary, or one keyspace's query.
func (v *Vitals) Tried(server Server, part string, err error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	a, now := attempt{server, part}, time.Now()
	if err == nil {
		delete(v.outages, a)
		return
	}
	o := v.outages[a]
	if v.lapsed(o) {
		o.first = now
	}
	v.outages[a] = outage{o.first, now}
}

// lapsed reports whether nothing has been tried for so long that the failures prove nothing.
func (v *Vitals) lapsed(o outage) bool { return time.Since(o.last) > v.patience }

// Health is the trouble that has lasted for longer than the patience.
type Health struct {
	Stuck   []string // the names of tasks
	Failing []Server
}

// OK reports whether the work is getting done.
func (h Health) OK() bool { return len(h.Stuck)+len(h.Failing) == 0 }

// Problems describes the trouble, one line each.
func (h Health) Problems() (lines []string) {
	for _, name := range h.Stuck {
		lines = append(lines, "stuck: "+name)
	}
	for _, server := range h.Failing {
		lines = append(lines, "failing: "+string(server))
	}
	return lines
}

// Health looks at the record. It waits for no server and no task.
func (v *Vitals) Health() (h Health) {
	v.mu.Lock()
	defer v.mu.Unlock()
	for t := range v.tasks {
		if time.Since(*t.moved.Load()) > v.patience {
			h.Stuck = append(h.Stuck, t.name)
		}
	}
	maps.DeleteFunc(v.outages, func(_ attempt, o outage) bool { return v.lapsed(o) })
	for a, o := range v.outages {
		if o.last.Sub(o.first) > v.patience {
			h.Failing = append(h.Failing, a.server)
		}
	}
	slices.Sort(h.Stuck)
	slices.Sort(h.Failing)
	return Health{slices.Compact(h.Stuck), slices.Compact(h.Failing)}
}
