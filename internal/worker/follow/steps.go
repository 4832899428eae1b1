package follow

import (
	"context"
	"slices"
	"time"

	"github.com/cache-stoker/stoker/internal/delay"
	"github.com/cache-stoker/stoker/internal/loop"
	"github.com/cache-stoker/stoker/internal/source"
)

// step is one station on a changed key's way. Every key is checked three times:
//
//	arrived → committed → (throttled) → (locked) → (counted or unsure) → after1s → after5s → (written)
//
// It passes the steps in brackets only if it needs them. If its write is refused it begins again at committed, and if
// a check fails, at retry.
type step int

const (
	arrived   step = iota // the commit may not be visible yet; only for what is urgent, and harmless early
	committed             // wait until it is visible, and then check the key for the first time
	retry                 // the same, after a failure
	throttled             // the first check of a key that changes all the time
	locked                // check again once the key's lock has gone
	counted               // check again, now that an app that counts has had time to
	unsure                // check again soon, since the server could not say when the commit became visible
	after1s               // check again, in case a slow reader has set the old row
	after5s               // and for the last time
	written               // check a key that has been written since, for ten minutes after its change; see late.go
	steps
)

// rule is what happens at a step.
type rule struct {
	wait delay.Wait
	work func(context.Context, *batch)
	// paced has the step wait for its turn at the source before each batch.
	paced bool
	// lags says that its keys have yet to be given their rows, and so count toward the lag.
	lags bool
}

func (t *track) rules() [steps]rule {
	const ms = time.Millisecond
	var gather delay.Wait
	if t.deletesEarly() { // the keys were deleted on arrival, so there is time to gather more
		gather.Grid = 20 * ms
	}
	return [steps]rule{
		arrived:   {work: t.actEarly, lags: true},
		committed: {wait: gather, work: t.awaitCommit, lags: true, paced: true},
		retry:     {wait: delay.Wait{Least: ms, Grid: 500 * ms}, work: t.awaitCommit, lags: true, paced: true},
		throttled: {wait: delay.Wait{Least: ms, Grid: 50 * ms}, work: t.firstCheck, lags: true},
		locked:    {wait: delay.Wait{Least: ms, Grid: 50 * ms}, work: t.awaitLocks},
		counted:   {wait: delay.Wait{Least: 500 * ms, Grid: 50 * ms}, work: t.checkNumbers, lags: true},
		unsure:    {wait: delay.Wait{Least: 25 * ms, Grid: 50 * ms}, work: t.recheckAndGoTo(after1s)},
		after1s:   {wait: delay.Wait{Least: time.Second, Grid: 100 * ms}, work: t.recheckAndGoTo(after5s)},
		after5s:   {wait: delay.Wait{Least: 4 * time.Second, Grid: 100 * ms}, work: t.recheckAndGoTo(steps)},
		// An app that writes its cache just before it commits has that long to commit.
		written: {wait: delay.Wait{Least: 30 * ms, Grid: 25 * ms}, work: t.checkWritten},
	}
}

// station is a step's queue, and the batch that is being worked on there. The work hands its keys on before it ends,
// so every change that is not settled is at some station.
type station struct {
	rule
	queue   delay.Queue[*batch]
	working *source.Position // where that batch's changes begin; guarded by the track's mutex
}

// send queues a batch for a step, unless it is empty or has passed the last.
func (t *track) send(to step, b *batch) {
	if to == steps {
		return
	}
	if to != arrived { // where nothing waits for long
		b.pack()
	}
	if b.measure(); b.size == 0 && b.unknown == "" {
		return
	}
	t.session.pending.Add(int64(b.bytes))
	t.stations[to].queue.Put(t.stations[to].wait, b)
}

// serve works at one station until ctx ends. Each has a goroutine, so that rechecks delay no first check.
func (t *track) serve(ctx context.Context, s *station) error {
	for s.queue.Await(ctx) == nil {
		if s.paced && t.session.awaitRound(ctx, s) != nil {
			break
		}
		b := t.gather(s)
		bytes := b.bytes
		s.work(ctx, b)
		if ctx.Err() != nil { // the work may be unfinished, so the position must not pass it
			break
		}
		t.mu.Lock()
		s.working = nil
		t.mu.Unlock()
		t.session.pending.Add(-int64(bytes))
	}
	return nil
}

// awaitRound waits for a station's turn at the source. Keys that still hold old values go sooner if the budget is idle.
func (f *Follower) awaitRound(ctx context.Context, s *station) error {
	turn := f.rounds.Reserve()
	for turn.Delay() > 0 {
		wait := turn.Delay()
		if s.isUrgent() {
			idle := f.opts.Budget.IdleIn()
			if idle == 0 {
				turn.Cancel()
				break
			}
			wait = min(wait, idle)
		}
		if err := loop.Sleep(ctx, wait); err != nil {
			return err
		}
	}
	return ctx.Err()
}

func (s *station) isUrgent() bool {
	for b := range s.queue.All() {
		if !b.since.IsZero() {
			return true
		}
	}
	return false
}

// gather merges the batches that are due at a station. Those of families all merge, since each batch may cost a scan.
func (t *track) gather(s *station) *batch {
	var due []*batch
	var size int
	t.mu.Lock()
	s.queue.Take(time.Now(), func(b *batch) bool {
		if due != nil && (size >= batchKeys && !t.isFamily || !due[0].lockedUntil.Equal(b.lockedUntil)) {
			return false
		}
		if due == nil || b.from.Compare(*s.working) < 0 {
			s.working = new(b.from)
		}
		due, size = append(due, b), size+b.size
		return true
	})
	t.mu.Unlock()

	all := due[0]
	all.checks = slices.Grow(all.checks, size-len(all.checks))
	all.unpack()
	for _, b := range due[1:] {
		all.merge(b)
	}
	if len(due) > 1 || s == &t.stations[arrived] { // a batch that has passed a station is distinct
		all.checks = distinct(all.checks)
	}
	return all
}

// unsettled returns where the earliest change begins that is at any step, and the earliest that counts toward the lag.
// Both are no later than read. The caller holds the track's mutex.
func (t *track) unsettled(read source.Position) (earliest, lagging source.Position) {
	earliest, lagging = read, read
	for i := range t.stations[:written] { // whose keys a new session could not find again anyway
		s := &t.stations[i]
		note := func(from source.Position) {
			if from.Compare(earliest) < 0 {
				earliest = from
			}
			if s.lags && from.Compare(lagging) < 0 {
				lagging = from
			}
		}
		if s.working != nil {
			note(*s.working)
		}
		for b := range s.queue.All() {
			note(b.from)
		}
	}
	return earliest, lagging
}
