package main

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/coord/lease"
	"github.com/cache-stoker/stoker/internal/engine"
	"github.com/cache-stoker/stoker/internal/entries/outcome"
	"github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/internal/testenv"
)

func TestCommandsWorkWithNoDaemon(t *testing.T) {
	testenv.Topologies(t, func(t *testing.T, topology redisconn.Topology) {
		r := testenv.On(t, topology, products(`ttl = "1h"`, `mode = "logical"`, "prewarm {}", "bloom { false_positive_rate = 0.000001 }"))
		r.Products(1200)
		do := func(code int, args string) string { return stoker(t, r.Path, code, strings.Fields(args)...) }

		contains(t, do(exitDone, "prewarm"), "product: 1200 filled in ", "keys/s")
		var report []written
		testenv.Must(t, json.Unmarshal([]byte(do(exitDone, "prewarm product --json")), &report))
		if len(report) != 1 || report[0].Keys != (outcome.Counts{outcome.Present: 1200}) {
			t.Errorf("got %+v", report)
		}
		contains(t, do(exitDone, "prewarm --overwrite"), "1200 refreshed")

		contains(t, do(exitDone, "bloom test product:1"), "unfiltered")
		do(exitDone, "bloom rebuild")
		contains(t, do(exitDone, "bloom test product:1200 product:9999"), "product:1200  maybe\n", "product:9999  unlikely\n")

		r.DB.Do("UPDATE product SET name = 'new' WHERE id = 1")
		r.DB.Do("DELETE FROM product WHERE id = 2")
		contains(t, do(exitDone, "refresh product:1 product:2 product:1"), "1 refreshed, 1 nulled")
		if one, two := r.Entry("product:1"), r.Entry("product:2"); one.Value != `{"id":1,"name":"new"}` || two.Form != codec.Marker {
			t.Errorf("got %s and %s", one.Raw, two.Raw)
		}
		r.App.Set(t.Context(), "product:3:updating", "1", 0)
		contains(t, do(exitFailed, "refresh product:3 product:007"), "1 stuck lock", "1 foreign id")

		do(exitDone, "hot pin product:3 --for 2d30m")
		contains(t, do(exitDone, "hot list"), "product:3", "pinned for 2d")
		out := do(exitDone, "inspect product:3")
		if contains(t, out, "envelope", "held with no TTL", "maybe", "yes,"); strings.Contains(out, "p3") {
			t.Errorf("the value is shown:\n%s", out)
		}
		do(exitDone, "hot unpin product:3")
		var in engine.Inspection
		testenv.Must(t, json.Unmarshal([]byte(do(exitDone, "inspect product:3 --json")), &in))
		if in.Hot != nil || in.TTL != -1 || in.LockTTL != -1 || time.Until(in.Expiry) < 50*time.Minute {
			t.Errorf("got %+v", in)
		}
	})
}

func TestDryRunsWriteNothing(t *testing.T) {
	t.Parallel()
	r := testenv.New(t, products(`ttl = "1h"`, "prewarm {}", "bloom {}", "hotkey {}"))
	r.Products(10)
	r.App.Set(t.Context(), "product:1", `{"expire_time":1,"value":{"id":1,"name":"old"}}`, 0)
	changes := func() string {
		info, err := redisconn.ReadInfo(t.Context(), r.App, "persistence")
		testenv.Must(t, err)
		return info["rdb_changes_since_last_save"]
	}
	before := changes()
	for args, want := range map[string]string{
		"prewarm": "9 filled, 1 present", "prewarm --overwrite": "1 refreshed, 9 filled", "refresh product:1": "1 refreshed",
		"bloom rebuild": "10 ids", "hot pin product:1": "pinned", "pause": "paused",
	} {
		contains(t, stoker(t, r.Path, exitDone, strings.Fields(args+" --dry-run")...), want, "nothing was written")
	}
	daemon := r.Start("run", "--dry-run")
	daemon.Await("would write", "1 refreshed")
	daemon.Await("bloom", "done")
	daemon.Stop()
	if after := changes(); before != "1" || after != before {
		t.Errorf("Redis counts %s changes, and %s before the dry runs", after, before)
	}
}

func TestPrewarmByHandWaitsForTheHolderOfTheLease(t *testing.T) {
	t.Parallel()
	r := testenv.New(t, products(`ttl = "1h"`))
	r.Products(10)
	_, l, err := lease.Acquire(t.Context(), r.App, "stoker:{product}:lease:prewarm", "web-1:42")
	testenv.Must(t, err)
	p := r.Start("prewarm", "product")
	p.Await("waiting for web-1:42")
	if r.Entry("product:1").Form != codec.Missing {
		t.Error("it did not wait")
	}
	l.Release()
	if code := p.Wait(); code != exitDone || r.Entry("product:1").Form != codec.Plain {
		t.Errorf("exit code %d", code)
	}
}

func TestQueryThatDoesNotFitIsAConfigError(t *testing.T) {
	t.Parallel()
	r := testenv.New(t, products(`ttl = "1h"`, `id_column = "sku"`))
	r.Products(1)
	contains(t, stoker(t, r.Path, exitMisused, "prewarm", "product"), "sku")
}

func TestKeysReachTheTerminalAsText(t *testing.T) {
	t.Parallel()
	r := testenv.New(t, products(`ttl = "1h"`, "bloom {}"))
	key := "product:\x1b]0;owned\a\n"
	for _, args := range [][]string{{"hot", "pin", key}, {"hot", "list"}, {"inspect", key}, {"bloom", "test", key}} {
		out := stoker(t, r.Path, exitDone, args...)
		if contains(t, out, `\x1b]0;owned\a\n`); strings.ContainsAny(out, "\x1b\a") {
			t.Errorf("%q", out)
		}
	}
}

func TestProgressOffATerminalIsPlainLines(t *testing.T) {
	var out strings.Builder
	m := startMeter(t.Context(), &out, "product", 1000, nil)
	m.show(1500, 4000) // too soon
	m.start, m.printed = m.start.Add(-1000*time.Second), m.printed.Add(-lineEvery)
	m.show(3000, 4000)
	m.stop()
	if got := out.String(); !strings.HasPrefix(got, "product: 3000 of 4000 keys (75%), 2 keys/s, 8m 2") || strings.Count(got, "\n") != 1 {
		t.Errorf("got %q", got)
	}
}
