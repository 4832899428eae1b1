//go:build faults

package faults

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/cache-stoker/stoker/internal/bloom/filter"
	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/coord/jobs"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/redisconn"
)

// canaries are products on every shard of a cluster, with locks on every other.
var canaries = []int{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20}

// resumes gives the daemons work of every kind at once, and records how long they take to do it.
func (w *world) resumes() {
	w.t.Helper()
	probes := []func() error{w.refreshes(canaries), w.followsNewRows(), w.fillsHotKeys(), w.jobsAreDone}
	if !w.unsampled {
		probes = append(probes, w.findsHotKeys())
	}
	if w.restore {
		probes = append(probes, w.restores())
	}
	began, took, errs := time.Now(), make([]time.Duration, len(probes)), make([]error, len(probes))
	var wg sync.WaitGroup
	for i, probe := range probes {
		wg.Go(func() {
			errs[i] = poll(probe)
			took[i] = time.Since(began)
		})
	}
	wg.Wait()
	if err := errors.Join(errs...); err != nil {
		w.t.Fatalf("work has not resumed: %v", err)
	}
	recoveries.add(w.t, took[0], slices.Max(took))
}

// entry reads a key with no GET, which would count as use.
func (w *world) entry(ks *keyspace.Keyspace, key string) (codec.Entry, error) {
	raw, err := w.store.Client.GetRange(w.ctx, key, 0, 999).Result()
	if raw == "" {
		return codec.Entry{}, err
	}
	return ks.Format.Parse(raw), nil
}

// plant stores an old row that is overdue.
func (w *world) plant(id int) error {
	return w.store.Client.Set(w.ctx, productKey(id), w.product.Format.Wrap(row(id, 0), w.now().Add(-time.Second)), 0).Err()
}

// refreshes probes for overdue entries getting their rows, and a new life by Redis's clock.
func (w *world) refreshes(ids []int) func() error {
	planted, left := map[int]time.Time{}, slices.Clone(ids)
	return func() (failure error) {
		left = slices.DeleteFunc(left, func(id int) bool {
			e, err := w.entry(w.product, productKey(id))
			written, since := e.Expiry.Add(-time.Hour), planted[id]
			switch {
			case err != nil, !since.IsZero() && e.Value == row(id, 0):
			case !since.IsZero() && e.Value == row(id, 1) && written.Sub(since) > -5*time.Second && written.Sub(w.now()) < 5*time.Second:
				return true
			default:
				since = w.now()
				if err = w.plant(id); err == nil {
					planted[id] = since
				}
			}
			failure = cmp.Or(failure, err, fmt.Errorf("%s is not refreshed: %q", productKey(id), e.Raw))
			return false
		})
		return failure
	}
}

// followsNewRows probes for a filter that refuses a key with no row, and passes a row that nobody announced.
func (w *world) followsNewRows() func() error {
	var inserted string
	reader := filter.NewReader(w.store.Client, w.product.Label)
	return func() error {
		if inserted == "" {
			key, err := w.app.insertUnannounced()
			if err != nil {
				return err
			}
			inserted = key
		}
		answers, err := reader.Test(w.ctx, inserted, "product:-1", "product:-2")
		return cmp.Or(err, expect(answers[0] == filter.Maybe && slices.ContainsFunc(answers, filter.Answer.Lacks), "of a new row and two that do not exist, the filter says %v", answers))
	}
}

// comesBack probes for a deleted key being given an envelope again.
func (w *world) comesBack(ks *keyspace.Keyspace, key string, again time.Duration) func() error {
	var deleted time.Time
	return func() error {
		e, err := w.entry(ks, key)
		if err != nil || !deleted.IsZero() && e.Form == codec.Envelope {
			return err
		}
		if time.Since(deleted) > again {
			tx := w.store.Client.TxPipeline()
			tx.Set(w.ctx, key, "{}", time.Minute)
			tx.Del(w.ctx, key)
			if _, err := tx.Exec(w.ctx); err != nil {
				return err
			}
			deleted = time.Now()
		}
		return fmt.Errorf("%s is %s since it was deleted", key, e.Form)
	}
}

// fillsHotKeys probes for a hot key that is missing being filled and promoted.
func (w *world) fillsHotKeys() func() error {
	back := w.comesBack(w.stock, "stock:2", patience)
	return func() error { return cmp.Or(w.pin(w.stock, "stock:2"), back()) }
}

// restores probes for a cold key on each shard being filled once it is deleted. A delete that nobody
// was listening for is lost, so it is repeated.
func (w *world) restores() func() error {
	left := map[redisconn.Shard]func() error{}
	for id := 50; id < 70; id++ {
		left[w.store.ShardOf(productKey(id))] = w.comesBack(w.product, productKey(id), 2*time.Second)
	}
	return func() (failure error) {
		for sh, back := range left {
			if err := back(); err != nil {
				failure = err
			} else {
				delete(left, sh)
			}
		}
		return failure
	}
}

// findsHotKeys probes for a key on each shard becoming hot when it is read.
func (w *world) findsHotKeys() func() error {
	keys := map[redisconn.Shard]string{}
	for len(keys) < len(w.store.Shards()) {
		w.sampled++
		key := w.stock.Key(strconv.Itoa(w.sampled))
		keys[w.store.ShardOf(key)] = key
	}
	return func() (failure error) {
		for sh, key := range keys {
			if err := w.store.Client.ZScore(w.ctx, w.stock.Label.Hot(), key).Err(); err != nil {
				failure = fmt.Errorf("%s is not hot: %w", key, err)
			} else {
				delete(keys, sh)
			}
		}
		pipe := w.store.Client.Pipeline()
		for _, key := range keys {
			for range 40 {
				pipe.Get(w.ctx, key)
			}
		}
		_, _ = pipe.Exec(w.ctx)
		return failure
	}
}

func (w *world) jobsAreDone() error {
	for _, kind := range []jobs.Kind{jobs.Prewarm, jobs.Bloom} {
		j := w.job(kind)
		r, err := j.Load(w.ctx)
		if err = cmp.Or(err, expect(j.Due(r) == "" && r.Unfinished == nil, "%s is unfinished, or due: %s", kind, j.Due(r))); err != nil {
			return err
		}
	}
	return nil
}
