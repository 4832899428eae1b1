package daemon

import (
	"testing"
	"time"

	"github.com/cache-stoker/stoker/internal/fleet"
	"github.com/cache-stoker/stoker/internal/hotset"
	"github.com/cache-stoker/stoker/internal/keyfmt"
	"github.com/cache-stoker/stoker/internal/rig"
	"github.com/cache-stoker/stoker/internal/testbed"
	"github.com/cache-stoker/stoker/internal/vitals"
)

// pinnedAndPaused starts a daemon, and waits until it knows of a hot key and of a pause.
func pinnedAndPaused(t *testing.T) (*rig.Rig, *service) {
	r := rig.New(t, `
		keyspace "product" {
			key   = "product:<id>"
			query = "SELECT id, name FROM product"
			mode  = "logical"
			ttl   = "1h"
		}`)
	r.Products(1)
	rig.Must(t, hotset.Pin(t.Context(), r.App, "product", []string{"product:1"}, time.Now().Add(time.Hour)))
	s := startService(t, r.Path, vitals.Patience)
	testbed.Eventually(t, "the hot key to be filled", func() bool { return r.Entry("product:1").Form == keyfmt.Envelope })
	rig.Must(t, fleet.SetPause(t.Context(), r.Store, &fleet.Pause{By: "me"}))
	s.await("work is paused")
	return r, s
}

func TestHotKeysAndAPauseOutliveAReloadWhileRedisIsLost(t *testing.T) {
	r, s := pinnedAndPaused(t)
	r.Nodes[0].Kill()
	s.reloaded()
	rig.Must(t, r.Nodes[0].Restart())
	testbed.Eventually(t, "both to be written back", func() bool {
		return r.App.Exists(t.Context(), fleet.PauseKey, keyfmt.Label("product").Hot()).Val() == 2
	})
}

func TestAPauseStaysWithItsRedis(t *testing.T) {
	r, s := pinnedAndPaused(t)
	edit(t, r.Path, r.Nodes[0].Addr, testbed.Redis(t).Addr)
	edit(t, r.Path, `"1h"`, "\"1h\"\nprewarm {}")
	s.reloaded()
	s.await("prewarm: done")
}
