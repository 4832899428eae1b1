package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"time"

	"github.com/tidwall/gjson"
)

// The scenes in this file are played through the shop's service.

const firstBogus = 10 * products

func (s *story) bogusIDs(ctx context.Context) error {
	const asked = 10_000
	began := time.Now()
	stats, err := s.site.during(ctx, "product", func() error {
		return s.site.visit(ctx, asked, 16, errNoSuchProduct, func(i int) string { return productPath(firstBogus + i) })
	})
	if err != nil {
		return err
	}
	s.say("Bogus ids", "Of %s requests for ids that do not exist, it turned away %s, and %s reached MySQL.",
		count(asked), count(asked-int(stats.Loads)), count(int(stats.Loads)))
	unlikely := 20 * (1 + time.Since(began).Seconds()) // which pass, since this filter is not complete
	if float64(stats.Loads) > asked/100+unlikely {
		return errors.New("the filter must stop 99% of bogus ids, but for 20 a second")
	}
	return nil
}

func (s *story) newProduct(ctx context.Context) error {
	answer, err := s.site.ask(ctx, http.MethodPost, "/products", `{"name":"Kettle"}`)
	if err != nil {
		return err
	}
	id, created := int(gjson.Get(answer, "id").Int()), time.Now()
	if _, err := s.site.get(ctx, productPath(id)); err != nil {
		return fmt.Errorf("reading a new product: %w", err)
	}
	s.say("", "A new product, no. %d, passed it on the first request, %s after it was made.", id, since(created))
	return nil
}

func (s *story) stampede(ctx context.Context) error {
	const customers, id = 1000, products / 2 // only the best sellers' prices are prewarmed
	stats, err := s.site.during(ctx, "price", func() error {
		return s.site.visit(ctx, customers, customers, nil, func(int) string { return productPath(id) + "/price" })
	})
	if err != nil {
		return err
	}
	s.say("Stampede", "%s requests at once for a price that was not cached cost MySQL %d query.", count(customers), stats.Loads)
	if stats.Loads != 1 {
		return errors.New("a cold key must be loaded exactly once")
	}
	return nil
}

func (s *story) promotion(ctx context.Context) error {
	key, started := productKey(1), time.Now()
	stopRush := s.site.startReads(ctx, 1000, func() string { return productPath(1) })
	stopBrowsing := s.site.startReads(ctx, 1000, func() string { return productPath(1 + rand.IntN(products)) })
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

func (s *story) localCache(ctx context.Context) error {
	localHits := func(reads int) (int, error) {
		stats, err := s.site.during(ctx, "product", func() error {
			return s.site.visit(ctx, reads, 1, nil, func(int) string { return productPath(1) })
		})
		return int(stats.LocalHits), err
	}
	if err := await(ctx, "the shop to learn of the hot key", func() (bool, error) {
		n, err := localHits(2)
		return n > 0, err
	}); err != nil {
		return err
	}
	const reads = 1000
	n, err := localHits(reads)
	if err == nil {
		s.say("", "The shop then served %s of %s reads of it from its own memory.", count(n), count(reads))
	}
	return err
}

func (s *story) invalidation(ctx context.Context) error {
	const name = "Teapot of the year"
	if _, err := s.site.ask(ctx, http.MethodPatch, productPath(1), fmt.Sprintf(`{"name":%q}`, name)); err != nil {
		return err
	}
	renamed := time.Now()
	// It comes back plain and is then wrapped again, so the name may be at either depth.
	if _, err := s.awaitMember(ctx, productKey(1), "[name,value.name].0", fmt.Sprintf("%q", name)); err != nil {
		return err
	}
	s.say("", "Renamed and invalidated, it was back in Redis in %s, before anyone asked for it.", since(renamed))
	return nil
}
