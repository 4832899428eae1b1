package bloomsync

import (
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cache-stoker/stoker/internal/bloom/filter"
	"github.com/cache-stoker/stoker/internal/coord/lease"
	"github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/internal/testenv"
)

func TestInsertsThroughRebuildsAreNeverRefused(t *testing.T) {
	insertThroughRebuilds(t, 1)
}

func TestInsertsThroughRebuildsInPartsAreNeverRefused(t *testing.T) {
	insertThroughRebuilds(t, 16)
}

func insertThroughRebuilds(t *testing.T, parts int) {
	t.Parallel()
	testenv.Topologies(t, func(t *testing.T, topology redisconn.Topology) {
		f := setUpOn(t, topology, productsIn(parts), 3000)
		f.expect(filter.Unfiltered, 1, 9999)
		f.rebuild()

		var builds atomic.Int64
		var builder sync.WaitGroup
		var stop atomic.Bool
		defer builder.Wait()
		defer stop.Store(true)
		l := f.lease()
		t.Cleanup(l.Release)
		other := New(f.opts, f.ks)
		builder.Go(func() {
			for ; !stop.Load(); builds.Add(1) {
				if b, err := other.Rebuild(t.Context(), l); err != nil || !b.Published {
					t.Errorf("the build: %v (%v)", b, err)
				}
			}
		})

		// Falling ids lie behind both the walk and the tail, so only their announcement saves them.
		var ids []int
		for n := 1; n <= 40 || builds.Load() < 10; n++ {
			f.insert(-n, 3000+2*n)
			f.announce(-n)
			f.rested()
			_, err := f.Tend(t.Context(), false)
			testenv.Must(t, err)
			ids = append(ids, -n, 3000+2*n)
			// Unfiltered is right too, for a reader that meets two new layouts in a row.
			if i := slices.Index(f.answers(ids...), filter.Unlikely); i >= 0 {
				t.Fatalf("product:%d was refused", ids[i])
			}
		}
		stop.Store(true)
		builder.Wait()
		f.expect(filter.Maybe, append(ids, span(1, 3000)...)...)
		f.expect(filter.Unlikely, 0, 3001, 3003)
	})
}

func TestKeysAddedDuringABuildOutliveIt(t *testing.T) {
	f := setUp(t, 10)
	f.rebuild()
	f.announce(500) // has no row, so only the set can have put it in the bitmap
	f.afterWalk(func(int) {
		f.insert(-1, 11)
		f.announce(-1)
		f.tend("")
	})
	f.rebuild()
	f.expect(filter.Maybe, -1, 11, 500)
	members := f.App.SMembers(t.Context(), f.ks.Label.Added()).Val()
	if slices.Sort(members); !slices.Equal(members, []string{"product:-1", "product:11", filter.Unsure}) {
		t.Errorf("the set holds %q", members)
	}
}

func TestDeletedRowsLeaveTheFilter(t *testing.T) {
	f := setUp(t, 10)
	f.rebuild()
	f.tend("")
	f.DB.Do("DELETE FROM product WHERE id = 7")
	f.rebuild()
	f.expect(filter.Unlikely, 7)
}

func TestOnlyTheLiveFilterStaysWithItsOwnTTL(t *testing.T) {
	f := setUp(t, 10)
	l := f.lease()
	crashed := f.newDraft(l)
	_, err := crashed.begin(t.Context(), "")
	testenv.Must(t, err)
	testenv.Must(t, crashed.upload(t.Context(), crashed.staging, []byte("half")))
	l.Release()
	if ttl := f.App.PTTL(t.Context(), crashed.staging).Val(); ttl <= 0 || ttl > stagingTTL {
		t.Errorf("a crashed build's upload has the TTL %v", ttl)
	}

	b := f.rebuild()
	if ttl := f.App.PTTL(t.Context(), f.ks.Label.Bloom()).Val(); ttl < 50*time.Minute || ttl > time.Hour {
		t.Errorf("the live filter has the TTL %v", ttl)
	}
	s := f.state()
	if !s.Usable() || s.Added != 0 || s.IDs != 10 || s.Bytes != b.Bytes || s.FalsePositiveRate != b.FalsePositiveRate || s.Built.IsZero() {
		t.Errorf("after %+v the state is %+v", b, s)
	}
}

func TestRepeatedStepsChangeNothing(t *testing.T) {
	f := setUp(t, 0)
	l := f.lease()
	defer l.Release()
	d := f.newDraft(l)
	_, err := d.begin(t.Context(), "")
	testenv.Must(t, err)
	for range 2 {
		testenv.Must(t, d.upload(t.Context(), d.staging, []byte("once")))
	}
	if err := d.appendAt(t.Context(), d.staging, 8, []byte("late")); !errors.Is(err, errDisturbed) {
		t.Errorf("a chunk after a lost one gave %v", err)
	}
	if err := d.step(t.Context(), "publish", 8, 1, 0.01, 1, false, 60_000, 60_000); !errors.Is(err, errDisturbed) || f.bitmap() != "" {
		t.Errorf("publishing half an upload gave %v", err)
	}
	for range 2 {
		testenv.Must(t, d.step(t.Context(), "publish", 4, 1, 0.01, 1, false, 60_000, 60_000))
	}
	if got := f.bitmap(); got != "once" {
		t.Errorf("the bitmap is %q", got)
	}
}

func TestALostLeaseChangesNothing(t *testing.T) {
	f := setUp(t, 10)
	f.rebuild()
	before := f.bitmap()
	f.insert(11)
	f.announce(11)
	l := f.lease()
	defer l.Release()
	f.afterWalk(func(int) { f.do("SET", l.Key, "another") })
	if b, err := f.Rebuild(t.Context(), l); !errors.Is(err, lease.ErrLost) || b.Published || f.bitmap() != before {
		t.Errorf("got %v (%v)", b, err)
	}
	if err := f.newDraft(l).forget(t.Context(), []string{"product:11"}); !errors.Is(err, lease.ErrLost) {
		t.Errorf("removing members gave %v", err)
	}
	f.expect(filter.Maybe, 11)
	if left := f.App.Keys(t.Context(), "*staging*").Val(); len(left) > 0 || f.state().Added != 1 {
		t.Errorf("the build left %q and %+v", left, f.state())
	}
}

func TestABuildStartsAgainWhenAddsMayBeLost(t *testing.T) {
	t.Parallel()
	for name, lose := range map[string]func(f *fixture){
		"the set is evicted": func(f *fixture) { f.do("DEL", f.ks.Label.Added()) },
		"Redis restarts from a snapshot": func(f *fixture) {
			f.do("SAVE")
			f.Nodes[0].Kill()
			testenv.Must(f.t, f.Nodes[0].Restart())
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := setUp(t, 10)
			f.rebuild()
			f.afterWalk(func(attempt int) {
				if attempt == 1 {
					f.insert(-1)
					lose(f)
				}
			})
			f.rebuild()
			f.expect(filter.Maybe, -1)
		})
	}
}

func TestABuildThatIsAlwaysDisturbedGivesUp(t *testing.T) {
	f := setUp(t, 10)
	f.rebuild()
	f.afterWalk(func(int) { f.do("DEL", f.ks.Label.Added()) })
	if b, err := f.tryRebuild(); !errors.Is(err, errDisturbed) {
		t.Errorf("got %v (%v)", b, err)
	}
	f.expect(filter.Unfiltered, 1, 11)
}

func TestARowThatCutsAResultShortCostsNoID(t *testing.T) {
	t.Parallel()
	// The subquery fails at the row that trap names twice, after earlier rows have been sent. That row is
	// too old for the search for a floor to meet it.
	f := setUpOn(t, redisconn.Standalone, products(everyProduct+" WHERE (SELECT v FROM trap WHERE v = id) IS NULL", exact), 14_000)
	f.DB.Do("CREATE TABLE trap (v BIGINT)")
	f.DB.Do("INSERT INTO trap VALUES (3900), (3900)")
	if b := f.rebuild(); b.IDs != 14_000 {
		t.Errorf("got %v", b)
	}
	f.expect(filter.Maybe, 1, 3899, 3900, 3901, 14_000)
	f.expect(filter.Unlikely, 14_001)
}

func TestScriptFlushCostsNothing(t *testing.T) {
	f := setUp(t, 10)
	f.rebuild()
	f.AfterQuery(func() { f.do("SCRIPT", "FLUSH") })
	f.rebuild()
	f.insert(11)
	f.tend("")
	f.expect(filter.Maybe, 1, 11)
	f.expect(filter.Unlikely, 12)
}

func TestAnEmptyTableRefusesNothing(t *testing.T) {
	f := setUp(t, 0)
	withheld := func() {
		t.Helper()
		if b, err := f.tryRebuild(); err != nil || b.Published || b.String() != "not published: the query has no rows" {
			t.Fatalf("got %v (%v)", b, err)
		}
		f.expect(filter.Unfiltered, 1, 2)
	}
	withheld()
	f.insert(1)
	f.rebuild()
	f.DB.Do("DELETE FROM product")
	withheld()
	withheld()
	f.tend("no rows")
	f.tend("")
}

func TestAHalvedCountNeedsASecondBuildToAgree(t *testing.T) {
	f := setUp(t, 1000)
	f.rebuild()
	for _, left := range []int{400, 200} {
		f.DB.Do("DELETE FROM product WHERE id > ?", left)
		if b, err := f.tryRebuild(); err != nil || b.Published {
			t.Fatalf("with %d rows: %v (%v)", left, b, err)
		}
		f.expect(filter.Unfiltered, 1, 1000)
	}
	f.tend("")
	f.do("HINCRBY", filter.InfoKey(f.ks.Label), "doubted_at", -recountAfter.Milliseconds())
	f.tend("fell from 1000 to 200")
	f.rebuild()
	f.expect(filter.Unlikely, 1000)
}

func TestADryRunWritesNothing(t *testing.T) {
	f := setUp(t, 10)
	b, err := f.Rebuild(t.Context(), nil)
	if keys := f.App.Keys(t.Context(), "*").Val(); err != nil || b.Published || b.IDs != 10 || len(keys) > 0 {
		t.Errorf("got %v (%v) and the keys %q", b, err, keys)
	}
}
