package baseline

import (
	"context"
	"encoding/json"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cache-stoker/stoker/bench/internal/shop"
)

const (
	lockSuffix = ":updating"
	lockTTL    = 10 * time.Second
)

// plainLoop is what teams write by hand: every five seconds, SCAN the prefix and refresh each expired
// entry in turn.
func (r *run) plainLoop(ctx context.Context) (Outcome, error) {
	const interval = 5 * time.Second
	g, ctx := errgroup.WithContext(ctx)
	keys := make(chan string)
	for range r.Workers {
		g.Go(func() error {
			for key := range keys {
				if err := r.refreshIfExpired(ctx, key); err != nil {
					return err
				}
			}
			return nil
		})
	}
	start := time.Now()
	g.Go(func() error {
		defer close(keys)
		for next := start; next.Sub(start) < r.Span; next = next.Add(interval) {
			time.Sleep(time.Until(next))
			scan := r.rdb.Scan(ctx, 0, shop.Prefix+"*", 1000).Iterator()
			for key := range scan.Vals(ctx) {
				select {
				case keys <- key:
				case <-ctx.Done():
				}
				if time.Since(start) >= r.Span {
					return nil
				}
			}
			if err := scan.Err(); err != nil {
				return err
			}
		}
		return nil
	})
	err := g.Wait()
	return Outcome{Took: time.Since(start)}, err
}

func (r *run) refreshIfExpired(ctx context.Context, key string) error {
	if strings.HasSuffix(key, lockSuffix) {
		return nil
	}
	e, err := r.envelope(ctx, key)
	if err != nil || e.ExpireTime > time.Now().Unix() {
		return err
	}
	return r.refresh(ctx, key, e.Value.ID)
}

func (r *run) envelope(ctx context.Context, key string) (e shop.Envelope, err error) {
	entry, err := r.rdb.Get(ctx, key).Bytes()
	if err == nil {
		err = json.Unmarshal(entry, &e)
	}
	return e, err
}

// refresh gives a key a new envelope, unless someone else is doing so.
func (r *run) refresh(ctx context.Context, key string, id int) error {
	if locked, err := r.rdb.SetNX(ctx, key+lockSuffix, 1, lockTTL).Result(); !locked {
		return err
	}
	p, err := shop.Load(ctx, r.db, r.Query, id)
	if err != nil {
		return err
	}
	entry, err := json.Marshal(shop.Envelope{ExpireTime: time.Now().Add(shop.Life(r.TTL)).Unix(), Value: p})
	if err != nil {
		return err
	}
	if err := r.rdb.Set(ctx, key, entry, 0).Err(); err != nil {
		return err
	}
	return r.rdb.Del(ctx, key+lockSuffix).Err()
}
