package restore

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/loop"
	"github.com/cache-stoker/stoker/internal/testenv"
)

// otherApp returns a connection to database 3.
func otherApp(t *testing.T, r *testenv.Rig) *redis.Conn {
	conn := r.Client(t).(*redis.Client).Conn()
	testenv.Must(t, conn.Select(t.Context(), 3).Err())
	return conn
}

func databasesOf(r *testenv.Rig, missed func(*keyspace.Keyspace, error)) *databases {
	return newDatabases(r.Store.Shards()[0], Options{Store: r.Store, Keyspaces: r.Config.Keyspaces, Missed: missed})
}

// judge does with some keys what Watch does when Redis names them.
func judge(t *testing.T, r *testenv.Rig, d *databases, named ...string) []string {
	t.Helper()
	missing := slices.DeleteFunc(slices.Clone(named), func(key string) bool { return r.App.Exists(t.Context(), key).Val() > 0 })
	ours, err := d.ours(t.Context(), named, missing)
	testenv.Must(t, err)
	return ours
}

func TestOnlyKeysThatWereHereCountAsGone(t *testing.T) {
	t.Parallel()
	for _, rule := range []string{"+select", "-select"} {
		r, ctx := testenv.New(t, nested), t.Context()
		other, d := otherApp(t, r), databasesOf(r, nil)
		expect := func(what string, named []string, want ...string) {
			if got := judge(t, r, d, named...); !slices.Equal(got, want) {
				t.Errorf("%s, %s: got %q, want %q", rule, what, got, want)
			}
		}
		testenv.Must(t, r.App.MSet(ctx, "product:1", "old", "product:2", "old").Err())
		testenv.Must(t, other.MSet(ctx, "product:1", "old", "product:3", "old").Err())
		testenv.Must(t, r.App.Do(ctx, "ACL", "SETUSER", "default", rule).Err())
		t.Cleanup(loop.Background(ctx, d.learn))
		testenv.Eventually(t, "the scan", d.scanned.Load)

		other.MSet(ctx, "product:2", "new", "product:4", "new", "product:5", "new")
		expect("their writes", []string{"product:2", "product:4", "product:5"})
		r.App.Set(ctx, "product:5", "new", 0)
		expect("our write", []string{"product:5"})

		all := []string{"product:1", "product:2", "product:3", "product:4", "product:5"}
		other.Del(ctx, all...)
		expect("their deletes, which empty their database", all)
		r.App.Del(ctx, all...)
		expect("our deletes", all, "product:1", "product:2", "product:5")
	}
}

func TestANewKeyThatGoesAtOnceIsHandedOnBesideAnotherDatabase(t *testing.T) {
	t.Parallel()
	r := testenv.New(t, nested)
	other, l := otherApp(t, r), listen(t, r, nil)
	testenv.Must(t, other.Set(t.Context(), "product:1", "theirs", 0).Err())
	touch(t, r, "product:2")
	if got := l.handed("product:2"); len(got) != 1 {
		t.Errorf("got %q", got)
	}
}

func TestAKeyOfBothDatabasesThatWentBeforeTheScanIsOwnedUpTo(t *testing.T) {
	t.Parallel()
	r := testenv.New(t, nested)
	testenv.Must(t, otherApp(t, r).Set(t.Context(), "product:1", "theirs", 0).Err())
	ctx, stop := context.WithTimeout(t.Context(), time.Minute)
	defer stop()
	missed := 0
	d := databasesOf(r, func(*keyspace.Keyspace, error) { missed++; stop() })
	judge(t, r, d, "product:1")
	if d.learn(ctx); missed != len(r.Config.Keyspaces) {
		t.Errorf("%d keyspaces were told to catch up", missed)
	}
}

func TestTheDaemonFillsNothingForAnotherDatabase(t *testing.T) {
	t.Parallel()
	r := testenv.New(t, shop("restore = true"))
	r.Products(50)
	r.Run(0, "refresh", "cache:shop:50")
	r.Start("run")
	awaitTrackers(t, r, 1)
	other := otherApp(t, r)
	for id := 1; id < 50; id++ {
		testenv.Must(t, other.Set(t.Context(), fmt.Sprint("cache:shop:", id), "theirs", 0).Err())
	}
	r.App.Del(t.Context(), "cache:shop:50")
	awaitName(t, r, 50, "p50")
	if keys := r.App.Keys(t.Context(), "cache:shop:*[0-9]").Val(); len(keys) != 1 {
		t.Errorf("database 0 has %q", keys)
	}
}

func TestANameSetForgetsNothingAndClaimsLittle(t *testing.T) {
	t.Parallel()
	const names = 2 * firstFilterNames
	var set nameSet
	for n := range names {
		set.add(fmt.Sprint("in:", n))
	}
	claimed := 0
	for n := range names {
		if !set.has(fmt.Sprint("in:", n)) {
			t.Fatalf("name %d is forgotten", n)
		}
		if set.has(fmt.Sprint("out:", n)) {
			claimed++
		}
	}
	if claimed > 20 { // about one is expected
		t.Errorf("it claims %d of %d names that it was not given", claimed, names)
	}
}
