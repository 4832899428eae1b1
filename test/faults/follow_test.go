//go:build faults

package faults

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"maps"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/cache-stoker/stoker/internal/coord/fleet"
	"github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/internal/testenv"
	"github.com/cache-stoker/stoker/internal/testenv/servers"
	"github.com/cache-stoker/stoker/internal/worker/follow"
)

var soak = flag.Duration("soak", 0, "repeat the faults of TestFollow for this long, and log the daemon's memory")

const followedPages = `
	keyspace "page" {
		key = "page:<id>"
		follow {
			action = "delete"
			table "product" {}
		}
	}`

func pageKey(id int) string { return fmt.Sprint("page:", id) }

func (a *app) readPage(id int) {
	if version, err := a.version(a.w.product, id); err == nil {
		a.rdb.SetNX(a.w.ctx, pageKey(id), version, time.Hour)
	}
}

// pagesMatchRows allows a page to be old only if a resync has cut its TTL. It deletes those.
func (w *world) pagesMatchRows() error {
	all, err := w.readAll(w.product)
	pages := 0
	for _, c := range all {
		key := pageKey(c.ID)
		version, readErr := w.app.rdb.Get(w.ctx, key).Int()
		switch {
		case readErr != nil:
		case version == c.Version:
			pages++
		case w.app.rdb.PTTL(w.ctx, key).Val() <= 5*time.Minute:
			w.app.rdb.Del(w.ctx, key)
		default:
			err = cmp.Or(err, fmt.Errorf("%s is at version %d, and its row at %d", key, version, c.Version))
		}
	}
	return cmp.Or(err, expect(pages > 0, "no page is cached"))
}

func (w *world) followed() (r follow.Record) {
	await(w.t, func() error {
		loaded, err := follow.Load(w.ctx, w.store.Client, w.product.Label)
		if loaded != nil {
			r = *loaded
		}
		return cmp.Or(err, expect(loaded != nil, "the follower has no record"))
	})
	return r
}

func (w *world) awaitFollower(d *daemon) {
	await(w.t, func() error {
		keys, err := w.app.rdb.Keys(w.ctx, fleet.Group("*").FollowerLease()).Result()
		return cmp.Or(err, expect(len(w.leases(d, keys)) > 0, "the daemon holds none of %q", keys))
	})
}

// awaitChanges returns once the app has changed some more products.
func (w *world) awaitChanges() {
	sum := func() (n int) {
		await(w.t, func() error { return w.db.Get(&n, "SELECT SUM(version - 1) FROM product") })
		return n
	}
	enough := sum() + 10
	await(w.t, func() error { return expect(sum() >= enough, "the app has changed too few rows") })
}

// replace freezes the follower until another daemon has taken over, and ends that one with a signal.
func (w *world) replace(d *daemon, signal syscall.Signal) {
	other := w.runBeside(d)
	other.Await("connected")
	d.Signal(syscall.SIGSTOP)
	w.awaitFollower(other)
	d.Signal(syscall.SIGCONT)
	w.awaitChanges()
	other.Signal(signal)
	other.Wait()
	w.awaitFollower(d)
}

func (w *world) pause(d *daemon) {
	pauses := d.Logged("paused")
	w.command("pause")
	await(w.t, func() error { return expect(d.Logged("paused") > pauses, "the daemon has not paused") })
}

func purgeTheLog(w *world, d *daemon) {
	w.pause(d)
	w.awaitChanges()
	await(w.t, func() error { // a file stays while the server needs it for recovery, or a stream is reading it
		w.db.Do("FLUSH BINARY LOGS")
		w.db.Do("PURGE BINARY LOGS BEFORE NOW()")
		var logs []struct {
			Name string `db:"Log_name"`
		}
		testenv.Must(w.t, w.db.Unsafe().Select(&logs, "SHOW BINARY LOGS"))
		return expect(logs[0].Name > w.followed().Position.File, "%s is still there", logs[0].Name)
	})
	w.command("resume")
}

// loseRedisWrites fails over to a replica that lacks the last writes.
func loseRedisWrites(w *world, _ *daemon) {
	old := w.primaryOf("")
	replica := w.nodes[1-slices.Index(w.nodes, old)]
	kept := w.app.excuseWrites() // of the stock, which is not followed
	thaw := frozen(w, replica)
	w.do(old, "CLIENT", "KILL", "TYPE", "replica")
	w.awaitChanges()
	restart := killed(w, old)
	thaw()
	w.failOverAfter(3 * time.Second)
	await(w.t, func() error {
		_, err := w.store.Discover(w.ctx)
		return cmp.Or(err, expect(w.primaryOf("") != old, "no replica was promoted"))
	})
	w.failOverAfter(patience)
	restart()
	await(w.t, func() error {
		info, err := redisconn.ReadInfo(w.ctx, w.store.Node(old.Addr))
		return cmp.Or(err, expect(info["master_link_status"] == "up", "the old primary is no replica yet"))
	})
	kept()
}

// followFault is something that happens to a daemon that follows the database's log.
type followFault struct {
	happen  func(*world, *daemon)
	resyncs bool // the log alone cannot make up for it
}

// followFaults returns those of the database that is being tested. On PostgreSQL, every new stream brings a resync.
func followFaults() map[string]followFault {
	all := map[string]followFault{
		"frozen, then killed":      {func(w *world, d *daemon) { w.replace(d, syscall.SIGKILL) }, *onPostgres},
		"frozen, then handed over": {func(w *world, d *daemon) { w.replace(d, syscall.SIGTERM) }, *onPostgres},
		"database restarted":       {func(w *world, _ *daemon) { testenv.RestartCleanly(w.t, w.server) }, *onPostgres},
		"database crashed":         {func(w *world, _ *daemon) { testenv.Must(w.t, w.server.Restart()) }, true},
		"Redis failed over":        {loseRedisWrites, true},
	}
	if *onPostgres {
		maps.Copy(all, walFaults)
	} else {
		all["log purged"] = followFault{purgeTheLog, true}
	}
	return all
}

func startFollowing(t *testing.T) (*world, *daemon) {
	return start(t, setup{topology: redisconn.Sentinel, follow: true, server: ownServer(t, servers.Binlog()...), rate: 100})
}

func (w *world) suffer(d *daemon, f followFault) {
	w.awaitChanges()
	before := w.followed().Resyncs
	f.happen(w, d)
	w.check()
	if after := w.followed().Resyncs; after > before != f.resyncs {
		w.t.Errorf("the resyncs went from %d to %d", before, after)
	}
}

func TestFollow(t *testing.T) {
	if *soak > 0 {
		soakFollower(t)
		return
	}
	each(t, followFaults(), func(t *testing.T, f followFault) {
		w, d := startFollowing(t)
		w.suffer(d, f)
	})
}

// soakFollower has one daemon live through every fault, again and again.
func soakFollower(t *testing.T) {
	w, d := startFollowing(t)
	for began := time.Now(); time.Since(began) < *soak && !t.Failed(); {
		for _, name := range slices.Sorted(maps.Keys(followFaults())) {
			w.suffer(d, followFaults()[name])
			u, err := d.usage()
			testenv.Must(t, err)
			t.Logf("%v, %s: %.0f goroutines, a heap goal of %.1f MB, %.0f files", time.Since(began).Round(time.Second), name,
				u["go_goroutines"], u["go_memstats_next_gc_bytes"]/1e6, u["process_open_fds"])
		}
		time.Sleep(75 * time.Second) // of plain load; without a calm minute, the filter's rebuilds back off to five minutes apart
	}
	w.app.quiet.Lock()
	defer w.app.quiet.Unlock()
	await(t, func() error { return errors.Join(w.entriesMatchRows(), w.noRealKeyIsAbsent()) })
	audit := testenv.Start(t, nil, "audit", "product", "--all", "--config", w.path)
	if audit.Wait() != 0 {
		t.Error("the audit found a fault")
	}
	t.Logf("%+v\n%s", w.followed(), audit.Stdout)
}
