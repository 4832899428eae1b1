package daemon

import (
	"errors"
	"testing"

	"github.com/hashicorp/go-hclog"

	"github.com/cache-stoker/stoker/internal/engine"
	"github.com/cache-stoker/stoker/internal/jobs"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/rig"
	"github.com/cache-stoker/stoker/internal/store"
	"github.com/cache-stoker/stoker/internal/testbed"
)

func TestCatchUpWaitsForRoomAndNeverLoops(t *testing.T) {
	t.Parallel()
	st, err := store.Connect(t.Context(), store.Options{Addresses: []string{testbed.Redis(t).Addr}})
	rig.Must(t, err)
	defer st.Close()
	ks := &keyspace.Keyspace{Label: "shop", Restore: true, Prewarm: &keyspace.Prewarm{}}
	c := newCatchUp(&shift{Engine: &engine.Engine{Store: st}}, hclog.NewNullLogger())
	j, _ := jobs.New(st, ks, jobs.Prewarm)
	requests := func() int64 {
		rig.Must(t, c.request(t.Context()))
		return st.Client.Del(t.Context(), j.Key()).Val()
	}

	rig.Must(t, st.Client.ConfigSet(t.Context(), "maxmemory", "1").Err())
	if c.owe(ks, store.ErrNearFull); requests() != 0 {
		t.Error("a prewarm was requested of a full Redis")
	}
	rig.Must(t, st.Client.ConfigSet(t.Context(), "maxmemory", "0").Err())
	total := requests() + requests()
	if total != 1 {
		t.Errorf("%d requests once there was room", total)
	}
	for range 10 {
		c.owe(ks, errors.New("disconnected"))
		total += requests()
	}
	if total != catchUpBurst {
		t.Errorf("%d requests in a row", total)
	}
}
