package main

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/testenv"
)

// cacheAs has an app cache the first n products.
func cacheAs(t *testing.T, r *testenv.Rig, n int, command func(key string, id int) []any) {
	for id := 1; id <= n; id++ {
		testenv.Must(t, r.App.Do(t.Context(), command(fmt.Sprint("product:", id), id)...).Err())
	}
}

func as(format string) func(string, int) []any {
	return func(key string, id int) []any {
		return []any{"set", key, strings.ReplaceAll(format, "ID", fmt.Sprint(id)), "ex", 3600}
	}
}

const plainRow = `{"id":ID,"name":"pID"}`

func TestACacheThatIsNotAsConfiguredIsHeld(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		settings string
		entry    func(string, int) []any
		cause    string
	}{
		"pickles":                    {"", as("\x80\x05\x95\x10ID"), "Python pickle"},
		"hashes":                     {"", func(key string, id int) []any { return []any{"hset", key, "id", id} }, "not a Redis string"},
		"lists":                      {"", func(key string, id int) []any { return []any{"rpush", key, id} }, "not a Redis string"},
		"arrays":                     {"", as(`["com.example.Item",{"id":ID}]`), "not a JSON object"},
		"other members":              {"", as(`{"payload":{"id":ID},"v":3}`), "none of the query's columns"},
		"one more member":            {"", as(`{"id":ID,"name":"pID","avatar":"a"}`), `the member "avatar", which the query lacks`},
		"another format's envelopes": {"", as(`{"data":{"id":ID},"expireTime":1893456000000}`), "another format's envelope"},
		"plain for one form":         {"mode = \"logical\"\nformat { preset = \"hmdp\" }", as(plainRow), `mode is "logical"`},
		"plain for any form":         {`mode = "logical"`, as(plainRow), "mixed_forms = true"},
		"envelopes for one form":     {`format { preset = "hmdp" }`, as(`{"data":{"id":ID},"expireTime":1}`), `mode is "ttl"`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := testenv.New(t, products(`ttl = "1h"`, "prewarm {}", tc.settings))
			r.Products(20)
			cacheAs(t, r, 6, tc.entry)
			before := changesTo(t, r)
			for _, command := range []string{"prewarm", "refresh product:1 product:20", "audit --repair"} {
				contains(t, stoker(t, r.Path, exitFailed, strings.Fields(command)...), "held", tc.cause)
			}
			if changesTo(t, r) != before {
				t.Error("something was written")
			}
			contains(t, stoker(t, r.Path, exitDone, "prewarm", "--force"), "14 filled")
		})
	}
}

func TestAFewOddEntriesAndKeysForSomethingElseHoldNothing(t *testing.T) {
	t.Parallel()
	r := testenv.New(t, products(`ttl = "1h"`, "prewarm {}"))
	r.Products(20)
	cacheAs(t, r, keyspace.ManyEntries-1, as("not JSON"))
	for i := range 100 {
		r.App.RPush(t.Context(), fmt.Sprint("product:top", i), 1)
	}
	contains(t, stoker(t, r.Path, exitDone, "prewarm"), "16 filled")
}

func TestTextIDsAreJudgedWhetherOrNotOneIsANumber(t *testing.T) {
	t.Parallel()
	r := testenv.New(t, products(`ttl = "1h"`, "prewarm {}"))
	r.DB.Do("CREATE TABLE product (id VARCHAR(20) PRIMARY KEY, name TEXT)")
	r.DB.Do("INSERT INTO product VALUES ('1', 'p1'), ('1u', ''), ('2u', ''), ('3u', ''), ('4u', ''), ('5u', ''), ('6u', '')")
	cacheAs(t, r, 1, as(plainRow))
	cacheAs(t, r, 6, func(key string, _ int) []any { return []any{"set", key + "u", "\x80\x05\x95\x10"} })
	contains(t, stoker(t, r.Path, exitFailed, "prewarm"), "held", "Python pickle")
}

func TestCachedAnswersOfNoRowHoldNothing(t *testing.T) {
	t.Parallel()
	r := testenv.New(t, products(`ttl = "1h"`, "prewarm {}"))
	r.Products(3)
	cacheAs(t, r, 6, func(key string, _ int) []any { return []any{"set", key + "00", "null"} })
	contains(t, stoker(t, r.Path, exitDone, "prewarm"), "3 filled")
}

func TestOneForcedEnvelopeEndsNoHold(t *testing.T) {
	t.Parallel()
	r := testenv.New(t, products(`ttl = "1h"`, `mode = "logical"`, "prewarm {}"))
	r.Products(20)
	cacheAs(t, r, 6, as(plainRow))
	stoker(t, r.Path, exitDone, "refresh", "--force", "product:20")
	contains(t, stoker(t, r.Path, exitFailed, "prewarm"), "held")
}

func TestKeysDeletedDuringAHoldAreRestoredAfterIt(t *testing.T) {
	t.Parallel()
	r := testenv.New(t, quickSweeps+products(`ttl = "1h"`, "restore = true", "prewarm {}"))
	r.Products(9)
	daemon := r.Start("run")
	daemon.Await("prewarm", "9 filled")
	cacheAs(t, r, 8, as("\x80\x05\x95\x10ID"))
	daemon.Await("is held")
	r.App.Del(t.Context(), "product:1", "product:2", "product:3", "product:4", "product:5", "product:6", "product:7")
	awaitStatus(t, r, "product: held", "entries    1:")                         // Stoker's own is withdrawn
	r.App.Set(t.Context(), "product:8", `{"id":8,"name":"p8"}`, 10*time.Minute) // with Stoker's TTL it could be withdrawn too
	awaitValue(t, r, "product:1", codec.Plain, `{"id":1,"name":"p1"}`)
}

func TestStokersOwnKeysSayNothingOfHowTheAppSpellsAUUID(t *testing.T) {
	t.Parallel()
	r := testenv.New(t, quickSweeps+products(`ttl = "1h"`, `mode = "logical"`, "prewarm {}", "bloom {}"))
	r.DB.Do("CREATE TABLE product (id CHAR(32) PRIMARY KEY, name TEXT)")
	const expired = `{"expire_time":1,"value":{"name":"real"}}`
	var entries []any
	for i := range 60 {
		r.DB.Do("INSERT INTO product VALUES (?, 'real')", fmt.Sprintf("a%031x", i))
		entries = append(entries, fmt.Sprintf("product:a0000000-0000-0000-0000-%012x", i), expired)
	}
	daemon := r.Start("run")
	daemon.Await("prewarm", "60 filled")
	daemon.Await("bloom", "done")
	r.App.MSet(t.Context(), entries...)
	awaitStatus(t, r, "held", "no cached id matches a row")
	testenv.Eventually(t, "the filter to refuse nothing", func() bool {
		var out testenv.Buffer
		run(t.Context(), []string{"--config", r.Path, "bloom", "test", entries[0].(string)}, &out, &out)
		return strings.Contains(out.String(), "unfiltered")
	})
	for i := 0; i < len(entries); i += 2 {
		if got := r.Entry(entries[i].(string)); got.Form == codec.Marker {
			t.Fatalf("%s now holds %q", entries[i], got.Raw)
		}
	}
}

func TestAQueryThatFailsIsAProblemWhileNothingIsDue(t *testing.T) {
	t.Parallel()
	r := testenv.New(t, products(`ttl = "1h"`, "restore = true"))
	r.Start("run")
	awaitStatus(t, r, "product: format: failing", "1146")
}

func TestAPrewarmWhoseIDsHaveNoRowsIsAProblem(t *testing.T) {
	t.Parallel()
	r := testenv.New(t, products(`ttl = "1h"`, `prewarm { ids = "SELECT id + 100 FROM product" }`))
	r.Products(3)
	r.Start("run")
	awaitStatus(t, r, "product: prewarm: none of the ids has a row")
}

func TestEntriesInTheWrongFormAreRewrittenOnRequest(t *testing.T) {
	t.Parallel()
	r := testenv.New(t, products(`ttl = "1h"`, `format { preset = "hmdp" }`))
	r.Products(6)
	cacheAs(t, r, 6, as(`{"data":`+plainRow+`,"expireTime":1}`))
	contains(t, stoker(t, r.Path, exitFailed, "audit"), "6 in the wrong form", "--repair rewrites it")
	contains(t, stoker(t, r.Path, exitDone, "audit", "--all", "--repair", "--force"), "6 repaired")
	contains(t, stoker(t, r.Path, exitDone, "audit", "--repair"), "6 matching\n")
}

func awaitStatus(t *testing.T, r *testenv.Rig, parts ...string) {
	t.Helper()
	var out string
	defer func() {
		if t.Failed() {
			t.Log(out)
		}
	}()
	testenv.Eventually(t, fmt.Sprint("status to say ", parts), func() bool {
		out = stoker(t, r.Path, exitDone, "status")
		time.Sleep(50 * time.Millisecond) // or the polling would be most of Redis's work
		return testenv.HasAll(out, parts...)
	})
}

const quickSweeps = "scan { interval = \"100ms\" }\n"

func TestADaemonHoldsAKeyspaceUntilTheCauseIsGone(t *testing.T) {
	t.Parallel()
	r := testenv.New(t, quickSweeps+products(`ttl = "1h"`, "restore = true", "prewarm {}", "bloom {}"))
	r.Products(20)
	cacheAs(t, r, 8, as("\x80\x05\x95\x10ID"))
	daemon := r.Start("run")
	daemon.Await("bloom", "done") // whose ids are right, whatever the values are
	awaitStatus(t, r, "product: held", "Python pickle")

	// An empty cache says nothing of what the app reads.
	for id := 1; id <= 8; id++ {
		r.App.Del(t.Context(), fmt.Sprint("product:", id))
	}
	awaitStatus(t, r, "product: held", "entries    0\n")
	if keys := r.App.Keys(t.Context(), "product:*").Val(); len(keys) > 0 || daemon.Logged("is held") != 1 {
		t.Fatalf("%v were written, or the hold was not logged once", keys)
	}

	cacheAs(t, r, 1, as(plainRow))
	daemon.Await("no longer held")
	daemon.Await("prewarm", "19 filled")
}

func TestIDsThatMatchNoRowHoldEntriesAndFilter(t *testing.T) {
	t.Parallel()
	r := testenv.New(t, quickSweeps+products(`ttl = "1h"`, `mode = "logical"`, "prewarm {}", "bloom {}"))
	r.DB.Do("CREATE TABLE product (id BINARY(16) PRIMARY KEY, name TEXT)")
	const expired = `{"expire_time":1,"value":{"name":"real"}}`
	var keys []string
	for i := range 30 {
		r.DB.Do("INSERT INTO product VALUES (UNHEX(?), 'real')", fmt.Sprintf("a%031x", i))
		keys = append(keys, fmt.Sprintf("product:a0000000-0000-0000-0000-%012x", i))
		r.App.Set(t.Context(), keys[i], expired, 0)
	}
	daemon := r.Start("run")
	awaitStatus(t, r, "held", "no cached id matches a row", "30 envelopes")
	daemon.Stop()
	for _, key := range keys {
		if got := r.Entry(key).Raw; got != expired {
			t.Fatalf("%s now holds %q", key, got)
		}
	}
	contains(t, stoker(t, r.Path, exitDone, "bloom", "test", keys[0]), "unfiltered")
	contains(t, stoker(t, r.Path, exitFailed, "bloom", "rebuild"), "held")
}

func TestWorkThatFailsIsAProblemUntilItWorksAgain(t *testing.T) {
	t.Parallel()
	r := testenv.New(t, quickSweeps+products(`ttl = "1h"`))
	r.Products(1)
	r.DB.Do("RENAME TABLE product TO gone")
	r.App.Set(t.Context(), "product:1", `{"expire_time":`+fmt.Sprint(time.Now().Unix())+`,"value":{}}`, 0)
	r.Start("run")
	awaitStatus(t, r, "product: refresh: failing", "1146")
	r.DB.Do("RENAME TABLE gone TO product")
	testenv.Eventually(t, "the problem to end", func() bool { return !strings.Contains(stoker(t, r.Path, exitDone, "status"), "failing") })
}

func TestAReloadThatEndsPromotionHasTheKeysUnwrapped(t *testing.T) {
	t.Parallel()
	before := products(`ttl = "1h"`, "hotkey {}")
	for name, after := range map[string]string{
		"in place": products(`ttl = "1h"`, `hotkey { promote = "in_place" }`),
		"no block": products(`ttl = "1h"`),
		"renamed":  strings.Replace(before, `keyspace "product"`, `keyspace "item"`, 1),
		"removed":  strings.NewReplacer(`keyspace "product"`, `keyspace "item"`, "product:", "item:").Replace(before),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := testenv.New(t, before)
			r.Products(1)
			cacheAs(t, r, 1, as(plainRow))
			stoker(t, r.Path, exitDone, "hot", "pin", "product:1")
			daemon := r.Start("run")
			awaitValue(t, r, "product:1", codec.Envelope, `{"id":1,"name":"p1"}`)
			r.Configure(after)
			daemon.Signal(syscall.SIGHUP)
			testenv.Eventually(t, "the plain value", func() bool {
				return r.App.GetRange(t.Context(), "product:1", 0, -1).Val() == `{"id":1,"name":"p1"}`
			})
		})
	}
}
