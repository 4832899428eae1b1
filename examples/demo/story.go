package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/tidwall/gjson"

	"github.com/cache-stoker/stoker/internal/bloom/filter"
	"github.com/cache-stoker/stoker/internal/keyspace"
)

// patience bounds each wait. The longest is for a stock entry's 30 s to pass.
const patience = 45 * time.Second

const catalogue keyspace.Label = "product"

func productKey(id int) string { return "product:" + strconv.Itoa(id) }

// story acts on the shop, waits for the daemon's answer in Redis, and prints a line for each.
type story struct {
	out    io.Writer
	shop   *shop
	site   *site
	daemon *process
	env    []string // for commands

	oldStock  string
	stockSeen func() (after string, err error) // waits for the new stock to be in Redis
}

func (s *story) tell(ctx context.Context) error {
	// The stock changes early, so that the other scenes play while its entry ages.
	for _, scene := range []func(context.Context) error{
		s.opening, s.prewarm, s.sellOut, s.filter, s.bogusIDs, s.newProduct, s.stampede,
		s.promotion, s.localCache, s.invalidation, s.plainSQL, s.newPrice, s.newStock,
	} {
		if err := scene(ctx); err != nil {
			return cmp.Or(context.Cause(ctx), err)
		}
	}
	return nil
}

func (s *story) say(topic, format string, args ...any) {
	fmt.Fprintf(s.out, "  %-12s%s\n", topic, fmt.Sprintf(format, args...))
}

// await polls until an event has happened. A key that is missing is not a failure yet.
func await(ctx context.Context, event string, happened func() (bool, error)) error {
	return awaitEvery(ctx, 10*time.Millisecond, event, happened)
}

func awaitEvery(ctx context.Context, pause time.Duration, event string, happened func() (bool, error)) error {
	for deadline := time.Now().Add(patience); time.Now().Before(deadline) && ctx.Err() == nil; time.Sleep(pause) {
		if ok, err := happened(); err != nil && !errors.Is(err, redis.Nil) {
			return fmt.Errorf("waiting for %s: %w", event, err)
		} else if ok {
			return nil
		}
	}
	return fmt.Errorf("waited %s in vain for %s", patience, event)
}

// awaitMember waits until the JSON at a key has a member, with the wanted text unless that is empty.
func (s *story) awaitMember(ctx context.Context, key, path, want string) (got string, err error) {
	err = await(ctx, fmt.Sprintf("%s to have %s %s", key, path, want), func() (bool, error) {
		// Not GET, which would count as traffic.
		raw, err := s.shop.redis.GetRange(ctx, key, 0, -1).Result()
		got = gjson.Get(raw, path).Raw
		return got != "" && (want == "" || got == want), err
	})
	return got, err
}

func (s *story) opening(ctx context.Context) error {
	return await(ctx, "the shop to listen", func() (bool, error) {
		_, err := s.site.get(ctx, "/stats")
		return err == nil, nil
	})
}

func (s *story) prewarm(ctx context.Context) error {
	for first := 1; first <= products; first += 1000 {
		keys := productKeys(first, 1000)
		if err := await(ctx, "the prewarm", func() (bool, error) {
			n, err := s.shop.redis.Exists(ctx, keys...).Result()
			return int(n) == len(keys), err
		}); err != nil {
			return err
		}
	}
	s.say("Prewarm", "All %s products were in Redis %s after the start.", count(products), since(s.daemon.started))
	return nil
}

func (s *story) filter(ctx context.Context) error {
	if err := await(ctx, "the filter", func() (bool, error) {
		state, err := filter.LoadState(ctx, s.shop.redis, catalogue)
		return state.Intact(), err
	}); err != nil {
		return err
	}
	size, err := s.shop.redis.StrLen(ctx, catalogue.Bloom()).Result()
	if err != nil {
		return err
	}
	s.say("Filter", "A Bloom filter of their keys takes %s kB.", count(int(size/1000)))
	return nil
}

func (s *story) newPrice(ctx context.Context) error {
	const key, price = "price:1", "14.50"
	old, err := s.awaitMember(ctx, key, "value.price", "")
	if err != nil {
		return err
	}
	changed := time.Now()
	if err := s.shop.change(ctx, 1, "price", price); err != nil {
		return err
	}
	if err := do(ctx, s.env, binary, "refresh", key, "--config", configFile); err != nil {
		return err
	}
	if _, err := s.awaitMember(ctx, key, "value.price", price); err != nil {
		return err
	}
	s.say("Price", "%s became %s in MySQL; `stoker refresh %s` had it in Redis in %s.", old, price, key, since(changed))
	return nil
}

func (s *story) sellOut(ctx context.Context) (err error) {
	s.oldStock, err = s.awaitMember(ctx, "stock:1", "value", "")
	if err != nil {
		return err
	}
	changed, seen := time.Now(), make(chan error, 1)
	var after string
	go func() { // now, or the time would include the other scenes
		_, err := s.awaitMember(ctx, "stock:1", "value", "0")
		after = since(changed)
		seen <- err
	}()
	s.stockSeen = func() (string, error) {
		err := <-seen
		return after, err
	}
	return s.shop.change(ctx, 1, "stock", "0")
}

func (s *story) newStock(context.Context) error {
	s.say("Stock", "%s became 0 in MySQL, and nobody was told. Waiting for stock:1 to come due.", s.oldStock)
	after, err := s.stockSeen()
	if err != nil {
		return err
	}
	s.say("", "Logical expiry had it in Redis %s after the change.", after)
	return nil
}

func productKeys(first, n int) []string {
	keys := make([]string, n)
	for i := range keys {
		keys[i] = productKey(first + i)
	}
	return keys
}
