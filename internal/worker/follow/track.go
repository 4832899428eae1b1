package follow

import (
	"context"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/cache-stoker/stoker/internal/entries/outcome"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/loop"
	"github.com/cache-stoker/stoker/internal/source"
)

// track is one keyspace's part of a session. It has its own queues, so that it holds up no other.
type track struct {
	session *session
	ks      *keyspace.Keyspace
	log     hclog.Logger
	trouble loop.Trouble
	reloads reloads
	history history
	// isFamily says that each of its checks stands for the members of a family.
	isFamily bool

	stations [steps]station

	mu       sync.Mutex
	record   Record
	timed    histogram // the keys that the record has yet to count
	resynced time.Time // when a resync was last logged
}

func newTrack(s *session, ks *keyspace.Keyspace, r Record) *track {
	t := &track{session: s, ks: ks, log: s.opts.Log.With("keyspace", ks.Label), record: r}
	t.trouble.Log = t.log
	for i, rule := range t.rules() {
		t.stations[i].rule = rule
	}
	return t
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
	var behind bool
	if b.since, behind = t.session.knownSince(b.from); behind { // by any length of time, as when a session begins
		c.Updates = nil
	}
	if c.Via != nil { // it names no key yet, so there is nothing to do early
		b.toFind = map[lookup][]string{{c.Via, c.Table}: c.IDs}
		t.send(committed, b)
		return
	}
	b.checks = t.checksOf(c.Table, c.IDs, c.Transitions)
	b.inserted, b.updates = c.New, t.updatesOf(c)
	t.send(arrived, b)
}

// checksOf records the keys that a change to a table names. It leaves out the ids that no key of the keyspace can have.
func (t *track) checksOf(table string, ids []string, transitions map[string][]source.Transition) []outcome.Check {
	checks := make([]outcome.Check, 0, len(ids))
	for _, id := range ids {
		if key, ok := t.ks.Changed(id); ok {
			c := outcome.Check{Key: key}
			c.SetTransitions(transitions[id])
			checks = append(checks, c)
		}
	}
	t.history.note(table, checks)
	t.update(func(r *Record) { r.Keys += int64(len(checks)) })
	return checks
}

// advance moves the record up to the changes that are not settled, or else to what has been read. It returns
// how many of the log's ends the first checks have passed.
func (t *track) advance(read source.Position, ends []logEnd) (passed int) {
	t.reloads.prune(time.Now())
	t.mu.Lock()
	defer t.mu.Unlock()
	settled, checked := t.unsettled(read)
	if settled.Compare(t.record.Position) >= 0 {
		t.record.Position = settled
	}
	for ; passed < len(ends) && ends[passed].Compare(checked) <= 0; passed++ {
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
	t.history.noteGap()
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
