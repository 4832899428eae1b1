//go:build faults

package faults

import (
	"cmp"
	"slices"
	"testing"
	"time"

	"github.com/cache-stoker/stoker/internal/coord/jobs"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/internal/testenv/servers"
	"github.com/cache-stoker/stoker/internal/worker/follow"
)

const followedCards = `
	keyspace "card" {
		key = "card:<id>:*"
		follow {
			action = "delete"
			table "product" {}
		}
	}`

func (w *world) cacheCard(key string) {
	await(w.t, func() error { return w.app.rdb.Set(w.ctx, key, "old", time.Hour).Err() })
}

func (w *world) awaitCards(want ...string) {
	await(w.t, func() error {
		keys, err := w.app.rdb.Keys(w.ctx, "card:*").Result()
		slices.Sort(keys)
		return cmp.Or(err, expect(slices.Equal(keys, want), "the cards are %q, want %q", keys, want))
	})
}

// cardsAreIndexed waits until the follower has the names of just so many cards.
func (w *world) cardsAreIndexed(n int) {
	await(w.t, func() error {
		r, err := follow.Load(w.ctx, w.store.Client, "card")
		want := follow.FamilyState{By: "index", Indexed: n}
		return cmp.Or(err, expect(r != nil && r.Family != nil && *r.Family == want, "the cards' record is %+v", r))
	})
}

// The replica misses the deletes of one family, and so brings its members back. After that, the new primary's are heard.
func TestFamiliesThroughASentinelFailover(t *testing.T) {
	t.Parallel()
	w, _ := start(t, setup{topology: redisconn.Sentinel, follow: true, families: true, server: ownServer(t, servers.Binlog()...), rate: 100})
	change := func(id int) { w.db.Do("UPDATE product SET version = version + 1 WHERE id = ?", id) }
	old := w.primaryOf("")
	replica := w.nodes[1-slices.Index(w.nodes, old)]
	w.cacheCard("card:51:en")
	w.cacheCard("card:51:de")
	await(t, func() error {
		return expect(w.do(replica, "EXISTS", "card:51:en", "card:51:de").Val() == int64(2), "the replica lacks the cards")
	})

	w.app.excuseWrites()
	thaw := frozen(w, replica)
	w.do(old, "CLIENT", "KILL", "TYPE", "replica")
	change(51)
	w.awaitCards()
	old.Kill()
	thaw()
	w.failOverAfter(3 * time.Second)
	await(t, func() error {
		_, err := w.store.Discover(w.ctx)
		return cmp.Or(err, expect(w.primaryOf("") == replica, "no replica was promoted"))
	})
	w.failOverAfter(patience)
	w.awaitCards()

	await(t, func() error {
		r, err := follow.Load(w.ctx, w.store.Client, "card")
		return cmp.Or(err, expect(r != nil && r.Resyncs > 0, "the cards have not been resynced"))
	})
	resync, _ := jobs.New(w.store, &keyspace.Keyspace{Label: "card", Follow: &keyspace.Follow{}}, jobs.Resync)
	await(t, func() error {
		r, err := resync.Load(w.ctx)
		return cmp.Or(err, expect(resync.Due(r) == "", "the resync has not ended"))
	})
	w.cacheCard("card:52:en")
	w.cacheCard("card:53:en")
	w.cardsAreIndexed(2)
	change(52)
	w.awaitCards("card:53:en")
	w.cardsAreIndexed(1)
}
