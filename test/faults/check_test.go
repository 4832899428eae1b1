//go:build faults

package faults

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/cache-stoker/stoker/internal/bloom/filter"
	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/hotset"
	"github.com/cache-stoker/stoker/internal/keyspace"
)

// check is what must hold after any fault. It is called at the moment that the fault ends.
func (w *world) check() {
	w.t.Helper()
	w.resumes()
	w.isSound()
}

// isSound holds the app still, and checks all that the fault could have left behind.
func (w *world) isSound() {
	w.t.Helper()
	w.app.quiet.Lock()
	defer w.app.quiet.Unlock()
	for _, invariant := range []func() error{w.entriesMatchRows, w.noRealKeyIsAbsent, w.nothingIsLeft, w.promotionsAreOnRecord, w.usageIsNormal} {
		await(w.t, invariant)
	}
	if w.follow {
		await(w.t, w.pagesMatchRows)
	}
	for key := range w.app.refused {
		if !w.app.excused[key] {
			w.t.Errorf("the filter called %s absent after its row was announced", key)
		}
	}
	for _, d := range w.daemons {
		if err := d.queries.kept(w.rate); err != nil {
			w.t.Error(err)
		}
		if d.Logged("-secret")+d.Logged(`"version"`)+d.Logged(`\"version\"`) > 0 {
			w.t.Error("a password or a cached value was logged")
		}
	}
}

// cached is a row, and what its key holds.
type cached struct {
	ID, Version int
	key         string
	entry       codec.Entry
}

func (w *world) readAll(ks *keyspace.Keyspace) (all []cached, err error) {
	if err := w.db.Select(&all, "SELECT id, version FROM "+string(ks.Label)); err != nil {
		return nil, err
	}
	pipe, values := w.app.rdb.Pipeline(), make([]*redis.StringCmd, len(all))
	for i := range all {
		all[i].key = ks.Key(strconv.Itoa(all[i].ID))
		values[i] = pipe.GetRange(w.ctx, all[i].key, 0, 999)
	}
	_, err = pipe.Exec(w.ctx)
	for i, value := range values {
		if value.Val() != "" {
			all[i].entry = ks.Format.Parse(value.Val())
		}
	}
	return all, err
}

// entriesMatchRows allows an excused entry to be old until it comes due, which it brings forward.
func (w *world) entriesMatchRows() error {
	var wrong []error
	for _, ks := range []*keyspace.Keyspace{w.product, w.stock} {
		all, err := w.readAll(ks)
		wrong = append(wrong, err)
		for _, c := range all {
			if c.entry.Form == codec.Missing || c.entry.Value == row(c.ID, c.Version) {
				continue
			}
			wrong = append(wrong, fmt.Errorf("%s holds %s, and its row is at version %d", c.key, c.entry.Raw, c.Version))
			if w.app.excused[c.key] && c.entry.Expiry.After(w.now()) {
				w.app.rdb.Set(w.ctx, c.key, ks.Format.Wrap(c.entry.Value, w.now()), redis.KeepTTL)
			}
		}
	}
	return errors.Join(wrong[:min(len(wrong), 10)]...)
}

func (w *world) noRealKeyIsAbsent() error {
	var keys []string
	if err := w.db.Select(&keys, "SELECT CONCAT('product:', id) FROM product"); err != nil {
		return err
	}
	answers, err := w.app.filter.Test(w.ctx, keys...)
	if i := slices.IndexFunc(answers, func(a filter.Answer) bool { return a != filter.Maybe }); i >= 0 {
		return cmp.Or(err, fmt.Errorf("%s has a row, and the filter says %s", keys[i], answers[i]))
	}
	return err
}

// nothingIsLeft waits for the locks of rows to go. A staging key takes a minute, and so only has to be
// on its way out.
func (w *world) nothingIsLeft() error {
	for _, sh := range w.store.Shards() {
		node := w.store.Node(sh.Addr)
		locks, err := node.Keys(w.ctx, "*:[0-9]*:updating").Result()
		if err = cmp.Or(err, expect(len(locks) == 0, "locks are left: %q", locks)); err != nil {
			return err
		}
		staged, err := node.Keys(w.ctx, "stoker:*:staging:*").Result()
		for _, key := range staged {
			ttl := node.PTTL(w.ctx, key).Val()
			err = cmp.Or(err, expect(ttl > 0 && ttl <= time.Minute, "%s is left, with a TTL of %s", key, ttl))
		}
		if err != nil {
			return err
		}
	}
	tokens, _, err := w.store.Client.SScan(w.ctx, w.product.Label.Added(), 0, "stoker:*", 1e6).Result()
	tokens = slices.DeleteFunc(tokens, func(member string) bool { return member == filter.Unsure })
	return cmp.Or(err, expect(len(tokens) == 0, "the tokens of builds are left: %q", tokens))
}

// promotionsAreOnRecord checks that no envelope is left among plain entries once its key has cooled.
func (w *world) promotionsAreOnRecord() error {
	record, err := hotset.Load(w.ctx, w.store.Client, w.stock.Label)
	all, readErr := w.readAll(w.stock)
	errs := []error{err, readErr}
	for _, c := range all {
		wrapped, owned := c.entry.Form == codec.Envelope, slices.Contains(record.Promoted, c.key)
		errs = append(errs,
			expect(!wrapped || owned || w.app.excused[c.key], "%s is wrapped, and nobody will unwrap it", c.key),
			expect(!owned || record.IsHot(c.key, w.now()), "%s is cold, and still promoted", c.key))
	}
	return errors.Join(errs...)
}

// isWarm checks that every product is cached, but for those that the app has changed.
func (w *world) isWarm() error {
	all, err := w.readAll(w.product)
	for _, c := range all {
		err = cmp.Or(err, expect(c.entry.Form == codec.Envelope || c.Version > 1 || c.ID > w.rows, "%s is %s", c.key, c.entry.Form))
	}
	return err
}
