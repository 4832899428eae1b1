package main

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/observe/status"
	"github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/internal/testenv"
	"github.com/cache-stoker/stoker/internal/testenv/servers"
)

// cards is a keyspace over testenv.Products that has no query.
const cards = `
keyspace "card" {
	key = "card:<id>"
	follow {
		action = "delete"
		table "product" {}
	}
}
`

// withBinlog returns a rig with three products, on a server that has a binlog.
func withBinlog(t *testing.T, hcl string) *testenv.Rig {
	r := testenv.With(t, testenv.DatabaseOn(t, testenv.MySQL(t, servers.Binlog()...)), redisconn.Standalone, hcl)
	r.Products(3)
	return r
}

// awaitWell returns a status once the daemon's page says that all is well.
func awaitWell(t *testing.T, r *testenv.Rig, daemon *testenv.Process, parts ...string) string {
	t.Helper()
	awaitServed(t, daemon, "/", append(parts, "All is well", "up to date")...)
	return stoker(t, r.Path, exitDone, "status")
}

// awaitServed returns the first answer of a daemon's HTTP server that has every part.
func awaitServed(t *testing.T, daemon *testenv.Process, path string, parts ...string) (body string) {
	t.Helper()
	url := daemon.Stderr.URL(t) + path
	defer func() {
		if t.Failed() {
			t.Log(body)
		}
	}()
	testenv.Eventually(t, fmt.Sprintf("%s with %q", path, parts), func() bool {
		_, body = testenv.Get(t, url)
		time.Sleep(50 * time.Millisecond) // or the polling would be most of the daemon's work
		return testenv.HasAll(body, parts...)
	})
	return body
}

func TestStatusShowsAFollowerThroughChangesAndAResync(t *testing.T) {
	t.Parallel()
	r := withBinlog(t, products(`ttl = "1h"`, "follow {}")+cards)
	contains(t, stoker(t, r.Path, exitDone, "status"), "product: the follower is down: it has not started", "card: the follower is down", "position none yet")

	daemon := r.Start("run")
	contains(t, awaitWell(t, r, daemon, "Coming expiries"), "up to date; action refresh", "up to date; action delete", "follower, leader product", "not needed")
	r.DB.Do("UPDATE product SET name = 'secret'")
	awaitServed(t, daemon, "/metrics", `stoker_follow_behind{keyspace="product"} 0`, `stoker_follow_keys_total{keyspace="card"} 3`,
		`stoker_follow_file_number{keyspace="card"} `, `stoker_job_due{keyspace="card",kind="resync"} 0`)
	contains(t, stoker(t, r.Path, exitDone, "status"), "1 event, 3 keys, 0 resyncs")
	var report status.Report
	testenv.Must(t, json.Unmarshal([]byte(stoker(t, r.Path, exitDone, "status", "--json")), &report))
	for _, ks := range report.Keyspaces {
		if f := ks.Follow; f.Follower != report.Instances[0].Owner || f.File == "" || f.Offset == 0 || f.LagSeconds == nil || ks.Jobs[0].Due != "" {
			t.Errorf("got %+v with %+v", ks, f)
		}
	}

	r.App.Set(t.Context(), "card:9", "old", 0) // which no event has named
	r.DB.Do("TRUNCATE product")
	awaitServed(t, daemon, "/", "card: a resync is running, and any entry may be stale until it ends: ")
	contains(t, awaitWell(t, r, daemon), "1 resync", "1 deleted")
}

func TestAFollowerThatCannotStartIsAProblemWithItsCause(t *testing.T) {
	t.Parallel()
	r := testenv.With(t, testenv.DatabaseOn(t, testenv.MySQL(t, "--skip-log-bin")), redisconn.Standalone, cards)
	r.Products(1)
	daemon := r.Start("run")
	awaitStatus(t, r, "card: the follower is behind: it has not started", "follow: failing", "log_bin")
	if metrics := awaitServed(t, daemon, "/metrics", `stoker_follow_behind{keyspace="card"} 1`); strings.Contains(metrics, "stoker_follow_lag_seconds") {
		t.Error("a lag that was never measured is exported")
	}
}

func TestPauseStopsTheFollowerAndResumeAppliesWhatWasCommitted(t *testing.T) {
	t.Parallel()
	r := withBinlog(t, products(`ttl = "1h"`, "follow {}")+cards)
	stoker(t, r.Path, exitDone, "refresh", "product:1")
	r.App.HSet(t.Context(), "card:1", "name", "p1")
	daemon := r.Start("run")
	awaitWell(t, r, daemon)

	stoker(t, r.Path, exitDone, "pause")
	daemon.Await("paused")
	r.DB.Do("UPDATE product SET name = 'new' WHERE id = 1")
	awaitServed(t, daemon, "/metrics", `stoker_follow_behind{keyspace="card"} 1`) // so a running follower would have had time
	contains(t, stoker(t, r.Path, exitDone, "status"), "card: the follower is paused: changes of the last", "0 events")
	if r.Entry("product:1").Value != `{"id":1,"name":"p1"}` || r.App.Exists(t.Context(), "card:1").Val() == 0 {
		t.Fatal("a change was applied during the pause")
	}

	stoker(t, r.Path, exitDone, "resume")
	awaitValue(t, r, "product:1", codec.Plain, `{"id":1,"name":"new"}`)
	testenv.Eventually(t, "the delete", func() bool { return r.App.Exists(t.Context(), "card:1").Val() == 0 })
	if out := awaitWell(t, r, daemon); strings.Count(out, "0 resyncs") != 2 {
		t.Errorf("it did not go on from its position:\n%s", out)
	}
}

func TestADryRunFollowsAndWritesNothing(t *testing.T) {
	t.Parallel()
	r := withBinlog(t, products(`ttl = "1h"`, "bloom {}", "restore = true", "follow {}")+cards)
	r.App.Set(t.Context(), "product:1", `{"id":1,"name":"p1"}`, time.Hour)
	r.App.HSet(t.Context(), "card:1", "name", "p1")
	changes := func() int64 {
		info, err := redisconn.ReadInfo(t.Context(), r.App, "persistence")
		testenv.Must(t, err)
		return info.Int("rdb_changes_since_last_save")
	}
	before, daemon := changes(), r.Start("run", "--dry-run")
	daemon.Await("following the binlog")
	r.DB.Do("INSERT INTO product VALUES (4, 'secret')")
	r.DB.Do("UPDATE product SET name = 'secret' WHERE id = 1")
	daemon.Await("would write", "product", "1 refreshed")
	daemon.Await("would write", "card", "1 deleted")
	r.DB.Do("TRUNCATE product")
	daemon.Await("resynced", "product")
	daemon.Await("resynced", "card")
	daemon.Stop()
	if after := changes(); before != 2 || after != before || daemon.Logged("secret") > 0 {
		t.Errorf("Redis counts %d changes, and %d before the dry run; or a value was logged", after, before)
	}
}

func TestReportsWorkWhenNoKeyspaceHasAQuery(t *testing.T) {
	t.Parallel()
	r := withBinlog(t, cards)
	r.App.HSet(t.Context(), "card:1", "name", "secret")
	contains(t, stoker(t, r.Path, exitDone, "status"), "1, counted", "values cannot be compared")
	contains(t, stoker(t, r.Path, exitDone, "inspect", "card:1"), "opaque: only its app writes it", "yes, with action delete")
	contains(t, stoker(t, r.Path, exitDone, "inspect", "card:2", "--json"), `"form": "missing"`, `"follow": "delete"`)

	daemon := r.Start("run")
	contains(t, awaitWell(t, r, daemon), "all is well", "up to date", "follower", "leader card")
	page := awaitServed(t, daemon, "/", "All is well", "up to date", "card:&lt;id&gt;", "only the follower vouches for them")
	metrics := awaitServed(t, daemon, "/metrics", `stoker_follow_lag_seconds{keyspace="card"}`)
	if strings.Contains(page, "Hot keys") || strings.Contains(metrics, "stoker_ttl_seconds") {
		t.Errorf("hot keys or a ttl are assumed:\n%s\n%s", page, metrics)
	}
}

func TestCommandsSayThatAKeyspaceHasNoQuery(t *testing.T) {
	t.Parallel()
	alone, mixed := unreachable(t, cards), unreachable(t, products(`ttl = "1h"`)+cards)
	for _, args := range []string{
		"prewarm card", "bloom rebuild card", "hot list card", "refresh card:1", "bloom test card:1", "hot pin card:1", "hot unpin card:1",
	} {
		contains(t, stoker(t, mixed, exitMisused, strings.Fields(args)...), `keyspace "card" has no query`)
	}
	for _, args := range []string{"prewarm", "bloom rebuild", "hot list"} {
		contains(t, stoker(t, alone, exitMisused, strings.Fields(args)...), "no keyspace has a query")
	}
	contains(t, stoker(t, mixed, exitMisused, "audit", "cart"), "the configuration has product, card")
}
