//go:build faults

package faults

import (
	"cmp"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/coord/jobs"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/testenv"
	"github.com/cache-stoker/stoker/internal/testenv/servers"
)

func ownMySQL(t *testing.T, args ...string) *servers.MySQL {
	server, err := servers.StartMySQL(args...)
	testenv.Must(t, err)
	t.Cleanup(server.Stop)
	return server
}

// ownServer starts a database of the kind that is being tested. PostgreSQL's log always has rows.
func ownServer(t *testing.T, mysqlArgs ...string) testenv.Server {
	if *onPostgres {
		return testenv.Postgres(t, "wal_sender_timeout=0") // so that only Stoker's own limit ends a neglected stream
	}
	return ownMySQL(t, mysqlArgs...)
}

// withoutRows gives the daemon work of every kind while the database answers none of it. The old entry and the
// old filter have to stay.
func (w *world) withoutRows(d *daemon, meanwhile func()) {
	w.t.Helper()
	await(w.t, func() error { return w.plant(30) })
	w.request(jobs.Bloom)
	w.request(jobs.Prewarm)
	d.Await("refresh", "failing")
	for began := time.Now(); time.Since(began) < 2*keyspace.DefaultQueryTimeout; endure(200 * time.Millisecond) {
		meanwhile()
	}
	testenv.Must(w.t, w.holds(w.product, "product:30", codec.Envelope, row(30, 0)))
}

func TestDatabaseDown(t *testing.T) {
	t.Parallel()
	server := ownServer(t)
	t.Run("killed", func(t *testing.T) {
		w, d := start(t, setup{server: server})
		server.Kill()
		w.withoutRows(d, func() {})
		testenv.Must(t, server.Restart())
		w.check()
		if !w.db.Postgres {
			w.db.Do("DROP USER " + w.db.Name)
			w.db.Do("DROP DATABASE " + w.db.Name)
		}
	})
	t.Run("frozen", func(t *testing.T) {
		w, d := start(t, setup{server: server})
		testenv.Must(t, server.Signal(syscall.SIGSTOP))
		w.withoutRows(d, func() {})
		testenv.Must(t, server.Signal(syscall.SIGCONT))
		w.check()
	})
}

// Every query waits for a lock on the table, as behind an ALTER TABLE.
func TestDatabaseSlow(t *testing.T) {
	t.Parallel()
	w, d := start(t, setup{})
	conn, err := w.db.Connx(w.ctx)
	testenv.Must(t, err)
	defer conn.Close()
	_, err = conn.ExecContext(w.ctx, w.db.Either("LOCK TABLES product WRITE", "BEGIN; LOCK TABLE product"))
	testenv.Must(t, err)
	w.withoutRows(d, func() {
		var running int
		testenv.Must(t, w.db.Get(&running, w.db.Either(
			"SELECT COUNT(*) FROM information_schema.processlist WHERE user = ? AND info LIKE 'SELECT%'",
			"SELECT COUNT(*) FROM pg_stat_activity WHERE usename = $1 AND state = 'active'"), w.db.Name))
		if running > maxConnections {
			t.Errorf("%d of the daemon's queries are on the server", running)
		}
	})
	_, err = conn.ExecContext(w.ctx, w.db.Either("UNLOCK TABLES", "COMMIT"))
	testenv.Must(t, err)
	w.check()
}

// A result that is cut between two rows looks complete. Its missing rows must not become null markers,
// or be left out of the filter.
func TestDatabaseCutMidResult(t *testing.T) {
	t.Parallel()
	w, d := start(t, setup{})
	var batches, pages, walks atomic.Int64
	var stops []func()
	shorten := func(reply []byte) []byte { return withoutLastPackets(reply, 3) }
	if w.db.Postgres {
		shorten = withoutLastRow
	}
	for pattern, cuts := range map[string]*atomic.Int64{` IN \(`: &batches, `SELECT \* .*LIMIT 1001`: &pages, "SELECT `?id`? .*id`? LIMIT": &walks} {
		stops = append(stops, d.sql.on(pattern, func(l *link, _ []string) {
			l.onReply(func(reply []byte) []byte {
				_, _ = l.client.Write(shorten(reply))
				l.cut()
				cuts.Add(1)
				return nil
			})
		}))
	}
	for _, id := range canaries {
		await(t, func() error { return w.plant(id) })
	}
	w.request(jobs.Bloom)
	w.request(jobs.Prewarm)
	await(t, func() error {
		return expect(min(batches.Load(), pages.Load(), walks.Load()) >= 2, "cut %d batches, %d pages and %d walks", batches.Load(), pages.Load(), walks.Load())
	})
	all, err := w.readAll(w.product)
	for _, c := range all {
		err = cmp.Or(err, expect(c.entry.Form != codec.Marker, "%s has become a null marker", c.key))
	}
	testenv.Must(t, err)
	for _, stop := range stops {
		stop()
	}
	w.check()
}

// withoutLastPackets cuts MySQL's stream at the end of a packet.
func withoutLastPackets(stream []byte, n int) []byte {
	ends := []int{0}
	for at := 0; at+4 <= len(stream); {
		at += 4 + (int(stream[at]) | int(stream[at+1])<<8 | int(stream[at+2])<<16)
		if at <= len(stream) {
			ends = append(ends, at)
		}
	}
	return stream[:ends[max(0, len(ends)-1-n)]]
}
