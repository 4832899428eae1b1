package daemon

import (
	"testing"

	"github.com/cache-stoker/stoker/internal/bloom/filter"
	"github.com/cache-stoker/stoker/internal/coord/fleet"
	"github.com/cache-stoker/stoker/internal/health"
	"github.com/cache-stoker/stoker/internal/testenv"
)

// Under CLIENT NO-TOUCH, Redis 7.2 and 7.4 ignore a TOUCH that a script sends.
func TestTheBookkeepingCountsAsUsedForEviction(t *testing.T) {
	r := testenv.New(t, keyspaceNamed("product", "bloom {}"), "--maxmemory-policy", "allkeys-lfu", "--lfu-log-factor", "0", "--lfu-decay-time", "0")
	r.Products(1)
	startService(t, r.Path, health.Threshold).await("bloom: done")

	const unused = 5 // the count that a key starts with
	label := r.Keyspace.Label
	for _, key := range []string{r.Store.Shards()[0].Key("epoch"), fleet.LeaderLease(label), label.Bloom(), label.Added(), filter.InfoKey(label)} {
		testenv.Eventually(t, key+" to be touched", func() bool { return r.App.ObjectFreq(t.Context(), key).Val() > unused })
	}
}
