package scanner

import (
	"fmt"
	"testing"

	"github.com/cache-stoker/stoker/internal/entries"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/internal/testenv"
)

func TestASweepHandsOnEveryFieldOfLargeAndSmallHashes(t *testing.T) {
	t.Parallel()
	r := testenv.On(t, redisconn.Standalone, `
		keyspace "stock" {
			key = "shop:<shop>"
			field = "sku-<sku>"
			follow {
				action = "delete"
				table "stock" {}
			}
		}`)
	pipe, want := r.App.Pipeline(), map[string]bool{}
	for shop := range 50 {
		key := fmt.Sprint("shop:", shop)
		pipe.HSet(t.Context(), key, "owner", "ann")
		for sku := range []int{3, 3, 3, 3, 700}[shop%5] {
			pipe.HSet(t.Context(), key, fmt.Sprint("sku-", sku), "1")
			want[keyspace.FieldName(key, fmt.Sprint("sku-", sku))] = true
		}
	}
	pipe.Set(t.Context(), "shop:count", "50", 0)
	_, err := pipe.Exec(t.Context())
	testenv.Must(t, err)

	w, fields := on(t, r), len(want)
	w.opts.Keyspaces = r.Config.All
	w.opts.Read = func(redisconn.Shard, *keyspace.Keyspace) func(string, entries.Entry) {
		return func(name string, _ entries.Entry) { delete(want, name) }
	}
	result, err := w.Sweep(t.Context(), r.Store.Shards()[0])
	testenv.Must(t, err)
	if counted := result.Keyspaces["stock"].Entries(); len(want) > 0 || counted != fields {
		t.Errorf("of %d fields, %d were counted and %d not handed on", fields, counted, len(want))
	}
}
