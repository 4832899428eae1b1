package follow

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/cache-stoker/stoker/internal/entries"
	"github.com/cache-stoker/stoker/internal/entries/intent"
	"github.com/cache-stoker/stoker/internal/entries/outcome"
	"github.com/cache-stoker/stoker/internal/source"
)

const (
	// patience is how long the looks at some keys may fail before a resync takes their place.
	patience = 30 * time.Second
	// longestLockWait bounds the wait for a lock with a long TTL.
	longestLockWait = time.Minute
)

// actEarly does what is harmless before a commit is visible, and urgent: it deletes keys, or lets new rows
// through the filter. Both are done again afterwards, so a failure here costs only time.
func (t *track) actEarly(ctx context.Context, b *batch) {
	if t.deletesEarly() {
		_ = t.session.opts.Reconcile(ctx, t.ks, checksOf(b.items), intent.Committed, leaveAbsent)
	}
	_ = t.addToFilter(ctx, b.items)
	t.committed.pushItems(b.origin, b.items)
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
		err = t.addToFilter(ctx, b.items)
	}
	if err != nil {
		t.fail(ctx, b, err)
		return
	}
	t.firstLook(ctx, b)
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
		b.items = distinct(append(b.items, t.itemsOf(ids, nil)...))
		delete(b.toFind, finder)
	}
	return nil
}

func (t *track) addToFilter(ctx context.Context, items []item) error {
	if t.ks.Bloom == nil || len(items) == 0 {
		return nil
	}
	ids := make([]string, len(items))
	for i, it := range items {
		ids[i], _ = t.ks.ID(it.key)
	}
	return t.session.opts.AddToFilter(ctx, t.ks, ids)
}

// firstLook gives keys their rows, or deletes them, whoever holds their locks. A key that was locked is
// looked at again once it no longer is. Otherwise:
//  1. an app takes the lock and loads the old row;
//  2. the row changes, and we find the key absent or give it the new row;
//  3. the app, however much later, sets the old one.
//
// The locks are read first, since whoever takes one after that loads the new row.
func (t *track) firstLook(ctx context.Context, b *batch) {
	b.looked = time.Now()
	items, deferred := t.reloads.admit(b.items, b.looked)
	t.deferred.pushItems(b.origin, deferred)
	locks, err := t.locks(ctx, items)
	if err != nil {
		t.fail(ctx, &batch{origin: b.origin, items: items}, err)
		return
	}
	settled, loaded := t.look(ctx, b.origin, items, fillAbsent)
	t.reloads.note(loaded, b.looked)

	b.failing = time.Time{}
	waiting := &batch{origin: b.origin}
	var longest time.Duration
	settled = slices.DeleteFunc(settled, func(it item) bool {
		ttl, locked := locks[it.key]
		if locked {
			waiting.items, longest = append(waiting.items, it), max(longest, ttl)
		}
		return locked
	})
	waiting.lockedUntil = time.Now().Add(min(longest, longestLockWait) + time.Second).Truncate(time.Second)
	t.locked.push(waiting)
	t.lookAgain(b.origin, settled)
}

// locks returns the TTL of each key's lock, if it has one that will expire. Nobody can hold a lock that is on
// a shard that is down.
func (t *track) locks(ctx context.Context, items []item) (map[string]time.Duration, error) {
	store, template := t.session.opts.Store, t.ks.Locks()
	keys, names := make([]string, 0, len(items)), make([]string, 0, len(items))
	for _, it := range items {
		id, _ := t.ks.Keys.ID(it.key)
		if name := template.Key(id); !store.Down(name) {
			keys, names = append(keys, it.key), append(names, name)
		}
	}
	held := map[string]time.Duration{}
	err := entries.New(store.Client, store.Now).TTLs(ctx, names, func(i int, ttl time.Duration) {
		if ttl >= 0 {
			held[keys[i]] = ttl
		}
	})
	return held, err
}

// awaitLocks looks at the keys whose locks have been released, or have outlived the TTL that they had.
func (t *track) awaitLocks(ctx context.Context, b *batch) {
	free := b.items
	if time.Now().Before(b.lockedUntil) {
		locks, err := t.locks(ctx, b.items)
		waiting := &batch{origin: b.origin, lockedUntil: b.lockedUntil}
		free = slices.DeleteFunc(free, func(it item) bool {
			_, locked := locks[it.key]
			if locked || err != nil {
				waiting.items = append(waiting.items, it)
			}
			return locked || err != nil
		})
		t.locked.push(waiting)
	}
	settled, _ := t.look(ctx, b.origin, free, leaveAbsent)
	t.lookAgain(b.origin, settled)
}

// lookAgain queues the later looks. They are for the apps that take no lock:
//  1. an app misses, and loads the old row;
//  2. the row changes, and we find the key absent;
//  3. the app sets the old row.
func (t *track) lookAgain(from origin, items []item) {
	if from.unsure {
		t.soon.pushItems(from, items)
	} else {
		t.second.pushItems(from, items)
	}
}

// laterLook returns the work of one later look, which hands its keys on to another or, with nil, is the last.
func (t *track) laterLook(next *step) func(context.Context, *batch) {
	return func(ctx context.Context, b *batch) {
		items := t.reloads.withoutNewer(b.items, b.looked)
		if b.unsure {
			if err := t.addToFilter(ctx, items); err != nil {
				t.fail(ctx, &batch{origin: b.origin, items: items}, err)
				return
			}
		}
		settled, _ := t.look(ctx, b.origin, items, b.unsure)
		if next != nil {
			next.pushItems(b.origin, settled)
		}
	}
}

// look returns the keys that it has settled for now, and those whose rows it loaded. The others begin again.
func (t *track) look(ctx context.Context, from origin, items []item, fill bool) (settled []item, loaded []string) {
	if len(items) == 0 {
		return nil, nil
	}
	checks := checksOf(items)
	err := t.session.opts.Reconcile(ctx, t.ks, checks, intent.Committed, fill)
	var refused, failed []item
	settled = make([]item, 0, len(checks))
	for _, c := range checks {
		if c.Loaded {
			loaded = append(loaded, c.Key)
		}
		it := item{key: c.Key, transitions: c.Transitions}
		switch {
		case c.Settled() && from.unsure:
			settled = append(settled, it)
		case c.Settled():
			it.known = c.Known
			settled = append(settled, it)
		case c.Kind == outcome.Changed: // perhaps by a promotion, which loads no row
			refused = append(refused, it)
		default:
			failed = append(failed, it)
		}
	}
	t.committed.pushItems(from, refused)
	if failed != nil {
		t.fail(ctx, &batch{origin: from, items: failed}, cmp.Or(err, errNotWritten))
	} else if loaded != nil || !from.failing.IsZero() {
		t.trouble.Note(nil)
	}
	return settled, loaded
}

var errNotWritten = errors.New("some changed keys could not be written")

func checksOf(items []item) []outcome.Check {
	checks := make([]outcome.Check, len(items))
	for i, it := range items {
		checks[i] = outcome.Check{Key: it.key, Known: it.known, Transitions: it.transitions}
	}
	return checks
}

// fail has a batch tried again. A keyspace whose looks go on failing must not keep the log from being read
// for the others, so in the end a resync takes the batch's place.
func (t *track) fail(ctx context.Context, b *batch, err error) {
	if ctx.Err() != nil {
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
	for i := range b.items {
		b.items[i].known = 0
	}
	t.failed.push(&batch{origin: b.origin, items: b.items, toFind: b.toFind, unknown: b.unknown})
}
