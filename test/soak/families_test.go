//go:build soak

package soak

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/cache-stoker/stoker/internal/loop"
	"github.com/cache-stoker/stoker/internal/testenv"
)

// variants is how many entries each row has of each kind.
const variants = 4

// kind is one way to cache the items. Every entry holds its row's name.
type kind struct {
	name, settings string
	// place returns where a variant of a row is cached. The field is "" for a key of its own.
	place func(id, variant int) (key, field string)
}

var kinds = []kind{
	{"cards", `key = "card:<id>:*"`, func(id, v int) (string, string) { return fmt.Sprintf("card:%d:v%d", id, v), "" }},
	{"lists", `key = "list::*"`, func(id, v int) (string, string) { return fmt.Sprintf("list::%d,%d", id, v), "" }},
	{"fields", "key = \"items\"\nfield = \"<id>\"", func(id, _ int) (string, string) { return "items", fmt.Sprint(id) }},
}

// viewsOf names a counter that fits the cards' pattern, and has no TTL.
func viewsOf(id int) string { return fmt.Sprintf("card:%d:views", id) }

// TestSoakOfFamilies runs families and fields on a Cluster. No audit can put those right, so each miss of the index stays.
func TestSoakOfFamilies(t *testing.T) { eachFeed(t, soakFamilies) }

func soakFamilies(w *world, db *testenv.DB) {
	c := startCluster(w, db)
	for c.round = 1; c.round == 1 || time.Since(c.began) < *length; c.round++ {
		// A failover brings a resync, which deletes everything and so would hide a miss. The other faults come after it.
		c.storm(anyOf(c.random("failover"), failovers))
		c.await("the resyncs have ended", c.hasNoResync)
		for _, f := range disturbances {
			c.storm(f)
		}
	}
}

func startCluster(w *world, db *testenv.DB) *cluster {
	t, hcl := w.t, ""
	// Polling sees no delete, and no audit makes up for that here.
	c := &cluster{world: w, items: &app{name: "item", permanent: w.feed.polls}}
	w.feed.createTable(db, c.items.name)
	for _, k := range kinds {
		hcl += fmt.Sprintf("keyspace %q {\n%s\nfollow {\n%s\naction = \"delete\"\ntable \"item\" {}\n}\n}\n", k.name, k.settings, w.feed.setting())
	}
	c.deploy(db, hcl)
	for id := 1; id <= rows; id++ {
		testenv.Must(t, c.items.write(c.logged, id, "first"))
		testenv.Must(t, c.App.Set(c.ctx, viewsOf(id), id, 0).Err())
	}
	c.awaitReplicas()
	for i := range c.daemons {
		c.daemons[i] = c.Start("run")
	}
	c.began = time.Now()
	testenv.Eventually(t, "a follower", func() bool {
		return c.daemons[0].Logged("following ")+c.daemons[1].Logged("following ") > 0
	})
	return c
}

// storm causes one fault, and compares the cache with the rows before later changes can put it right by chance.
func (c *cluster) storm(f clusterFault) {
	c.workDuring(f)
	c.await("no member or field is old", c.nothingIsOld)
}

// workDuring has the app read, and rows change, for as long as a fault takes and a little longer.
func (c *cluster) workDuring(f clusterFault) {
	ctx, stop := context.WithCancel(c.ctx)
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()
	repeat := func(actor string, gap time.Duration, step func(*rand.Rand) error) {
		r := c.random(f.name + actor)
		running.Go(func() {
			worked := false
			for loop.Sleep(ctx, upTo(r, 2*gap)) == nil {
				worked = step(r) == nil || worked // servers come and go
			}
			if !worked {
				c.t.Errorf("%s never worked", actor)
			}
		})
	}
	for _, k := range kinds {
		repeat(k.name, 10*time.Millisecond, func(r *rand.Rand) error { return c.cache(k, anyID(r), r.IntN(variants), nil) })
		repeat(k.name+", slowly", 100*time.Millisecond, func(r *rand.Rand) error {
			id, name := anyID(r), newName(r)
			return c.cache(k, id, r.IntN(variants), func() error {
				defer time.Sleep(upTo(r, time.Second))
				return c.items.write(c.logged, id, name)
			})
		})
	}
	repeat("commits", 200*time.Millisecond, func(r *rand.Rand) error { return c.items.commit(c.logged, r) })
	r := c.random(f.name)
	time.Sleep(2*time.Second + upTo(r, time.Second))
	c.logf("%s", f.name)
	f.happen(c, r)
	time.Sleep(time.Second)
}

// cache loads a row and caches it, with no guard. It gives up well before the last recheck, which is all that covers it.
func (c *cluster) cache(k kind, id, variant int, meanwhile func() error) error {
	ctx, cancel := context.WithTimeout(c.ctx, 3*time.Second)
	defer cancel()
	name, err := c.items.load(c.world, id)
	if err == nil && meanwhile != nil {
		err = meanwhile()
	}
	switch key, field := k.place(id, variant); {
	case err != nil || name == "":
		return err
	case field != "":
		return c.App.HSetNX(ctx, key, field, name).Err()
	default:
		return c.App.SetNX(ctx, key, name, 24*time.Hour).Err()
	}
}

// nothingIsOld is for when the app is still. It fails the test if a counter is gone.
func (c *cluster) nothingIsOld() error {
	var old []error
	compared := 0
	for id := 1; id <= rows; id++ {
		name, err := c.items.load(c.world, id)
		if err != nil {
			return err
		}
		pipe := c.App.Pipeline()
		views := pipe.Get(c.ctx, viewsOf(id))
		var reads []*redis.StringCmd
		for _, k := range kinds {
			for variant := range variants {
				if key, field := k.place(id, variant); field == "" {
					reads = append(reads, pipe.Get(c.ctx, key))
				} else if variant == 0 {
					reads = append(reads, pipe.HGet(c.ctx, key, field))
				}
			}
		}
		_, _ = pipe.Exec(c.ctx) // each reply is examined instead
		if errors.Is(views.Err(), redis.Nil) {
			c.t.Errorf("the counter %s is gone", viewsOf(id))
		}
		for _, read := range reads {
			switch cached, err := read.Result(); {
			case errors.Is(err, redis.Nil):
			case err != nil:
				return err
			case cached != name:
				old = append(old, fmt.Errorf("%v, and its row's name is %q", read, name))
			default:
				compared++
			}
		}
	}
	if old == nil {
		c.logf("%d entries hold their rows", compared)
	}
	return firstFew(old)
}
