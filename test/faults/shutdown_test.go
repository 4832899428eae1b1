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

func TestMySQLShutsDownWhileTheDaemonIsFrozen(t *testing.T) {
	t.Parallel()
	server := ownMySQL(t, servers.Binlog()...)
	r := testenv.With(t, testenv.DatabaseOn(t, server), redisconn.Standalone, `
		keyspace "item" {
			key = "item:<id>"
			follow {
				action = "delete"
				table "item" {}
			}
		}`)
	r.DB.Do("CREATE TABLE item (id INT PRIMARY KEY, pad MEDIUMBLOB)")
	d := r.Start("run")
	d.Await("following the binlog")
	d.Signal(syscall.SIGSTOP)
	const rows = 50 // of 1 MB, which is more than the sockets hold
	for id := range rows {
		r.DB.Do("INSERT INTO item VALUES (?, REPEAT('x', 1000000))", id)
	}
	began := time.Now()
	testenv.Must(t, server.Signal(syscall.SIGTERM))
	testenv.Eventually(t, "MySQL to shut down", func() bool { return server.Signal(syscall.Signal(0)) != nil })
	t.Logf("MySQL shut down in %v", time.Since(began).Round(time.Second))

	testenv.Must(t, server.Restart())
	testenv.Must(t, r.App.Set(t.Context(), "item:49", "old", 0).Err())
	d.Signal(syscall.SIGCONT)
	testenv.Eventually(t, "the last change to be applied", func() bool { return r.App.Exists(t.Context(), "item:49").Val() == 0 })
}
