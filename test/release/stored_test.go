package release

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/cache-stoker/stoker/client"
	"github.com/cache-stoker/stoker/internal/testenv"
)

const day = 24 * time.Hour

// within fails the test unless a time lies in a span around now. The spans are wide, and catch a time
// that is missing or read in the wrong unit.
func within(t *testing.T, what string, value gjson.Result, from, to time.Duration) {
	t.Helper()
	if distance := time.Until(value.Time()); distance < from || distance > to {
		t.Errorf("%s is %s, want it between %s and %s from now", what, value.Raw, from, to)
	}
}

func TestStoredEntriesAreRead(t *testing.T) {
	eachRelease(t, v1, func(t *testing.T, r release) {
		w := storedWorld(t, r)
		for key, form := range map[string]string{
			"product:5": "plain", "product:1": "envelope", "product:404": "marker",
			"price:1": "envelope", "stock:1": "envelope", "shop:1": "envelope", "shop:404": "marker",
		} {
			entry := w.json(0, "inspect "+key)
			if got := entry.Get("form").String(); got != form {
				t.Errorf("%s is %s, want %s", key, got, form)
			}
			if form == "envelope" {
				within(t, "the expiry of "+key, entry.Get("expiry"), 11*time.Hour, 14*time.Hour)
			}
		}
		// An entry matches when it holds what the current code would write.
		expect(t, w.json(0, "audit --all product price stock shop"), map[string]string{"#.matching": "[11,3,1,2]"})
	})
}

func TestStoredFiltersAnswer(t *testing.T) {
	eachRelease(t, v1, func(t *testing.T, r release) {
		w := storedWorld(t, r)
		status := w.json(0, "status")
		for _, name := range []string{"product", "voucher"} { // Stoker's layout, and Redisson's
			expect(t, w.json(0, fmt.Sprintf("bloom test %[1]s:1 %[1]s:5 %[1]s:10 %[1]s:11 %[1]s:777", name)),
				map[string]string{"#.answer": `["maybe","maybe","maybe","absent","absent"]`})
			filter := keyspaceIn(status, name).Get("filter")
			expect(t, filter, map[string]string{"present": "true", "sealed": "true", "ids": "10"})
			within(t, "the build of "+name, filter.Get("built"), -time.Hour, time.Minute)
		}
		expect(t, keyspaceIn(status, "product"), map[string]string{"filter.added": "1"})

		// product:9000 is in the added set alone. A rebuild that took the filter for another query's, or
		// another server's, would drop that set.
		announced := map[string]string{"0.answer": `"maybe"`}
		expect(t, w.json(0, "bloom test product:9000"), announced)
		w.run(0, "bloom rebuild product")
		expect(t, w.json(0, "bloom test product:9000"), announced)
	})
}

func TestStoredHotKeysAreListed(t *testing.T) {
	eachRelease(t, v1, func(t *testing.T, r release) {
		hot := storedWorld(t, r).json(0, "hot list")
		expect(t, hot, map[string]string{
			"#.key": `["product:3","product:1"]`, "#.promoted": "[true,true]", "#(qps>0)#.key": `["product:3"]`, "0.pinned_until": "",
		})
		within(t, "the end of the pin", hot.Get("1.pinned_until"), 29*day, 31*day)
		within(t, "the end of the cool-down", hot.Get("0.until"), time.Hour, 3*time.Hour)
	})
}

func TestDaemonUnwrapsAStoredPromotionThatHasCooled(t *testing.T) {
	eachRelease(t, v1, func(t *testing.T, r release) {
		w := storedWorld(t, r)
		w.run(0, "resume")
		w.start("run")
		testenv.Eventually(t, "product:2 to be unwrapped", func() bool {
			return w.value("product:2") == `{"id":2,"name":"茶 2"}`
		})
		within(t, "its expiry", w.json(0, "inspect product:2").Get("expiry"), 11*time.Hour, 14*time.Hour)
		for _, stillHot := range []string{"product:1", "product:3"} {
			expect(t, w.json(0, "inspect "+stillHot), map[string]string{"form": `"envelope"`, "hot.promoted": "true"})
		}
	})
}

func TestStoredPauseIsShownAndLifted(t *testing.T) {
	eachRelease(t, v1, func(t *testing.T, r release) {
		w := storedWorld(t, r)
		paused := w.json(0, "status").Get("paused")
		if !strings.HasPrefix(paused.Get("by").String(), "host:") {
			t.Errorf("the pause is %s, want it to name who paused", paused.Raw)
		}
		within(t, "the pause's start", paused.Get("since"), -time.Hour, time.Minute)
		w.run(0, "resume")
		expect(t, w.json(0, "status"), map[string]string{"paused": "null"})
	})
}

// expectDone fails the test unless a job has run lately, over some number of ids, and is not due.
func expectDone(t *testing.T, status gjson.Result, keyspace, kind, done string) {
	t.Helper()
	job := jobIn(status, keyspace, kind)
	expect(t, job, map[string]string{"last.done": done, "unfinished": "null"})
	within(t, "the last run", job.Get("last.began"), -time.Hour, time.Minute)
	// The schedules are yearly, and even so a slot can fall between the last run and now.
	slotPassed := job.Get("next").Exists() && !job.Get("next").Time().After(status.Get("time").Time())
	if !slotPassed {
		expect(t, job, map[string]string{"due": `""`})
	}
}

func TestStoredJobsAreNotDueAgain(t *testing.T) {
	eachRelease(t, v1, func(t *testing.T, r release) {
		status := storedWorld(t, r).json(0, "status")
		for _, want := range []struct{ keyspace, kind, done string }{
			{"product", "prewarm", "10"}, {"product", "bloom", "10"}, {"product", "audit", "11"},
			{"price", "prewarm", "3"}, {"voucher", "bloom", "10"}, {"review", "audit", "3"},
		} {
			t.Run(want.keyspace+" "+want.kind, func(t *testing.T) { expectDone(t, status, want.keyspace, want.kind, want.done) })
		}
		expect(t, keyspaceIn(status, "review").Get("audit"), map[string]string{
			"stale": "1", "orphaned": "1", "unreadable": "1", "members.stars": "1", `examples.#(verdict=="stale").key`: `"review:1"`,
		})
		failure := keyspaceIn(status, "ledger").Get("jobs.0.unfinished.error").String()
		if !strings.Contains(failure, "ledger") {
			t.Errorf("the failed prewarm's error is %q, want it to name the missing table", failure)
		}
	})
}

func TestStoredPrewarmResumes(t *testing.T) {
	eachRelease(t, v1, func(t *testing.T, r release) {
		const orders = 5000 // with the ids 1 to 5000
		w := storedWorld(t, r)
		done := w.ordersDone()
		if done <= 0 || done >= orders {
			t.Fatalf("the fixture's prewarm covered %d of %d orders", done, orders)
		}
		// The count goes on from the checkpoint's, and so do the keys.
		expect(t, w.json(0, "prewarm order"), map[string]string{"0.keys.filled": strconv.Itoa(orders)})
		keys := w.keys("order:*")
		if int64(len(keys)) != orders-done || !slices.Contains(keys, fmt.Sprint("order:", done+1)) {
			t.Errorf("it filled %d keys, want the %d after order:%d", len(keys), orders-done, done)
		}
	})
}

// While a daemon of the release holds the primary's lease, status shows its sweep instead of making one.
func TestStatusShowsAReleasedDaemonAndItsSweep(t *testing.T) {
	eachRelease(t, v2, func(t *testing.T, r release) {
		w := storedWorld(t, r)
		w.load("daemon.txt", time.Hour)
		w.remove("product:*", "review:*") // A new sweep would count none.

		status := w.json(0, "status")
		owner := status.Get("instances.0.owner").Raw
		if !strings.HasPrefix(owner, `"host:`) || status.Get("instances.0.version").String() == "" || status.Get("hit_rate").Float() == 0 {
			t.Errorf("the instances are %s, want the release's daemon with its version and rates", status.Get("instances").Raw)
		}
		expect(t, status, map[string]string{"primaries.0.sweeper": owner, "keyspaces.0.steward": owner})
		within(t, "the sweep", status.Get("primaries.0.swept"), -time.Hour, time.Minute)
		expect(t, keyspaceIn(status, "product").Get("census"), map[string]string{"plain": "7", "envelopes": "3", "markers": "1"})
		expect(t, keyspaceIn(status, "review").Get("census"), map[string]string{"unreadable": "1", "long_lock_names": `["review:3:updating"]`})
	})
}

// openCache returns a Go client whose loader answers with the zero value.
func openCache[T any](w *world, opts client.Options) *client.Cache[T] {
	w.t.Helper()
	opts.Key, opts.TTL, opts.MaxWait = opts.Keyspace+":<id>", time.Minute, time.Minute
	cache, err := client.New(w.rdb, opts, func(context.Context, string) (zero T, _ error) { return zero, nil })
	testenv.Must(w.t, err)
	w.t.Cleanup(cache.Close)
	return cache
}

func expectGet[T comparable](t *testing.T, cache *client.Cache[T], id string, want T, wantErr error) {
	t.Helper()
	got, err := cache.Get(t.Context(), id)
	if got != want || !errors.Is(err, wantErr) {
		t.Errorf("Get(%s) = %v, %v; want %v, %v", id, got, err, want, wantErr)
	}
}

func TestClientReadsWhatTheReleaseStored(t *testing.T) {
	eachRelease(t, v1, func(t *testing.T, r release) {
		type row struct {
			ID   int
			Name string
		}
		w := storedWorld(t, r)
		products := openCache[row](w, client.Options{Keyspace: "product"})
		expectGet(t, products, "5", row{5, "茶 5"}, nil)          // plain
		expectGet(t, products, "1", row{1, "茶 1"}, nil)          // promoted
		expectGet(t, products, "404", row{}, client.ErrNotFound) // a null marker
		expectGet(t, products, "777", row{}, client.ErrNotFound) // not in the filter
		expectGet(t, products, "9000", row{}, nil)               // in the added set, and so loaded
		if stats := products.Stats(); stats.Hits != 3 || stats.Rejections != 1 || stats.Loads != 1 {
			t.Errorf("%+v, want 3 hits, 1 rejection and 1 load", stats)
		}
		testenv.Eventually(t, "the loaded key", func() bool { return w.rdb.Exists(t.Context(), "product:9000").Val() == 1 })
		if ttl := w.rdb.TTL(t.Context(), "product:9000").Val(); ttl < 11*time.Hour {
			t.Errorf("the loaded key has a TTL of %s, want the 12 hours of the stored profile", ttl)
		}

		stock := openCache[string](w, client.Options{Keyspace: "stock", Logical: true, Format: client.Format{Text: true}})
		expectGet(t, stock, "1", "101", nil)
		shops := openCache[row](w, client.Options{Keyspace: "shop", Logical: true, Format: client.Format{Preset: "hmdp"}})
		expectGet(t, shops, "1", row{1, "茶 1"}, nil)
		expectGet(t, shops, "404", row{}, client.ErrNotFound)
	})
}
