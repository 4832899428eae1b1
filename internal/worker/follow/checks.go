package follow

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/cache-stoker/stoker/internal/entries/outcome"
	"github.com/cache-stoker/stoker/internal/source"
)

const (
	// patience is how long the checks of some keys may fail before a resync takes their place.
	patience = 30 * time.Second
	// longestLockWait bounds the wait for a lock with a long TTL.
	longestLockWait = time.Minute
)

// actEarly does what is harmless before a commit is visible, and urgent: it deletes keys, gives them the values that the
// log holds, or lets new rows through the filter. Each key is checked again afterwards, so a failure here costs only time.
func (t *track) actEarly(ctx context.Context, b *batch) {
	var done bool
	switch {
	case t.deletesEarly():
		done = len(b.checks) > 0 && t.deleteEarly(ctx, b)
	case !b.last.Provisional:
		done = t.applyUpdates(ctx, b)
	}
	if done {
		t.reached(b, len(b.checks))
	}
	if b.inserted {
		_ = t.addToFilter(ctx, b.checks)
	}
	t.send(committed, b)
}

// deletesEarly reports whether keys are deleted before their commit is visible. A key that is then requested
// from its app is not, since the app would cache the old row.
func (t *track) deletesEarly() bool { return t.ks.Follow.Delete && !t.ks.AppWrites() }

// awaitCommit holds a batch back until queries see its changes. Otherwise:
//  1. the server logs a transaction, and sends it to us;
//  2. we load the old row, and take it for the new one;
//  3. the server commits, and no other event follows.
func (t *track) awaitCommit(ctx context.Context, b *batch) {
	sure, err := t.session.opts.Changes.Await(ctx, b.last)
	b.unsure = b.unsure || err == nil && !sure
	if err == nil {
		err = t.findKeys(ctx, b)
	}
	if err == nil && b.unknown != "" {
		err = t.resync(ctx, b.unknown)
	}
	if err == nil {
		b.unknown = ""
		err = t.addToFilter(ctx, b.checks)
	}
	if err != nil {
		t.fail(ctx, b, err)
		return
	}
	if sure {
		t.applyUpdates(ctx, b)
	}
	t.firstCheck(ctx, b)
}

// findKeys runs the queries that lead from changed rows to keys.
func (t *track) findKeys(ctx context.Context, b *batch) error {
	for finder, values := range b.toFind {
		ids, err := finder.Find(ctx, slices.Compact(slices.Sorted(slices.Values(values))))
		if errors.Is(err, source.ErrLost) {
			b.unknown = reasonOf(err)
		} else if err != nil {
			return err
		}
		b.checks = distinct(append(b.checks, t.checksOf(finder.table, ids, nil)...))
		delete(b.toFind, finder)
	}
	return nil
}

func (t *track) addToFilter(ctx context.Context, checks []outcome.Check) error {
	if t.ks.Bloom == nil || len(checks) == 0 {
		return nil
	}
	return t.session.opts.AddToFilter(ctx, t.ks, t.idsOf(checks))
}

// firstCheck gives keys their rows, or deletes them, whoever holds their locks. A key that was locked is
// checked again once it no longer is. Otherwise:
//  1. an app takes the lock and loads the old row;
//  2. the row changes, and we find the key absent or give it the new row;
//  3. the app, however much later, sets the old one.
//
// The locks are read first, since whoever takes one after that loads the new row.
func (t *track) firstCheck(ctx context.Context, b *batch) {
	b.checked = time.Now()
	tooSoon, checks := t.reloads.throttle(b.checks, b.checked)
	t.send(throttled, b.part(forget(tooSoon)))
	applied := knownKeys(checks)
	locks, err := t.session.opts.Cache.Locks(ctx, t.ks, keysOf(checks))
	if err != nil {
		t.fail(ctx, b.part(checks), err)
		return
	}
	t.remember(checks) // before the check, so that no write after it goes unheard
	settled, loaded := t.check(ctx, b.part(checks), outcome.First, fillAbsent)
	t.reloads.note(slices.Compact(slices.Sorted(slices.Values(append(loaded, applied...)))), b.checked)
	t.reached(b, len(settled))

	b.failing = time.Time{}
	var longest time.Duration
	held, free := split(settled, func(c outcome.Check) bool {
		ttl, isLocked := locks[c.Key]
		longest = max(longest, ttl)
		return isLocked
	})
	until := time.Now().Add(min(longest, longestLockWait) + time.Second).Truncate(time.Second) // so that batches merge
	t.send(locked, &batch{origin: b.origin, checks: held, lockedUntil: until})
	t.recheckLater(b.part(free))
}

// awaitLocks checks the keys whose locks have been released, or have outlived the TTL that they had.
func (t *track) awaitLocks(ctx context.Context, b *batch) {
	var held []outcome.Check
	free := b.checks
	if time.Now().Before(b.lockedUntil) {
		locks, err := t.session.opts.Cache.Locks(ctx, t.ks, keysOf(b.checks))
		held, free = split(b.checks, func(c outcome.Check) bool {
			_, isLocked := locks[c.Key]
			return isLocked || err != nil
		})
	}
	t.send(locked, &batch{origin: b.origin, checks: held, lockedUntil: b.lockedUntil})
	settled, _ := t.check(ctx, b.part(free), outcome.First, leaveAbsent)
	t.recheckLater(b.part(settled))
}

// recheckLater queues the rechecks. They are for the apps that take no lock:
//  1. an app misses, and loads the old row;
//  2. the row changes, and we find the key absent;
//  3. the app sets the old row.
func (t *track) recheckLater(b *batch) {
	numbers, others := split(b.checks, func(c outcome.Check) bool { return c.Transitions() != nil })
	t.send(counted, b.part(numbers))
	if b.unsure {
		t.send(unsure, b.part(others))
	} else {
		t.send(after1s, b.part(others))
	}
}

// checkNumbers replaces the numbers that are copies of their old rows. If the first check did that, a sale would count twice:
//  1. an app commits stock = 99, and is about to DECR the 100 in Redis;
//  2. we take that 100 for a copy of the old row, and write 99;
//  3. the app's DECR makes it 98.
func (t *track) checkNumbers(ctx context.Context, b *batch) {
	settled, _ := t.check(ctx, b, outcome.Numbers, b.unsure)
	for i := range settled { // from now on the old row's number proves nothing, since the app may count back to it
		settled[i].SetTransitions(nil)
	}
	t.send(after1s, b.part(settled))
}

// recheckAndGoTo returns the work of one recheck, which hands its keys on to another step.
func (t *track) recheckAndGoTo(next step) func(context.Context, *batch) {
	return func(ctx context.Context, b *batch) {
		b.checks = t.reloads.withoutNewer(b.checks, b.checked)
		turn := outcome.Recheck
		if next == after1s { // the first check may have loaded the old row
			turn = outcome.First
		}
		if b.unsure {
			if err := t.addToFilter(ctx, b.checks); err != nil {
				t.fail(ctx, b, err)
				return
			}
		}
		settled, _ := t.check(ctx, b, turn, b.unsure)
		t.send(next, b.part(settled))
	}
}

// check has the refresher check a batch. It returns the keys that are settled for now, and those whose rows were loaded.
// A key whose write was refused, or whose check failed, is queued to begin again.
func (t *track) check(ctx context.Context, b *batch, turn outcome.Turn, fill bool) (settled []outcome.Check, loaded []string) {
	if len(b.checks) == 0 {
		return nil, nil
	}
	for i := range b.checks {
		c := &b.checks[i]
		c.Turn, c.Rechecked = turn, c.Rechecked || turn == outcome.Recheck
	}
	err := t.submit(ctx, b.checks, fill)
	for i, c := range b.checks {
		if c.Loaded {
			loaded = append(loaded, c.Key)
		}
		if b.unsure || !c.Settled() {
			b.checks[i].Known = 0
		}
	}
	if turn != outcome.Recheck || loaded != nil { // or else nothing new is known
		t.noteChecked(b.checks)
	}
	unsettled, settled := split(b.checks, func(c outcome.Check) bool { return !c.Settled() })
	// A write may be refused because of a promotion, which loads no row.
	refused, failed := split(unsettled, func(c outcome.Check) bool { return c.Kind == outcome.Changed })
	t.send(committed, b.part(refused))
	if len(failed) > 0 {
		t.fail(ctx, b.part(failed), cmp.Or(err, errNotWritten))
	} else if loaded != nil || !b.failing.IsZero() {
		t.trouble.Note(nil)
	}
	return settled, loaded
}

var errNotWritten = errors.New("some changed keys could not be written")

// fail has a batch tried again. A keyspace whose checks go on failing must not keep the log from being read
// for the others, so in the end a resync takes the batch's place.
func (t *track) fail(ctx context.Context, b *batch, err error) {
	if ctx.Err() != nil {
		return
	}
	if t.isFamily && t.session.opts.Families.Starting(err) && !t.session.full() { // which is no fault, however long it takes
		t.send(retry, b)
		return
	}
	t.trouble.Note(err)
	if b.failing.IsZero() {
		b.failing = time.Now()
	}
	if time.Since(b.failing) > patience || t.session.full() {
		if t.resync(ctx, "changes could not be applied: "+err.Error()) == nil {
			t.trouble.Note(nil) // the resync has the failure now
			return
		}
	}
	b.checks, b.updates = forget(b.checks), nil
	t.send(retry, b)
}
