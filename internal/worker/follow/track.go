package follow

import (
	"context"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/loop"
	"github.com/cache-stoker/stoker/internal/source"
)

// laterLooks are the waits from one look at a key to the next, which come about 1 s and 5 s after the first.
var laterLooks = [...]time.Duration{time.Second, 4 * time.Second}

// track is one keyspace's part of a session. It has its own queues, so that it holds up no other.
type track struct {
	session *session
	ks      *keyspace.Keyspace
	log     hclog.Logger
	trouble loop.Trouble
	began   time.Time
	reloads reloads

	// The steps, in the order in which a key may pass them.
	arrived, committed, failed, deferred, locked, soon, second, last *step

	mu       sync.Mutex
	record   Record
	resynced time.Time // when a resync was last logged
}

func newTrack(s *session, ks *keyspace.Keyspace, r Record) *track {
	t := &track{session: s, ks: ks, log: s.opts.Log.With("keyspace", ks.Label), began: time.Now(), record: r}
	t.trouble.Log = t.log
	const grid = 50 * time.Millisecond
	t.arrived = &step{work: t.actEarly, late: true}
	t.committed = &step{work: t.awaitCommit, late: true, paced: true}
	t.failed = &step{work: t.awaitCommit, late: true, paced: true, grid: 10 * grid}
	t.deferred = &step{work: t.firstLook, late: true, grid: grid}
	t.locked = &step{work: t.awaitLocks, grid: grid}
	t.last = &step{work: t.laterLook(nil), grid: 2 * grid, delay: laterLooks[1]}
	t.second = &step{work: t.laterLook(t.last), grid: 2 * grid, delay: laterLooks[0]}
	t.soon = &step{work: t.laterLook(t.second), grid: grid, delay: grid / 2}
	if t.deletesEarly() { // the keys were deleted on arrival, so there is time to gather more
		t.committed.grid = 20 * time.Millisecond
	}
	for _, st := range t.steps() {
		st.track, st.wake = t, make(chan struct{}, 1)
	}
	return t
}

func (t *track) steps() []*step {
	return []*step{t.arrived, t.committed, t.failed, t.deferred, t.locked, t.soon, t.second, t.last}
}

func (t *track) update(change func(*Record)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	change(&t.record)
}

func (t *track) snapshot() (r Record) {
	t.update(func(now *Record) { r = *now })
	return r
}

// take queues a change.
func (t *track) take(c source.Change) {
	var settled bool // the stream began earlier, for another keyspace's sake
	t.update(func(r *Record) {
		settled = c.Commit.From.Compare(r.Position) < 0
		if !settled {
			r.Events++
		}
	})
	if settled {
		return
	}
	b := &batch{origin: origin{from: c.Commit.From, last: c.Commit, unsure: c.Commit.Unsure}, unknown: c.Unknown}
	if c.Via != nil {
		b.toFind = map[source.Finder][]string{c.Via: c.IDs}
		t.committed.push(b)
		return
	}
	b.items = t.itemsOf(c.IDs, c.Transitions)
	if c.Unknown == "" && (t.deletesEarly() || c.New && t.ks.Bloom != nil) {
		t.arrived.push(b)
	} else {
		t.committed.push(b)
	}
}

// itemsOf leaves out the ids that no key of the keyspace can have.
func (t *track) itemsOf(ids []string, transitions map[string][]source.Transition) []item {
	items := make([]item, 0, len(ids))
	for _, id := range ids {
		key := t.ks.Key(id)
		if _, ok := t.ks.ID(key); ok {
			items = append(items, item{key: key, transitions: transitions[id]})
		}
	}
	t.update(func(r *Record) { r.Keys += int64(len(items)) })
	return items
}

// advance moves the record up to the changes that are not settled, or else to what has been read. It returns
// how many of the log's ends the first looks have passed.
func (t *track) advance(read source.Position, ends []logEnd) (passed int) {
	t.reloads.prune(time.Now())
	t.mu.Lock()
	defer t.mu.Unlock()
	settled, looked := read, read
	for _, st := range t.steps() {
		for _, b := range st.queue {
			if b.from.Compare(settled) < 0 {
				settled = b.from
			}
			if st.late && b.from.Compare(looked) < 0 {
				looked = b.from
			}
		}
	}
	if settled.Compare(t.record.Position) >= 0 {
		t.record.Position = settled
	}
	for ; passed < len(ends) && ends[passed].Compare(looked) <= 0; passed++ {
		if ends[passed].at.After(t.record.Current) {
			t.record.Current = ends[passed].at
		}
	}
	return passed
}

// resync gives up on knowing which keys have changed. Once it has succeeded, those changes count as settled.
func (t *track) resync(ctx context.Context, reason string) error {
	opts := &t.session.opts
	if t.ks.Bloom != nil {
		if err := opts.Unseal(ctx, t.ks, reason); err != nil {
			return err
		}
	}
	if err := opts.Resync(ctx, t.ks, reason); err != nil {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.record.Resyncs++
	if time.Since(t.resynced) > ResyncDelay { // the others share its run
		t.resynced = time.Now()
		verb := "will"
		if opts.DryRun {
			verb = "would"
		}
		t.log.Warn("any key may have changed, so the keyspace "+verb+" be resynced", "reason", reason)
	}
	return nil
}
