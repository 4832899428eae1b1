package release

import (
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/cache-stoker/stoker/internal/testenv"
)

// daemonKeys are the keys that last only seconds without their daemon.
var daemonKeys = []string{
	"stoker:instances*", "stoker:*:lease:steward", "stoker:shard:*:lease*", "stoker:shard:*:hitrate",
	"stoker:group:*", "stoker:lease:follower:*",
}

// TestSnapshotsLoad records them first, with -record. It is the only test that is not parallel, so it
// ends before any other reads them.
func TestSnapshotsLoad(t *testing.T) {
	for _, r := range underTest(t) {
		if *record != "" {
			w := privateWorld(t, r)
			w.recordDaemon()
			w.recordCommands()
		}
		storedWorld(t, r).load("daemon.txt", 0)
	}
}

// recordDaemon runs a daemon until it has done each kind of its work, and writes daemon.txt.
func (w *world) recordDaemon() {
	t, ctx := w.t, w.t.Context()
	w.run(0, "prewarm product") // before the daemon's audit, which then has entries to count
	w.run(0, "refresh product:404 stock:1 shop:1 shop:404")
	// What a careless app leaves: a stale entry, an orphan, bytes that are not JSON, and a lock with no TTL.
	testenv.Must(t, w.rdb.MSet(ctx, "review:1", `{"id":1,"stars":1}`, "review:9", `{"id":9,"stars":1}`, "review:2", "five stars", "review:3:updating", "1").Err())
	if w.since(v2) {
		w.spoilLegacy()
	}

	daemon := w.start("run")
	await := func(what string, holds func(status gjson.Result) bool) {
		testenv.Eventually(t, what, func() bool {
			for range 200 { // makes the key hot, and gives the daemon a hit rate
				w.rdb.Get(ctx, "product:3")
			}
			return holds(w.json(0, "status"))
		})
	}
	await("the jobs to end", func(status gjson.Result) bool {
		return status.Get(`keyspaces.#.jobs|@flatten|#(due!="")#|#`).Int() == 0
	})
	if w.since(v2) {
		await("the followers to start, and the hold", func(status gjson.Result) bool {
			return status.Get(`keyspaces.#(follow.state=="current")#|#`).Int() == 3 && keyspaceIn(status, "legacy").Get("held").Exists()
		})
		w.sql("UPDATE customer SET name = 'Bea' WHERE id = 2", "ALTER TABLE customer ADD note TEXT")
		await("a resync", func(status gjson.Result) bool { return jobIn(status, "customer", "resync").Get("last").IsObject() })
	}
	w.run(0, "hot pin --for 30d product:1 product:2")
	await("a sweep that sees three promotions", func(status gjson.Result) bool {
		return keyspaceIn(status, "product").Get("census.envelopes").Int() == 3
	})

	w.configure("not a configuration")
	daemon.signal(syscall.SIGHUP)
	testenv.Eventually(t, "the daemon to tell of the refused reload", func() bool {
		heartbeats := w.keys("stoker:instances:*")
		return len(heartbeats) == 1 && gjson.Get(w.rdb.Get(ctx, heartbeats[0]).Val(), "problems").Exists()
	})
	w.configure(w.readFixture(t, "shop.hcl"))
	testenv.Must(t, w.rdb.Set(ctx, "price:2", `{"expire_time":1,"value":{}}`, 0).Err()) // gives it something to refresh
	await("the daemon's rates", func(status gjson.Result) bool {
		return status.Get("hit_rate").Float() > 0 && status.Get("per_second.refreshes.price").Float() > 0
	})
	w.save("daemon.txt", daemonKeys...)
	if w.since(v2) { // The daemon stops during the 5 s for which a resync waits.
		w.sql("TRUNCATE account")
		await("a resync to be due", func(status gjson.Result) bool { return jobIn(status, "account", "resync").Get("due").String() != "" })
	}
	daemon.signal(syscall.SIGTERM)
	daemon.exits(0)
}

// recordCommands adds what commands store, and writes redis.txt.
func (w *world) recordCommands() {
	t, ctx := w.t, w.t.Context()
	w.run(0, "hot unpin product:2") // It has now cooled, and no daemon is there to unwrap it.
	if w.since(v2) {
		w.writeLines(t, "app.txt", []string{w.appURL})
		w.remove("legacy:*")
		w.run(0, "bloom rebuild product") // The daemon suspended it on stopping.
		w.run(0, "hot pin --for 3h --at "+time.Now().Add(10*day).UTC().Format(time.RFC3339)+" product:7")
	}
	testenv.Must(t, w.rdb.SAdd(ctx, "stoker:{product}:bloom:added", "product:9000").Err())
	w.run(0, "pause")

	w.sql("DROP TABLE ledger")
	w.run(1, "prewarm ledger")

	prewarm := w.with("QUERIES_PER_SECOND=1").start("prewarm", "order")
	testenv.Eventually(t, "a checkpoint", func() bool { return w.ordersDone() > 0 })
	prewarm.signal(syscall.SIGTERM)
	prewarm.exits(1)

	// Without the orders that were filled, the fixture is short, and a prewarm that starts afresh shows.
	// The streams of reports lapse within seconds, and hold nothing, since no Go client ran.
	w.remove(append([]string{"order:*", "stoker:*:reports"}, daemonKeys...)...)
	w.save("redis.txt", "*")
}

// save writes a snapshot, less the name of the machine that recorded it.
func (w *world) save(name string, patterns ...string) {
	host, err := os.Hostname()
	testenv.Must(w.t, err)
	lines := w.snapshot(patterns...)
	for i, line := range lines {
		lines[i] = strings.ReplaceAll(line, host+":", "host:")
	}
	w.writeLines(w.t, name, lines)
}

// ordersDone reads how far the prewarm of the orders has come, in the release's own layout.
func (w *world) ordersDone() int64 {
	return gjson.Get(w.rdb.HGet(w.t.Context(), "stoker:{order}:job:prewarm", "unfinished").Val(), "done").Int()
}
