//go:build faults

package faults

import (
	"syscall"
	"testing"
	"time"

	"github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/internal/testenv"
	"github.com/cache-stoker/stoker/internal/testenv/servers"
)

func TestDatabaseShutsDownWhileTheDaemonIsFrozen(t *testing.T) {
	t.Parallel()
	server := ownServer(t, servers.Binlog()...)
	r := testenv.With(t, testenv.DatabaseOn(t, server), redisconn.Standalone, `
		keyspace "item" {
			key = "item:<id>"
			follow {
				action = "delete"
				table "item" {}
			}
		}`)
	r.DB.Do(r.DB.Either("CREATE TABLE item (id INT PRIMARY KEY, pad MEDIUMBLOB)",
		"CREATE TABLE item (id INT PRIMARY KEY, pad TEXT); CREATE PUBLICATION stoker FOR TABLE item"))
	d := r.Start("run")
	d.Await(following(r.DB))
	d.Signal(syscall.SIGSTOP)
	const rows = 50 // of 1 MB, which is more than the sockets hold
	for id := range rows {
		r.DB.Do("INSERT INTO item VALUES (?, REPEAT('x', 1000000))", id)
	}
	began := time.Now()
	testenv.Must(t, server.ShutDown())
	t.Logf("the database shut down in %v", time.Since(began).Round(time.Second))

	testenv.Must(t, server.Restart())
	testenv.Must(t, r.App.Set(t.Context(), "item:49", "old", time.Hour).Err())
	d.Signal(syscall.SIGCONT)
	testenv.Eventually(t, "the last change to be applied", func() bool {
		if r.DB.Postgres { // where the change went with the slot, and a resync can only cut the TTL
			return r.App.TTL(t.Context(), "item:49").Val() <= 5*time.Minute
		}
		return r.App.Exists(t.Context(), "item:49").Val() == 0
	})
}
