package kinds_test

import (
	"fmt"
	"syscall"
	"testing"

	"github.com/cache-stoker/stoker/internal/testenv"
	"github.com/cache-stoker/stoker/internal/testenv/servers"
)

func names(label, more string) string {
	return fmt.Sprintf("keyspace %[1]q {\nkey = \"%[1]s:<id>\"\nttl = \"1h\"\nshape = \"value\"\nquery = \"SELECT id, name FROM product\"\nprewarm {}\nfollow {}\n%s\n}\n", label, more)
}

func TestAServerThatIsFrozenHoldsUpNoOtherAndCatchesUp(t *testing.T) {
	w := newWorld(t, names("shop", ""))
	server := testenv.MySQL(t, servers.Binlog()...)
	crm := testenv.DatabaseOn(t, server)
	crm.Do("CREATE TABLE product (id INT PRIMARY KEY, name TEXT)")
	crm.Do("INSERT INTO product VALUES (1, 'of the CRM')")
	w.Configure(fmt.Sprintf("source \"crm\" {\ndsn = %q\nmax_connections = 2\n}\n", crm.DSN) + names("lead", `source = "crm"`) + names("shop", ""))
	w.says(0, "check", "source crm:", "lead", "shop")

	daemon := w.Start("run")
	w.awaitString("lead:1", "of the CRM")
	w.awaitString("shop:1", "p1")
	w.awaitFollower("lead")
	w.awaitFollower("shop")
	w.says(0, "status", "source crm")

	testenv.Must(t, server.Signal(syscall.SIGSTOP))
	t.Cleanup(func() { _ = server.Signal(syscall.SIGCONT) })
	w.says(0, "hot pin lead:1 lead:2 shop:2 --for 1h")
	w.App.Del(t.Context(), "lead:1", "shop:2")
	w.DB.Do("UPDATE product SET name = 'new' WHERE id = 1")
	w.awaitString("shop:1", "new")
	w.awaitString("shop:2", "p2")
	w.says(0, "refresh shop:3", "1 refreshed")
	w.says(1, "check", "source.crm.dsn", "10 keys")
	daemon.Signal(syscall.SIGHUP)
	daemon.Await("reloaded")

	testenv.Must(t, server.Signal(syscall.SIGCONT))
	crm.Do("UPDATE product SET name = 'back'")
	w.awaitString("lead:1", "back")
}
