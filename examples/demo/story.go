package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/tidwall/gjson"

	"github.com/cache-stoker/stoker/internal/filter"
	"github.com/cache-stoker/stoker/internal/keyfmt"
)

// patience bounds each wait. The longest is for a stock entry's 30 s to pass.
const patience = 45 * time.Second

const catalogue keyfmt.Label = "product"

func productKey(id int) string { return "product:" + strconv.Itoa(id) }

// story acts on the shop, waits for the daemon's answer in Redis, and prints a line for each.
type story struct {
	out    io.Writer
	shop   *shop
	daemon *daemon

	oldStock     string
	stockChanged time.Time
}

func (s *story) tell(ctx context.Context) error {
	// The stock changes early, so that the other scenes play while its entry ages.
	for _, scene := range []func(context.Context) error{
		s.prewarm, s.sellOut, s.filter, s.bogusIDs, s.promotion, s.invalidation, s.newPrice, s.newStock,
	} {
		if err := scene(ctx); err != nil {
			return cmp.Or(context.Cause(ctx), err)
		}
	}
	return s.daemon.stop()
}

func (s *story) say(topic, format string, args ...any) {
	fmt.Fprintf(s.out, "  %-12s%s\n", topic, fmt.Sprintf(format, args...))
}

// await polls until an event has happened. A key that is missing is not a failure yet.
func await(ctx context.Context, event string, happened func() (bool, error)) error {
	for deadline := time.Now().Add(patience); time.Now().Before(deadline) && ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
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
		return s.shop.redis.SIsMember(ctx, catalogue.Added(), filter.Seal).Result()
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

func (s *story) bogusIDs(ctx context.Context) error {
	const asked = 10_000
	bogus, err := s.shop.turnedAway(ctx, productKeys(products+1, asked))
	if err != nil {
		return err
	}
	genuine, err := s.shop.turnedAway(ctx, productKeys(1, asked))
	if err != nil {
		return err
	}
	s.say("Bogus ids", "It turned away %s of %s bogus ids, and %d of as many real ones.", count(bogus), count(asked), genuine)
	if genuine > 0 || bogus < asked*98/100 {
		return errors.New("the filter must pass every real id, and about 1% of the others")
	}
	return nil
}

func (s *story) promotion(ctx context.Context) error {
	key, started := productKey(1), time.Now()
	stopRush := s.shop.startReads(ctx, 1000, func() string { return key })
	stopBrowsing := s.shop.startReads(ctx, 1000, func() string { return productKey(1 + rand.IntN(products)) })
	_, err := s.awaitMember(ctx, key, "expire_time", "")
	took := since(started)
	rush, rushErr := stopRush()
	browsing, browsingErr := stopBrowsing()
	hot, hotErr := s.shop.redis.ZCard(ctx, catalogue.Hot()).Result()
	if err := cmp.Or(rushErr, browsingErr, err, hotErr); err != nil {
		return err
	}
	s.say("Hot key", "%s, read %s times a second, was promoted to logical expiry in %s.", key, count(rush), took)
	s.say("", "%s reads a second spread over all products made %d others hot.", count(browsing), hot-1)
	return nil
}

func (s *story) invalidation(ctx context.Context) error {
	const name = "Teapot of the year"
	key := productKey(1)
	if err := s.shop.change(ctx, 1, "name", name); err != nil {
		return err
	}
	deleted := time.Now()
	if err := s.shop.redis.Del(ctx, key).Err(); err != nil {
		return err
	}
	// It comes back plain and is then wrapped again, so the name may be at either depth.
	if _, err := s.awaitMember(ctx, key, "[name,value.name].0", strconv.Quote(name)); err != nil {
		return err
	}
	s.say("", "Renamed in MySQL and deleted from Redis, it was back with its new name in %s.", since(deleted))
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
	if err := s.daemon.do(ctx, "refresh", key); err != nil {
		return err
	}
	if _, err := s.awaitMember(ctx, key, "value.price", price); err != nil {
		return err
	}
	s.say("Price", "%s became %s in MySQL; `stoker refresh %s` had it in Redis in %s.", old, price, key, since(changed))
	return nil
}

func (s *story) sellOut(ctx context.Context) (err error) {
	if s.oldStock, err = s.awaitMember(ctx, "stock:1", "value", ""); err != nil {
		return err
	}
	s.stockChanged = time.Now()
	return s.shop.change(ctx, 1, "stock", "0")
}

func (s *story) newStock(ctx context.Context) error {
	s.say("Stock", "%s became 0 in MySQL, and nobody was told. Waiting for stock:1 to come due.", s.oldStock)
	if _, err := s.awaitMember(ctx, "stock:1", "value", "0"); err != nil {
		return err
	}
	s.say("", "Logical expiry had it in Redis %s after the change.", since(s.stockChanged))
	return nil
}

func productKeys(first, n int) []string {
	keys := make([]string, n)
	for i := range keys {
		keys[i] = productKey(first + i)
	}
	return keys
}
