package refresher

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/entries"
	"github.com/cache-stoker/stoker/internal/entries/intent"
	"github.com/cache-stoker/stoker/internal/entries/outcome"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/internal/source"
	"github.com/cache-stoker/stoker/internal/testenv"
)

func TestOnlyEnvelopesAndHotPlainKeysComeDue(t *testing.T) {
	w := newWorld(t, "")
	w.set(key(1), envelope("{}", -time.Minute), 0)
	w.set(key(2), envelope("{}", 30*time.Minute), 0)
	w.set(key(3), "{}", 7*time.Second)
	w.set(key(4), "{}", 7*time.Second)
	w.set(key(5), "NULL_OBJECT", 7*time.Second)
	w.set(key(6), "{}", 0)
	for _, id := range []int{4, 5, 6, 7} {
		w.hot.Store(key(id), true)
	}
	w.due(w.Keyspace, keyRange(1, 7))
	w.start()
	w.gives(outcome.Counts{outcome.Refreshed: 2, outcome.NotDue: 5})(w.await(7))
	w.holds(key(1), codec.Envelope, row(1, "p1"))
	w.holds(key(4), codec.Plain, row(4, "p4"))
	w.lives(key(4), time.Hour, 66*time.Minute)
	w.holds(key(7), codec.Missing, "")
	for _, id := range []int{1, 2} {
		if told, _ := w.expiries.Load(key(id)); told == nil || !told.(time.Time).Equal(w.Entry(key(id)).Expiry) {
			t.Errorf("the timer of %s is for %v, not its expiry", key(id), told)
		}
	}
}

func TestTheSameBytesStoredAgainAreNotWrittenOver(t *testing.T) {
	w := newWorld(t, "")
	w.set(key(1), row(1, "first"), time.Minute)
	w.set(key(2), "NULL_OBJECT", time.Minute)
	w.duringLoad(func() {
		w.update(1, "first")
		w.set(key(1), row(1, "first"), time.Hour)
		w.DB.Do("DELETE FROM product WHERE id = 2")
		w.set(key(2), "NULL_OBJECT", time.Hour)
	})
	w.gives(outcome.Counts{outcome.Changed: 2})(w.reload(key(1), key(2)))
	w.holds(key(1), codec.Plain, row(1, "first"))
	w.holds(key(2), codec.Marker, "")
}

func TestAnEnvelopeKeepsItsOtherMembersAndItsMargin(t *testing.T) {
	w := newWorld(t, "jitter = 0")
	const others = `"v":1234567890123456789,"tags":[],"price":19.90`
	expired := time.Now().Add(-10 * time.Minute).Unix()
	w.set(key(1), fmt.Sprintf(`{"value": {}, %s, "expire_time": %d}`, others, expired), 110*time.Minute)
	w.set(key(2), envelope("{}", -time.Minute), 0)
	w.gives(outcome.Counts{outcome.Refreshed: 2})(w.reload(key(1), key(2)))

	e := w.Entry(key(1))
	if want := fmt.Sprintf(`{"value":%s,%s,"expire_time":%d}`, row(1, "p1"), others, e.Expiry.Unix()); e.Raw != want {
		t.Errorf("got %s, want %s", e.Raw, want)
	}
	w.lives(key(1), 3*time.Hour, 3*time.Hour+time.Minute)
	if ttl := w.ttl(key(2)); ttl != entries.NoTTL {
		t.Errorf("an envelope without a TTL was given %v", ttl)
	}
}

func TestADeletedRowBecomesAMarkerThatExpires(t *testing.T) {
	w := newWorld(t, logical+"\nnull_ttl = \"5m\"")
	w.set(key(404), envelope("{}", -time.Minute), 0)
	w.set(key(405), "{}", 0)
	w.gives(outcome.Counts{outcome.Nulled: 3})(w.reload(keyRange(404, 406)...))
	for _, key := range keyRange(404, 406) {
		w.holds(key, codec.Marker, "")
		w.lives(key, 5*time.Minute, 5*time.Minute)
	}
}

func TestADeletedRowsKeyIsRemovedWhereTheFormatHasNoMarker(t *testing.T) {
	w := newWorld(t, "format { null_marker = false }")
	w.set(key(404), "{}", time.Hour)
	w.gives(outcome.Counts{outcome.Nulled: 1, outcome.NoRow: 1})(w.reload(key(404), key(405)))
	if n := w.App.DBSize(w.ctx).Val(); n != 0 {
		t.Errorf("%d keys are left", n)
	}
}

func TestAFailedQueryOrAnEmptySourceChangesNothing(t *testing.T) {
	w := newWorld(t, logical)
	w.set(key(1), envelope(row(1, "kept"), -time.Minute), 0)
	w.DB.Do("DELETE FROM product")
	if _, err := w.reload(key(1)); !errors.Is(err, source.ErrEmpty) {
		t.Errorf("got %v, want ErrEmpty", err)
	}
	w.fails(2)(w.reload(key(1), key(2)))
	w.fails(1)(w.fill(key(2)))
	w.DB.Do("DROP TABLE product")
	w.fails(2)(w.reload(key(1), key(2)))
	w.fails(1)(w.fill(key(2)))
	w.holds(key(1), codec.Envelope, row(1, "kept"))
	if keys := w.App.Keys(w.ctx, "*").Val(); len(keys) != 1 {
		t.Errorf("the keys are %v", keys)
	}
}

func TestIDsThatDoNotRoundTripAreLeftAlone(t *testing.T) {
	w := newWorld(t, logical)
	keys := []string{"product:007", "product:12abc", "product:12 ", "product:12:updating", "other:1", "product:" + strings.Repeat("1", keyspace.MaxKeyBytes)}
	w.gives(outcome.Counts{outcome.ForeignID: len(keys)})(w.fill(keys...))
	if n := w.App.DBSize(w.ctx).Val(); n != 0 {
		t.Errorf("%d keys were filled", n)
	}
	old := envelope("{}", -time.Minute)
	for _, key := range keys {
		w.set(key, old, 0)
	}
	w.gives(outcome.Counts{outcome.ForeignID: len(keys)})(w.reload(keys...))
	for _, key := range keys {
		if got := w.App.Get(w.ctx, key).Val(); got != old {
			t.Errorf("%.30s now holds %q", key, got)
		}
	}
	if n := w.queries.Load(); n != 0 {
		t.Errorf("%d queries were sent", n)
	}
}

func TestALockWithNoTTLIsReportedOnceAndPassedOver(t *testing.T) {
	w := newWorld(t, "")
	w.set(key(1), "{}", time.Hour)
	w.set(key(2), "{}", time.Hour)
	w.set("product:1:updating", "1", 0)
	for range 2 {
		w.gives(outcome.Counts{outcome.StuckLock: 1, outcome.Refreshed: 1})(w.reload(key(1), key(2)))
	}
	if strings.Count(w.Logs.String(), "product:1:updating") != 1 || w.ttl("product:1:updating") != entries.NoTTL {
		t.Error("want the lock named once, and left as it was")
	}
}

func TestWhatCannotBeReadOrWrittenIsSkippedAndCounted(t *testing.T) {
	w := newWorld(t, logical)
	w.DB.Do("ALTER TABLE product MODIFY name LONGTEXT")
	w.DB.Do("UPDATE product SET name = REPEAT('x', ?) WHERE id IN (4, 5)", codec.MaxValueBytes)
	w.DB.Do("UPDATE product SET name = REPEAT('x', ?) WHERE id = 6", codec.MaxValueBytes-len(row(6, ""))) // fits only unwrapped
	testenv.Must(t, w.App.HSet(w.ctx, key(1), "a", "b").Err())
	w.set(key(2), "not JSON", 0)
	w.set(key(3), `"`+strings.Repeat("x", codec.MaxValueBytes)+`"`, 0)
	w.set(key(4), envelope("{}", -time.Minute), 0)
	w.set(key(7), "{}", time.Hour)
	w.gives(outcome.Counts{outcome.Unreadable: 3, outcome.Unfit: 3, outcome.Refreshed: 1})(w.reload(keyRange(1, 7)...))
	if w.App.Type(w.ctx, key(1)).Val() != "hash" || w.Entry(key(2)).Raw != "not JSON" || len(w.Entry(key(3)).Raw) <= codec.MaxValueBytes {
		t.Error("an unreadable entry was written over")
	}
	w.holds(key(4), codec.Envelope, "{}")
	w.holds(key(5), codec.Missing, "")
	w.holds(key(6), codec.Missing, "")
}

func TestLargeEntriesAreRefreshedInRounds(t *testing.T) {
	w := newWorld(t, "")
	const n = 7
	for _, key := range keyRange(1, n) {
		w.set(key, row(0, strings.Repeat("x", 3<<20)), time.Hour)
	}
	w.gives(outcome.Counts{outcome.Refreshed: n})(w.reload(keyRange(1, n)...))
	if got := w.queries.Load(); got != 3 {
		t.Errorf("%d queries, want 3 rounds", got)
	}
}

func TestMembersThatTheQueryLacksAreKeptAndNamedOnceAndNoValueIsLogged(t *testing.T) {
	w := newWorld(t, "")
	w.DB.Do("UPDATE product SET name = 'secret row'")
	for range 2 {
		w.set(key(1), "NULL_OBJECT", time.Hour)
		w.set(key(2), `{"id":2,"name":"secret row","stock":"secret stock"}`, time.Hour)
		w.set(key(3), "secret text", time.Hour)
		w.gives(outcome.Counts{outcome.Refreshed: 1, outcome.Held: 1, outcome.Unreadable: 1})(w.reload(keyRange(1, 3)...))
	}
	w.set(key(4), envelope(row(4, "secret old"), -time.Minute), 0)
	w.duringLoad(func() { testenv.Must(t, w.App.ConfigSet(w.ctx, "maxmemory", "1").Err()) })
	w.due(w.Keyspace, []string{key(4)})
	stop := w.start()
	w.gives(outcome.Counts{outcome.Refreshed: 2, outcome.Held: 2, outcome.Unreadable: 2, outcome.Failed: 1})(w.await(7))
	stop()
	if log := w.Logs.String(); strings.Count(log, `the member "stock"`) != 1 || !strings.Contains(log, "OOM") || strings.Contains(log, "secret") {
		t.Error("want one warning that names stock, the failure, and no cached value")
	}
}

func TestADryRunCountsAndWritesNothing(t *testing.T) {
	w := newWorld(t, "")
	w.set(key(1), envelope("{}", -time.Minute), 0)
	w.set(key(2), "{}", time.Hour)
	w.set(key(404), "{}", time.Hour)
	w.Refresher = New(Options{Store: w.Store, Sources: w.Sources(), Log: w.Log, Writer: entries.DryRun(w.cache)})
	changes := func() string {
		info, err := redisconn.ReadInfo(w.ctx, w.App)
		testenv.Must(t, err)
		return info["rdb_changes_since_last_save"]
	}
	before := changes()
	w.gives(outcome.Counts{outcome.Refreshed: 2, outcome.Filled: 1, outcome.Nulled: 2})(w.reload(key(1), key(2), key(3), key(404), key(405)))
	w.gives(outcome.Counts{outcome.Present: 2, outcome.Filled: 1})(w.fill(keyRange(1, 3)...))
	w.gives(outcome.Counts{outcome.Promoted: 1})(w.submit(intent.Promote, []string{key(2)}))
	w.gives(outcome.Counts{outcome.Demoted: 1})(w.submit(intent.Demote, []string{key(1)}))
	if after := changes(); before != "3" || after != before {
		t.Errorf("Redis counted %s changes before and %s after, want 3 both times", before, after)
	}
}

func TestKeysOfAShardThatIsDownDoNotHoldUpTheRest(t *testing.T) {
	t.Parallel()
	r := testenv.On(t, redisconn.Cluster, products(logical), "--cluster-require-full-coverage", "no")
	r.Products(50)
	w, dead := on(t, r), r.Store.Shards()[0]
	w.gives(outcome.Counts{outcome.Filled: 25})(w.fill(keyRange(1, 25)...))
	r.Nodes[0].Kill()
	if _, err := r.Store.Probe(w.ctx, dead); err == nil {
		t.Fatal("a dead shard passed its probe")
	}
	var want outcome.Counts
	for id := 1; id <= 50; id++ {
		switch {
		case r.Store.ShardOf(key(id)) == dead:
			want[outcome.Failed]++
		case id <= 25:
			want[outcome.Refreshed]++
		default:
			want[outcome.Filled]++
		}
	}
	if got, err := w.reload(keyRange(1, 50)...); !errors.Is(err, redisconn.ErrShardDown) || got != want {
		t.Errorf("got %v (error %v), want %v", got, err, want)
	}
}
