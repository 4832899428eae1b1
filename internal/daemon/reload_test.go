package daemon

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/coord/fleet"
	"github.com/cache-stoker/stoker/internal/health"
	"github.com/cache-stoker/stoker/internal/hotset"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/testenv"
)

// pinnedAndPaused starts a daemon, and waits until it knows of a hot key and of a pause.
func pinnedAndPaused(t *testing.T) (*testenv.Rig, *service) {
	r := testenv.New(t, `
		keyspace "product" {
			key   = "product:<id>"
			query = "SELECT id, name FROM product"
			mode  = "logical"
			ttl   = "1h"
		}`)
	r.Products(1)
	testenv.Must(t, hotset.Pin(t.Context(), r.App, "product", []string{"product:1"}, time.Now().Add(time.Hour)))
	s := startService(t, r.Path, health.Threshold)
	testenv.Eventually(t, "the hot key to be filled", func() bool { return r.Entry("product:1").Form == codec.Envelope })
	testenv.Must(t, fleet.SetPause(t.Context(), r.Store, &fleet.Pause{By: "me"}))
	s.await("work is paused")
	return r, s
}

func TestHotKeysAndAPauseOutliveAReloadWhileRedisIsLost(t *testing.T) {
	r, s := pinnedAndPaused(t)
	r.Nodes[0].Kill()
	s.reloaded()
	testenv.Must(t, r.Nodes[0].Restart())
	testenv.Eventually(t, "both to be written back", func() bool {
		return r.App.Exists(t.Context(), fleet.PauseKey, keyspace.Label("product").Hot()).Val() == 2
	})
}

func TestAPauseStaysWithItsRedis(t *testing.T) {
	r, s := pinnedAndPaused(t)
	edit(t, r.Path, r.Nodes[0].Addr, testenv.Redis(t).Addr)
	edit(t, r.Path, `"1h"`, "\"1h\"\nprewarm {}")
	s.reloaded()
	s.await("prewarm: done")
}

func keyspaceNamed(name, settings string) string {
	return fmt.Sprintf("keyspace %[1]q {\nkey = \"%[1]s:<id>\"\nquery = \"SELECT id, name FROM %[1]s\"\nttl = \"1h\"\n%[2]s\n}\n", name, settings)
}

func TestAReloadMayBreakNothingThatWorksWhateverElseIsBroken(t *testing.T) {
	r := testenv.New(t, keyspaceNamed("missing", "")+keyspaceNamed("product", ""))
	r.Products(1)
	s := startService(t, r.Path, health.Threshold)
	s.await("connected to Redis")
	reload := func(what, from, to string, refuse bool) {
		t.Helper()
		defer edit(t, r.Path, from, to)()
		if said := s.reloaded(); strings.Contains(said, "was refused") != refuse {
			t.Errorf("with %s systemd was told %q", what, said)
		}
	}
	reload("a wrong password", "@", ":wrong@", true)
	reload("a second broken query", "name FROM product", "nome FROM product", true)
	reload("a new keyspace that is broken", "http {", keyspaceNamed("absent", "")+"http {", true)
	reload("follow on a server with no binlog", `FROM product"`, "FROM product\"\nfollow {}", true)
	reload("the same broken query", `"1h"`, `"2h"`, false)

	testenv.Must(t, fleet.SetPause(t.Context(), r.Store, &fleet.Pause{By: "me"}))
	s.await("work is paused")
	reload("a wrong password in a pause", "@", ":wrong@", true)
	reload("a query for after the pause", "name FROM product", "nome FROM product", false)

	r.Nodes[0].Kill()
	reload("a wrong password while Redis is down", "@", ":wrong@", true)
}
