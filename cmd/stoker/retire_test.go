package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/coord/lease"
	"github.com/cache-stoker/stoker/internal/engine"
	"github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/internal/testenv"
)

// keysOn returns every key of a deployment that contains some text, in order.
func keysOn(t *testing.T, r *testenv.Rig, text string) (keys []string) {
	for _, sh := range r.Store.Shards() {
		found, err := r.Store.Node(sh.Addr).Keys(t.Context(), "*"+text+"*").Result()
		testenv.Must(t, err)
		keys = append(keys, found...)
	}
	slices.Sort(keys)
	return keys
}

func TestRetireLeavesEveryEntryAndNoKeyOfStokersOnACluster(t *testing.T) {
	t.Parallel()
	// The neighbour's name starts with the other's, and its keys are told apart by "2".
	neighbour := "keyspace \"product2\" {\nkey = \"product2:<id>\"\nquery = \"SELECT id, name FROM product\"\nttl = \"1h\"\nprewarm {}\nbloom { parts = 2 }\n}"
	r, ctx := testenv.On(t, redisconn.Cluster, products(`ttl = "1h"`, "prewarm {}", "hotkey {}", "bloom { parts = 4 }")+neighbour), t.Context()
	r.Products(10)
	daemon := r.Start("run")
	stoker(t, r.Path, exitDone, "hot", "pin", "product:1", "product:2", "product:3")
	stoker(t, r.Path, exitDone, "hot", "pin", "product:4", "--at", time.Now().Add(time.Hour).Format(time.RFC3339))
	testenv.Eventually(t, "the daemon's work", func() bool {
		return r.App.SCard(ctx, "stoker:{product}:hot:promoted").Val() == 3 && len(keysOn(t, r, ":sweep:product")) == 6 &&
			daemon.Logged("prewarm", "done") >= 2 && daemon.Logged("bloom", "done") >= 2
	})
	contains(t, stoker(t, r.Path, exitFailed, "retire", "product"), fmt.Sprintf(":%d tends it", daemon.PID()))
	contains(t, stoker(t, r.Path, exitFailed, "retire", "product", "--dry-run"), "stoker:{product}:bloom", "cannot be retired yet")
	daemon.Stop()

	const overdue, apps = `{"expire_time":1,"value":{"id":2,"name":"p2"}}`, `{"expire_time":1,"value":{"id":3,"name":"the app's"}}`
	r.App.Set(ctx, "product:2", overdue, time.Hour)
	r.App.Set(ctx, "product:3", apps, 0)
	r.App.Set(ctx, "stoker:{product}:bloom:staging:CRASHED", "x", 0)
	r.App.Set(ctx, "stoker:{product:9}:bloom:77:staging", "x", 0)
	r.App.Set(ctx, "stoker:{product}:follow", "{}", 0)
	r.App.Do(ctx, "xadd", "stoker:{product}:changes", "*", "shop.product", "12345678")
	followed := r.Store.Shards()[1].Key("followed")
	r.App.SAdd(ctx, followed, "product", "product2")
	before, neighbours := keysOn(t, r, "product"), keysOn(t, r, "product2")

	_, job, err := lease.Acquire(ctx, r.App, "stoker:{product}:lease:bloom", "web-1:42")
	testenv.Must(t, err)
	contains(t, stoker(t, r.Path, exitFailed, "retire", "product"), "web-1:42 still works on it")
	job.Release()
	var planned, done retired
	testenv.Must(t, json.Unmarshal([]byte(stoker(t, r.Path, exitDone, "retire", "product", "--dry-run", "--json")), &planned))
	if after := keysOn(t, r, "product"); !slices.Equal(after, before) || r.Entry("product:1").Form != codec.Envelope {
		t.Fatalf("a refusal or a dry run changed %q to %q", before, after)
	}

	testenv.Must(t, json.Unmarshal([]byte(stoker(t, r.Path, exitDone, "retire", "product", "--json")), &done))
	if fmt.Sprint(done.Retirement) != fmt.Sprint(planned.Retirement) || done.Unwrapped != 2 || done.Entries != 10 || done.NoTTL != 1 {
		t.Errorf("did %+v\nplanned %+v", done, planned)
	}
	left := slices.DeleteFunc(keysOn(t, r, "product"), func(key string) bool { return strings.HasPrefix(key, "product:") })
	if !slices.Equal(left, neighbours) || len(keysOn(t, r, "product:")) != 10 || !slices.Equal(r.App.SMembers(ctx, followed).Val(), []string{"product2"}) {
		t.Errorf("left %q\nwant %q", left, neighbours)
	}
	for key, longest := range map[string]time.Duration{"product:1": 66 * time.Minute, "product:2": time.Minute} {
		if ttl := r.App.PTTL(ctx, key).Val(); r.Entry(key).Form != codec.Plain || ttl <= 0 || ttl > longest {
			t.Errorf("%s holds %s for %v", key, r.Entry(key).Raw, ttl)
		}
	}
	if got := r.Entry("product:3").Raw; got != apps {
		t.Errorf("the app's envelope became %s", got)
	}
	contains(t, stoker(t, r.Path, exitDone, "retire", "product"), "0 promoted keys unwrapped, 0 keys", "10 entries are left, 1 with no TTL, such as product:3")
}

func TestRetireWritesNothingThatItIsUnsureOf(t *testing.T) {
	t.Parallel()
	const filter = "bloom {\nlayout = \"redisson\"\nname = \"ids\"\nexpected_insertions = 100\n}"
	r, ctx := testenv.New(t, products(`ttl = "1h"`, filter)), t.Context()
	r.Products(3)
	stoker(t, r.Path, exitDone, "bloom", "rebuild")
	const envelope = `{"expire_time":4000000000,"value":{"id":1,"name":"p1"}}`
	r.App.Set(ctx, "product:1", envelope, time.Hour)
	r.App.SAdd(ctx, "stoker:{product}:hot:promoted", "product:1", "old:1")
	before := keysOn(t, r, "")

	contains(t, stoker(t, r.Path, exitMisused, "retire", "gone"), "put its block back in a copy")
	r.Configure(products(`ttl = "1h"`, `format { preset = "cachedata" }`))
	contains(t, stoker(t, r.Path, exitFailed, "retire", "product"), `"product:1" was promoted under another key or format`)
	if after := keysOn(t, r, ""); !slices.Equal(after, before) {
		t.Fatalf("%q became %q", before, after)
	}

	// A daemon that starts just before the unwrapping still finds the key on record.
	r.Configure(products(`ttl = "1h"`, filter))
	e, err := engine.Open(ctx, r.Config, engine.Options{})
	testenv.Must(t, err)
	defer e.Close()
	started, looks := errors.New("a daemon started"), 0
	_, err = e.Retire(ctx, r.Keyspace, func(context.Context) error {
		looks++
		if looks > 2 {
			return started
		}
		return nil
	})
	if !errors.Is(err, started) || r.Entry("product:1").Raw != envelope || !r.App.SIsMember(ctx, "stoker:{product}:hot:promoted", "product:1").Val() {
		t.Fatalf("got %v and %s", err, r.Entry("product:1").Raw)
	}

	contains(t, stoker(t, r.Path, exitDone, "retire", "product"), "1 promoted key unwrapped", `The Redisson filter "ids" is the app's and stays`)
	if left := slices.DeleteFunc(keysOn(t, r, ""), func(key string) bool { return strings.HasPrefix(key, "stoker:shard:") }); fmt.Sprint(left) != "[ids product:1 {ids}:config]" {
		t.Errorf("left %q", left)
	}

	// An app may have been given a name for its filter that looks like one of Stoker's keys.
	const name = "stoker:{product}:ids"
	r.Configure(products(`ttl = "1h"`, strings.Replace(filter, "ids", name, 1)))
	stoker(t, r.Path, exitDone, "bloom", "rebuild")
	stoker(t, r.Path, exitDone, "retire", "product")
	if left := keysOn(t, r, "{product}"); !slices.Equal(left, []string{name, name + ":config"}) {
		t.Errorf("left %q", left)
	}
}
