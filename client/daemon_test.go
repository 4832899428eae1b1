package client_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cache-stoker/stoker/client"
	"github.com/cache-stoker/stoker/internal/bloom/filter"
	"github.com/cache-stoker/stoker/internal/clientsync"
	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/coord/fleet"
	"github.com/cache-stoker/stoker/internal/coord/lease"
	"github.com/cache-stoker/stoker/internal/hotset"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/internal/testenv"
)

func (w *world) profile() clientsync.Profile {
	p, err := clientsync.LoadProfile(w.t.Context(), w.App, "product")
	testenv.Must(w.t, err)
	return p
}

func (w *world) startDaemon() *testenv.Process {
	daemon := w.Start("run")
	testenv.Eventually(w.t, "the profile", func() bool { return w.profile().Key != "" })
	return daemon
}

func (w *world) filterState() filter.State {
	state, err := filter.LoadState(w.t.Context(), w.App, "product")
	testenv.Must(w.t, err)
	return state
}

func TestTheFilterStopsBogusIDsAndNeverARealOne(t *testing.T) {
	t.Parallel()
	w := worldOn(t, redisconn.Standalone, "ttl = \"1h\"\nbloom { announced = true }")
	w.startDaemon()
	w.awaitFilter()
	c := w.cache()
	const bogus = 10_000
	if got, err := c.GetMany(t.Context(), idsFrom(1_000_000, bogus)); err != nil || len(got) > 0 {
		t.Fatal(got, err)
	}
	s := c.Stats()
	if t.Logf("%d of %d bogus ids reached MySQL", s.Loads, bogus); s.Loads > bogus/100 || s.FalsePositives != s.Loads || s.Rejections != bogus-s.Loads {
		t.Errorf("%+v", s)
	}

	// Negative ids are below those that the daemon finds by itself, so only Added makes them known.
	var newest, reads atomic.Int64
	mustExist := func(ctx context.Context, id string) {
		err := c.Invalidate(ctx, id) // or a hit would spare the filter
		if err == nil {
			_, err = c.Get(ctx, id)
		}
		if reads.Add(1); err != nil {
			t.Errorf("the real id %s: %v", id, err)
		}
	}
	repeat(t, 1, func(ctx context.Context) {
		id := strconv.FormatInt(newest.Load()-1, 10)
		_, err := w.DB.Exec("INSERT INTO product VALUES (?, 'new')", id)
		if err := errors.Join(err, c.Added(ctx, id)); err != nil {
			t.Error(err)
		}
		newest.Add(-1)
		mustExist(ctx, id)
	})
	repeat(t, 2, func(ctx context.Context) {
		if id := rand.Int64N(products-newest.Load()+1) + newest.Load(); id != 0 {
			mustExist(ctx, strconv.FormatInt(id, 10))
		}
	})
	someReads := func() {
		goal := reads.Load() + 50
		testenv.Eventually(t, "reads", func() bool { return reads.Load() > goal || t.Failed() })
	}

	small := w.filterState().M
	w.DB.Do("INSERT INTO product SELECT a.id * 1000 + b.id, 'more' FROM product a, product b WHERE a.id BETWEEN 1 AND 30 AND b.id BETWEEN 1 AND 1000")
	for _, lose := range []string{"", "bloom", "bloom:added"} {
		if lose != "" {
			testenv.Must(t, w.App.Del(t.Context(), keyspace.Label("product").Key(lose)).Err())
		}
		someReads()
		w.Run(0, "bloom", "rebuild")
	}
	someReads()
	if state := w.filterState(); !state.Usable() || state.M <= small {
		t.Errorf("the filter was not resized from %d bits: %+v", small, state)
	}
}

func TestReportsAloneMakeKeysHotOnEveryInstancesShards(t *testing.T) {
	t.Parallel()
	w := worldOn(t, redisconn.Cluster, "ttl = \"1h\"\nhotkey {\nsampler = \"reports\"\nmin_qps = 5\n}")
	w.startDaemon()
	w.startDaemon()
	testenv.Eventually(t, "the instances to share the shards", func() bool {
		owners := map[string]bool{}
		for _, sh := range w.Store.Shards() {
			owners[lease.Holder(w.App.Get(t.Context(), fleet.GroupOf(w.Config.Keyspaces).ShardLease(sh)).Val())] = true
		}
		return len(owners) > 1 && !owners[""]
	})
	idOn := map[redisconn.Shard]string{}
	for _, id := range idsFrom(1, 20) {
		idOn[w.Store.ShardOf("product:"+id)] = id
	}
	c := w.cache()
	w.want(c, "500", "p500")
	repeat(t, 1, func(ctx context.Context) {
		for _, id := range idOn {
			_, _ = c.Get(ctx, id)
		}
	})
	for _, id := range idOn {
		w.awaitForm("product:"+id, codec.Envelope)
		w.want(c, id, "p"+id)
	}
	if hot, err := hotset.List(t.Context(), w.App, "product"); err != nil || len(hot) != 3 {
		t.Errorf("hot: %v, %v", hot, err)
	}
}

func TestAKeyServedLocallyStaysHot(t *testing.T) {
	t.Parallel()
	w := worldOn(t, redisconn.Standalone, "ttl = \"1h\"\nhotkey {\nmin_qps = 20\ncool_down = \"5s\"\n}")
	daemon := w.startDaemon()
	c := w.cache(func(o *client.Options) { o.LocalSize, o.LocalTTL = 10, time.Hour })
	repeat(t, 1, func(ctx context.Context) { _, _ = c.Get(ctx, "1") })
	testenv.Eventually(t, "local hits", func() bool { return c.Stats().LocalHits > 0 })
	gets := c.Stats().Hits

	// A new daemon has never seen a GET of the key.
	daemon.Stop()
	w.startDaemon()
	until := func() float64 { return w.App.ZScore(t.Context(), keyspace.Label("product").Hot(), "product:1").Val() }
	first := until()
	testenv.Eventually(t, "the key to be kept hot", func() bool { return until() > first+5 })
	if now := c.Stats().Hits; now != gets {
		t.Errorf("%d reads went to Redis", now-gets)
	}
}

func TestClientsFollowTheDaemonsTTLsAndItsLoad(t *testing.T) {
	t.Parallel()
	w := worldOn(t, redisconn.Standalone, "ttl = \"10h\"\njitter = 0\nnull_ttl = \"2h\"\nbusy {\nabove_qps = 20\nnull_ttl = \"1h\"\n}")
	daemon := w.startDaemon()
	c := w.cache()
	w.want(c, "1", "p1")
	if ttl := w.ttl("product:1"); ttl < 9*time.Hour || ttl > 10*time.Hour {
		t.Errorf("the first entry lasts %v", ttl)
	}
	bogus := 5000
	awaitMarkersOf := func(life time.Duration) {
		testenv.Eventually(t, fmt.Sprint("markers of ", life), func() bool {
			bogus++
			w.wantError(c, strconv.Itoa(bogus), client.ErrNotFound)
			time.Sleep(250 * time.Millisecond) // far from busy
			return w.ttl(fmt.Sprint("product:", bogus)).Round(time.Hour) == life
		})
	}
	awaitMarkersOf(2 * time.Hour)
	stop := repeat(t, 2, func(ctx context.Context) { _, _ = c.Get(ctx, "1") })
	awaitMarkersOf(time.Hour)
	stop()
	awaitMarkersOf(2 * time.Hour)

	daemon.Stop()
	w.want(c, "2", "p2")
	if ttl := w.ttl(clientsync.StreamKey("product")); ttl <= 0 {
		t.Errorf("the stream's TTL is %v", ttl)
	}
}

func TestReportedFalsePositivesRebuildTheFilter(t *testing.T) {
	t.Parallel()
	w := worldOn(t, redisconn.Standalone, "ttl = \"1h\"\nbloom {}")
	daemon := w.startDaemon()
	daemon.Await("bloom", "done")
	w.DB.Do("DELETE FROM product WHERE id > 600")
	c := w.cache(func(o *client.Options) { o.NullTTL = time.Hour })
	testenv.Eventually(t, "a rebuild", func() bool {
		gone := idsFrom(601, 100)
		testenv.Must(t, c.Invalidate(t.Context(), gone...))
		_, err := c.GetMany(t.Context(), append(gone, idsFrom(5000, 900)...))
		testenv.Must(t, err)
		return daemon.Logged("done", "false-positive rate") > 0
	})
	before := c.Stats().Rejections
	_, err := c.GetMany(t.Context(), idsFrom(801, 100))
	if n := c.Stats().Rejections - before; err != nil || n < 90 {
		t.Errorf("the new filter turned away %d of 100 deleted rows; %v", n, err)
	}
}

func TestAnotherKeyspacesFilterIsNotUsed(t *testing.T) {
	t.Parallel()
	w := worldOn(t, redisconn.Standalone, "ttl = \"1h\"\nbloom {}")
	w.startDaemon()
	w.awaitFilter()
	var told testenv.Buffer
	w.want(w.cache(complaints(&told), func(o *client.Options) { o.Key = "item:<id>" }), "1", "p1")
	if !strings.Contains(told.String(), `has the key "product:<id>", not "item:<id>"`) {
		t.Errorf("OnError was told %q", &told)
	}
}
