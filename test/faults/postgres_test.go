//go:build faults

package faults

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"flag"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/testenv"
	"github.com/cache-stoker/stoker/internal/testenv/servers"
)

var onPostgres = flag.Bool("postgres", false, "use PostgreSQL, except in the tests that are about MySQL alone")

// walFaults are the follower's faults that only PostgreSQL has.
var walFaults = map[string]followFault{
	"standby promoted":             {promoteAStandby, true},
	"synchronous standby frozen":   {freezeTheSynchronousStandby, false},
	"frozen while the log grows":   {freezeWhileStreaming, true},
	"frozen before its slot reads": {freezeBeforeStreaming, true},
	"paused while the log grows":   {pauseWhileStreaming, true},
}

// bump commits a change to one of the reserved products, and returns its new version.
func (w *world) bump(id int) (version int, err error) {
	err = w.db.Get(&version, "UPDATE product SET version = version + 1 WHERE id = $1 RETURNING version", id)
	return version, err
}

func (w *world) startStandby() *servers.Postgres {
	standby, err := w.server.(*servers.Postgres).StartStandby()
	testenv.Must(w.t, err)
	w.t.Cleanup(standby.Stop)
	return standby
}

// promoteAStandby fails over to one that lacks the last commits, so that the cache is ahead of the rows.
func promoteAStandby(w *world, _ *daemon) {
	server, standby := w.server.(*servers.Postgres), w.startStandby()
	kept := w.app.excuseWrites() // of the stock, which is not followed
	standby.Kill()
	lost, err := w.bump(40)
	testenv.Must(w.t, err)
	await(w.t, func() error { return w.holds(w.product, "product:40", codec.Envelope, row(40, lost)) })

	testenv.Must(w.t, server.ReplaceWith(standby))
	await(w.t, func() error {
		status := testenv.Start(w.t, nil, "status", "--config", w.path)
		status.Wait()
		return expect(strings.Contains(status.Stdout.String(), "is a standby"), "status says:\n%s", status.Stdout)
	})
	testenv.Must(w.t, server.Promote())
	kept()
	await(w.t, func() error { return w.holds(w.product, "product:40", codec.Envelope, row(40, lost-1)) })
}

// freezeTheSynchronousStandby has a commit in the stream that queries cannot see until after its last recheck would have come.
func freezeTheSynchronousStandby(w *world, _ *daemon) {
	standby := w.startStandby()
	waitFor := func(name string) {
		w.db.Do("ALTER SYSTEM SET synchronous_standby_names = '" + name + "'")
		w.db.Do("SELECT pg_reload_conf()")
	}
	waitFor("standby")
	awaitCount(w.t, w.db, "SELECT count(*) FROM pg_stat_replication WHERE sync_state = 'sync'", 1)
	testenv.Must(w.t, standby.Signal(syscall.SIGSTOP))
	// Sessions learn of the setting a little later. From the first commit that waits, all do.
	awaitCount(w.t, w.db, "SELECT least(count(*), 1) FROM pg_stat_activity WHERE wait_event = 'SyncRep'", 1)
	old, err := w.app.version(w.product, 41)
	testenv.Must(w.t, err)
	committed := make(chan error, 1)
	go func() {
		_, err := w.bump(41)
		committed <- err
	}()
	await(w.t, func() error {
		return expect(w.now().Sub(w.followed().Current) > 8*time.Second, "the follower does not count as behind")
	})
	testenv.Must(w.t, w.holds(w.product, "product:41", codec.Envelope, row(41, old)))
	testenv.Must(w.t, w.app.rdb.Set(w.ctx, pageKey(41), old, time.Hour).Err()) // as a reader would

	testenv.Must(w.t, standby.Signal(syscall.SIGCONT))
	testenv.Must(w.t, <-committed)
	await(w.t, func() error {
		return expect(w.app.rdb.Exists(w.ctx, pageKey(41)).Val() == 0, "the old page is still cached")
	})
	waitFor("")
	standby.Stop()
}

func freezeWhileStreaming(w *world, d *daemon) {
	d.Signal(syscall.SIGSTOP)
	w.logIsNotKept()
	d.Signal(syscall.SIGCONT)
}

// freezeBeforeStreaming leaves a slot whose connection is idle, where the server's limit on a silent stream does not apply.
func freezeBeforeStreaming(w *world, d *daemon) {
	held := d.sql.holdReply("CREATE_REPLICATION_SLOT")
	w.db.Do("SELECT pg_terminate_backend(active_pid) FROM pg_replication_slots")
	held.await()
	awaitCount(w.t, w.db, "SELECT count(*) FROM pg_replication_slots JOIN pg_stat_activity ON pid = active_pid WHERE state = 'idle'", 1)
	d.Signal(syscall.SIGSTOP)
	held.release()
	w.logIsNotKept()
	d.Signal(syscall.SIGCONT)
}

func pauseWhileStreaming(w *world, d *daemon) {
	w.pause(d)
	w.logIsNotKept()
	w.command("resume")
}

// logIsNotKept commits more for the stream than its sockets hold, and waits until the server has removed that part of its log.
func (w *world) logIsNotKept() {
	var file string
	testenv.Must(w.t, w.db.Get(&file, "SELECT pg_walfile_name(pg_current_wal_insert_lsn())"))
	w.db.Do("CREATE TABLE IF NOT EXISTS bulk (pad text); ALTER PUBLICATION stoker SET TABLE product, bulk")
	w.db.Do("INSERT INTO bulk SELECT repeat('x', 1000000) FROM generate_series(1, 50)")
	began := time.Now()
	await(w.t, func() error {
		var kept bool
		w.db.Do("SELECT pg_switch_wal()")
		w.db.Do("CHECKPOINT")
		endure(time.Second)
		err := w.db.Get(&kept, "SELECT EXISTS (SELECT FROM pg_ls_waldir() WHERE name = $1)", file)
		return cmp.Or(err, expect(!kept, "the server still keeps the log from %s", file))
	})
	w.t.Logf("the log was kept for %v", time.Since(began).Round(time.Second))
}

// postgresQuery starts the text of a request that is one of the daemon's queries.
const postgresQuery = "query: "

var (
	placeholder = regexp.MustCompile(`\$\d+`)
	rowsOfOne   = regexp.MustCompile(`\((\w+)\) (>|<=) \((\$\d+)\)`)
)

// postgresText gives a query with its arguments in place, as MySQL is sent it. It is the third statement of its
// request, after those that set up its transaction. Any other request stays as it is.
func postgresText(request []byte) string {
	messages := pgproto3.NewBackend(bytes.NewReader(request), nil)
	var statements []string
	for bytes.HasPrefix(request, []byte("P")) {
		message, err := messages.Receive()
		if err != nil {
			break
		}
		switch m := message.(type) {
		case *pgproto3.Parse:
			statements = append(statements, m.Query)
		case *pgproto3.Bind:
			if len(statements) == 3 {
				query := rowsOfOne.ReplaceAllString(statements[2], "$1 $2 $3")
				return postgresQuery + placeholder.ReplaceAllStringFunc(query, func(name string) string {
					n, _ := strconv.Atoi(name[1:])
					return string(m.Parameters[n-1])
				})
			}
		}
	}
	return string(request)
}

// withoutLastRow cuts PostgreSQL's stream before the last row in it.
func withoutLastRow(stream []byte) []byte {
	const header = 5 // a message's kind, and its length
	last := 0
	for at := 0; at+header <= len(stream); at += 1 + int(binary.BigEndian.Uint32(stream[at+1:])) {
		if stream[at] == 'D' {
			last = at
		}
	}
	return stream[:last]
}
