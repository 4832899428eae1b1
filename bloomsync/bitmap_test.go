package bloomsync

import (
	"bytes"
	"errors"
	"strings"
	"testing"

	"github.com/bits-and-blooms/bloom/v3"

	"github.com/cache-stoker/stoker/internal/bloom/filter"
	"github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/internal/testenv"
)

func TestAMillionIDsTakeAboutOnePointTwoMegabytesAtOnePercent(t *testing.T) {
	t.Parallel()
	const n, probes = 1_000_000, 200_000
	f := setUpOn(t, redisconn.Standalone, products("SELECT id FROM many", 0.01), 1000)
	f.DB.Do("CREATE TABLE many (id INT PRIMARY KEY) ENGINE = MyISAM") // much the quickest to fill
	f.DB.Do("INSERT INTO many SELECT 1000*(a.id - 1) + b.id FROM product a, product b ORDER BY 1")
	b := f.rebuild()
	if b.IDs != n || b.Bytes < 1_190_000 || b.Bytes > 1_250_000 {
		t.Errorf("got %+v", b)
	}

	live, bits := f.bitmap(), &bloom.BloomFilter{}
	_, err := bits.ReadFrom(strings.NewReader(live))
	testenv.Must(t, err)
	want := bloom.New(bits.Cap(), bits.K())
	for _, key := range keysOf(span(1, n)) {
		want.AddString(key)
	}
	var written bytes.Buffer
	_, err = want.WriteTo(&written)
	if err != nil || written.String() != live {
		t.Errorf("the %d live bytes are not the %d that the library writes (%v)", len(live), written.Len(), err)
	}

	passed := 0
	for _, key := range keysOf(span(n+1, n+probes)) {
		if bits.TestString(key) {
			passed++
		}
	}
	rate := float64(passed) / probes
	if rate > 0.01 || rate < 0.9*b.FalsePositiveRate || rate > 1.1*b.FalsePositiveRate {
		t.Errorf("measured a rate of %g, with %g estimated", rate, b.FalsePositiveRate)
	}
	t.Logf("%v; measured %g", b, rate)
}

func TestTheSizeFollowsTheTable(t *testing.T) {
	t.Parallel()
	f := setUpOn(t, redisconn.Standalone, products(everyProduct, 0.01), 20_000)
	small := f.rebuild()
	f.DB.Do("INSERT INTO product SELECT id + 20000, name FROM product")
	if b := f.rebuild(); b.FalsePositiveRate > 0.011 || b.Bytes < small.Bytes*19/10 {
		t.Errorf("%v, then with twice the rows %v", small, b)
	}
	f.DB.Do("DELETE FROM product WHERE id > 10000")
	if b, err := f.tryRebuild(); err != nil || b.Bytes > small.Bytes*6/10 {
		t.Errorf("%v, then with half the rows %+v (%v)", small, b, err)
	}
}

func TestAFilterThatRedisCannotHoldIsRefusedBeforeTheWalk(t *testing.T) {
	t.Parallel()
	f := setUpOn(t, redisconn.Standalone, products(everyProduct, 0.01), 10)
	f.rebuild()
	f.afterWalk(func(int) { t.Error("the table was read") })
	f.do("HSET", filter.InfoKey(f.ks.Label), "ids", 450_000_000)
	if _, err := f.tryRebuild(); err == nil || !strings.Contains(err.Error(), "512 MiB; set bloom.parts = 256") {
		t.Errorf("past the limit on strings: %v", err)
	}

	f.afterWalk(func(int) { t.Error("the table was read") })
	f.do("HSET", filter.InfoKey(f.ks.Label), "ids", 10_000_000)
	f.do("CONFIG", "SET", "maxmemory", "10mb")
	if _, err := f.tryRebuild(); !errors.Is(err, redisconn.ErrNearFull) {
		t.Errorf("past maxmemory: %v", err)
	}
	f.expect(filter.Maybe, 1)
}

func TestOnlyASmallFilterMayEvictEntries(t *testing.T) {
	f := setUp(t, 0)
	f.do("CONFIG", "SET", "maxmemory", "40mb")
	f.do("SETRANGE", "entries", 39<<20, "x")
	for _, c := range []struct {
		policy string
		size   int64
		fits   bool
	}{{"noeviction", 2 << 20, false}, {"volatile-lru", 2 << 20, true}, {"volatile-lru", 3 << 20, false}} {
		f.do("CONFIG", "SET", "maxmemory-policy", c.policy)
		if err := f.checkRoom(t.Context(), c.size, f.ks.Label.Bloom()); (err == nil) != c.fits {
			t.Errorf("%d bytes under %s: %v", c.size, c.policy, err)
		}
	}
}
