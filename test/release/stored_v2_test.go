package release

import (
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/cache-stoker/stoker/client"
	"github.com/cache-stoker/stoker/internal/testenv"
)

// These read what the second release was the first to store. Its followers' records are in follow_test.go.

func TestStoredHashesAndLoadedValuesAreRead(t *testing.T) {
	eachRelease(t, v2, func(t *testing.T, r release) {
		const tenant = "00112233-4455-6677-8899-aabbccddeeff"
		const key = "offer:" + tenant + ":cup:small" // The last part may hold the separator.
		w := storedWorld(t, r)
		expect(t, w.json(0, "audit --all offer card listing"), map[string]string{"#.matching": "[2,3,2]"})

		w.sql("UPDATE offer SET title = 'Mug', note = NULL")
		w.run(0, "refresh "+key)
		got, want := w.rdb.HGetAll(t.Context(), key).Val(), map[string]string{"tenant": tenant, "title": "Mug", "price": "4.50"}
		if !maps.Equal(got, want) {
			t.Errorf("the refreshed hash is %v, want %v", got, want)
		}
	})
}

// A job is due again if the digest of its settings has changed, which now covers parts, sources and loaders.
func TestStoredJobsOfNewKindsOfKeyspaceAreNotDueAgain(t *testing.T) {
	eachRelease(t, v2, func(t *testing.T, r release) {
		// The digest has the loader's URL, with the port of the recording. Status sends it no request.
		status := storedWorld(t, r).with("APP_URL="+r.readLines(t, "app.txt")[0]).json(0, "status")
		for name, done := range map[string]string{"customer": "3", "offer": "2", "card": "3", "page": "3"} {
			t.Run(name, func(t *testing.T) { expectDone(t, status, name, "prewarm", done) })
		}
		expectDone(t, status, "item", "bloom", "10")
	})
}

func TestStoredFilterInPartsAnswers(t *testing.T) {
	eachRelease(t, v2, func(t *testing.T, r release) {
		w := storedWorld(t, r)
		expect(t, w.json(0, "bloom test item:1 item:2 item:3 item:4 item:5 item:10 item:11 item:777"),
			map[string]string{"#.answer": `["maybe","maybe","maybe","maybe","maybe","maybe","absent","absent"]`})
		expect(t, keyspaceIn(w.json(0, "status"), "item").Get("filter"),
			map[string]string{"present": "true", "sealed": "true", "parts": "4", "ids": "10"})

		items := openCache[struct{}](w, client.Options{Keyspace: "item"})
		expectGet(t, items, "5", struct{}{}, nil)
		expectGet(t, items, "777", struct{}{}, client.ErrNotFound)
	})
}

func TestStoredSuspendedFilterIsUnsure(t *testing.T) {
	eachRelease(t, v2, func(t *testing.T, r release) {
		w := storedWorld(t, r)
		expect(t, w.json(0, "bloom test listing:777"), map[string]string{"0.answer": `"unlikely"`})
		reason := w.rdb.HGet(t.Context(), "stoker:{listing}:bloom:info", "suspended").Val()
		expect(t, keyspaceIn(w.json(0, "status"), "listing").Get("filter"),
			map[string]string{"present": "true", "sealed": "false", "added": "0", "reason": `"` + reason + `"`})
	})
}

func TestStoredScheduledPinIsListedAndBegins(t *testing.T) {
	eachRelease(t, v2, func(t *testing.T, r release) {
		w := storedWorld(t, r)
		pins := w.json(0, "hot list --scheduled")
		expect(t, pins, map[string]string{"#.key": `["product:7"]`})
		within(t, "the pin's time", pins.Get("0.at"), 9*day, 11*day)
		at := pins.Get("0.at").Time()
		early, length := at.Sub(pins.Get("0.warm_from").Time()), pins.Get("0.until").Time().Sub(at)
		if early < 2*time.Minute || early > time.Hour || length != 3*time.Hour {
			t.Errorf("the pin is %s, want it to warm some minutes early and to last 3 hours", pins.Raw)
		}

		// Only the score says when warming starts.
		const scheduled = "stoker:{product}:hot:scheduled"
		member := w.rdb.ZRange(t.Context(), scheduled, 0, 0).Val()[0]
		testenv.Must(t, w.rdb.ZIncrBy(t.Context(), scheduled, -(10*day).Seconds(), member).Err())
		w.remove("product:7")
		w.run(0, "resume")
		w.start("run")
		testenv.Eventually(t, "the pinned key to be filled", func() bool { return strings.Contains(w.value("product:7"), "茶 7") })
		within(t, "the end of the pin", w.json(0, "inspect product:7").Get("hot.pinned_until"), 9*day, 11*day)
	})
}

func TestStatusShowsAReleasedDaemonsHoldAndFollowers(t *testing.T) {
	eachRelease(t, v2, func(t *testing.T, r release) {
		w := storedWorld(t, r)
		w.load("daemon.txt", time.Hour)
		status := w.json(0, "status")
		if legacy := keyspaceIn(status, "legacy"); legacy.Get("held").String() == "" {
			t.Errorf("legacy is %s, want it held", legacy.Raw)
		}
		owner := status.Get("instances.0.owner").Raw
		for _, name := range []string{"listing", "customer"} { // Each server has a lease.
			expect(t, keyspaceIn(status, name), map[string]string{"follow.follower": owner})
		}
	})
}

func TestRetireRemovesWhatTheReleaseStored(t *testing.T) {
	eachRelease(t, v2, func(t *testing.T, r release) {
		w := storedWorld(t, r)
		expect(t, w.json(0, "retire product"), map[string]string{"unwrapped": "3", "entries": "11"})
		for _, name := range []string{"item", "customer"} {
			w.run(0, "retire "+name)
		}
		if left := w.keys("stoker:*product*", "stoker:*item*", "stoker:*customer*"); len(left) > 0 {
			t.Errorf("retire left %q", left)
		}
		if w.rdb.SIsMember(t.Context(), "stoker:shard:{0}:followed", "customer").Val() {
			t.Error("customer is still in the followed set")
		}
	})
}
