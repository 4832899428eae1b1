package bloomsync

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cache-stoker/stoker/internal/bloom/filter"
	"github.com/cache-stoker/stoker/internal/bloom/redisson"
	"github.com/cache-stoker/stoker/internal/coord/lease"
	"github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/internal/testenv"
)

const appBitmap, appConfig = "ids", "{ids}:config"

func inApp(settings string) string {
	return fmt.Sprintf("keyspace \"product\" {\nkey = \"product:<id>\"\nquery = %q\nttl = \"1m\"\nbloom {\nlayout = \"redisson\"\nname = %q\n%s\n}\n}",
		everyProduct, appBitmap, settings)
}

// setUpApp has the products 1 to n, and an app whose filter is empty and spans several chunks.
func setUpApp(t *testing.T, n int) *fixture {
	t.Parallel()
	f := setUpOn(t, redisconn.Standalone, inApp(""), n)
	f.tryInit(200_000)
	return f
}

func (f *fixture) tryInit(expected int64) {
	c, err := redisson.NewConfig(expected, 0.01)
	testenv.Must(f.t, err)
	testenv.Must(f.t, f.App.HSet(f.t.Context(), appConfig, c).Err())
}

func (f *fixture) appConfig() map[string]string { return f.App.HGetAll(f.t.Context(), appConfig).Val() }

func (f *fixture) appAdds(ids ...int) {
	f.t.Helper()
	app := redisson.New(f.App, f.ks)
	live, err := app.Snapshot(f.t.Context())
	testenv.Must(f.t, err)
	testenv.Must(f.t, app.Add(f.t.Context(), live.Config, strings.Fields(strings.Trim(fmt.Sprint(ids), "[]"))))
}

func (f *fixture) appGets(want filter.Answer, ids ...int) {
	f.t.Helper()
	answers, err := redisson.New(f.App, f.ks).Test(f.t.Context(), keysOf(ids)...)
	testenv.Must(f.t, err)
	if i := slices.IndexFunc(answers, func(a filter.Answer) bool { return a != want }); i >= 0 {
		f.t.Fatalf("product:%d is %v, want %v", ids[i], answers[i], want)
	}
}

// heals expects Tend to ask for a rebuild, and that to leave nothing more to ask for.
func (f *fixture) heals(reason string) {
	f.t.Helper()
	f.pace = newPace()
	f.tend(reason)
	f.rebuild()
	f.pace = newPace()
	f.tend("")
}

func (f *fixture) refuses(want string) {
	f.t.Helper()
	before := f.App.Dump(f.t.Context(), appBitmap).Val()
	if b, err := f.tryRebuild(); err == nil || !strings.Contains(err.Error(), want) {
		f.t.Fatalf("the build: %v (%v), want an error with %q", b, err, want)
	}
	if f.App.Dump(f.t.Context(), appBitmap).Val() != before {
		f.t.Fatal("the build changed the key")
	}
}

func TestMergeKeepsTheAppsAddsConfigAndTTL(t *testing.T) {
	testenv.Topologies(t, func(t *testing.T, topology redisconn.Topology) {
		ctx := t.Context()
		f := setUpOn(t, topology, inApp("expected_insertions = 50"), 2000)
		f.tryInit(200_000)
		config := f.appConfig()
		f.appAdds(span(9001, 9005)...)
		f.do("EXPIRE", appBitmap, 3600)
		f.AfterQuery(func() { f.appAdds(9006) })
		f.heals("not been built")
		f.appGets(filter.Maybe, slices.Concat(span(1, 2000), span(9001, 9006))...)
		f.appGets(filter.Absent, span(2001, 3000)...)
		if ttl := f.App.TTL(ctx, appBitmap).Val(); ttl <= 0 || !maps.Equal(f.appConfig(), config) {
			t.Errorf("the filter's TTL is %v and its config %v", ttl, f.appConfig())
		}
		for _, node := range f.Store.Shards() {
			if left := f.Store.Node(node.Addr).Keys(ctx, "stoker:merge*").Val(); len(left) > 0 {
				t.Errorf("left behind: %q", left)
			}
		}

		f.insert(2001, 2003)
		f.tend("")
		f.insert(2002) // a late commit
		f.tend("")
		f.appGets(filter.Maybe, 2001, 2002, 2003)
	})
}

func (f *fixture) topsUp() {
	f.t.Helper()
	_, err := f.TopUp(f.t.Context())
	testenv.Must(f.t, err)
}

func TestATopUpFindsWhatPollsPassOver(t *testing.T) {
	f := setUpApp(t, 10)
	f.topsUp()
	f.appGets(filter.Absent, 1) // no build has checked the encoding yet
	f.rebuild()
	f.insert(11)
	f.tend("")
	f.insert(0, -1)
	f.tend("")
	f.appGets(filter.Absent, 0, -1)
	f.topsUp()
	f.appGets(filter.Maybe, 0, -1, 11)
}

func TestAnAppFilterIsPolledForOnlyWhileItsFollowerIsBehind(t *testing.T) {
	f := setUpApp(t, 10)
	f.rebuild()
	f.insert(11, -1)
	f.tendBeside(current)
	f.topsUp()
	f.appGets(filter.Absent, 11, -1)
	f.tendBeside(behind)
	f.appGets(filter.Maybe, 11)
	f.topsUp()
	f.appGets(filter.Maybe, -1)
}

func TestMergeWritesNothingToACompleteFilter(t *testing.T) {
	f := setUpApp(t, 100)
	f.rebuild()
	f.do("CONFIG", "RESETSTAT")
	f.rebuild()
	if stats := f.App.Info(t.Context(), "commandstats").Val(); strings.Contains(stats, "setrange") || !strings.Contains(stats, "getrange") {
		t.Errorf("the second merge sent:\n%s", stats)
	}
}

func TestALostAppFilterComesBackInItsOwnSize(t *testing.T) {
	f := setUpApp(t, 100)
	config := f.appConfig()
	f.rebuild()
	for _, loss := range []struct {
		reason string
		lose   func()
	}{
		{"bitmap was lost", func() { f.do("DEL", appBitmap); f.do("SETBIT", appBitmap, config["size"], 0) }}, // as long as before
		{"bitmap was lost", func() { f.do("DEL", appBitmap); f.appAdds(1, 2, 3) }},
		{"does not exist", func() { f.do("DEL", appConfig) }},
		{"does not exist", func() { f.do("DEL", appBitmap, appConfig); f.restart() }}, // Redis remembers
		{"does not exist", func() { f.tend(""); f.do("FLUSHALL") }},                   // the process does
	} {
		loss.lose()
		f.heals(loss.reason)
		f.appGets(filter.Maybe, span(1, 100)...)
		if !maps.Equal(f.appConfig(), config) {
			t.Fatalf("the config came back as %v, want %v", f.appConfig(), config)
		}
	}
}

func TestTheFirstRowsOfAnEmptyTableAreKeptToo(t *testing.T) {
	f := setUpApp(t, 0)
	f.heals("not been built")
	f.insert(1)
	f.tend("")
	f.appGets(filter.Maybe, 1)
	f.do("DEL", appBitmap)
	f.heals("bitmap was lost")
	f.appGets(filter.Maybe, 1)
}

func TestAnAppFilterIsMergedAgainWhenItsOwnServerChanges(t *testing.T) {
	f := setUpApp(t, 10)
	f.rebuild()
	rec, err := f.loadRecord(t.Context())
	testenv.Must(t, err)
	rec.Receipt.Node = "another" // on Cluster, the record may be on a server that did not fail over
	f.do("HSET", filter.InfoKey(f.ks.Label), "receipt", rec.Receipt)
	f.heals("failed over")
}

func TestMergeFollowsAnAppThatResizes(t *testing.T) {
	f := setUpApp(t, 100)
	f.rebuild()
	f.do("DEL", appBitmap, appConfig)
	f.tryInit(5000)
	f.heals("another size")
	f.appGets(filter.Maybe, span(1, 100)...)

	// Even while the ids are being read, and while Stoker means to create it.
	f.do("DEL", appBitmap, appConfig)
	f.AfterQuery(func() { f.tryInit(7000) })
	f.rebuild()
	f.appGets(filter.Maybe, span(1, 100)...)
	if got := f.appConfig()["expectedInsertions"]; got != "7000" {
		t.Errorf("the app's filter is now for %s ids", got)
	}
}

func TestIDsAddedToABitmapThatIsLostDuringAMergeAreAddedAgain(t *testing.T) {
	f := setUpApp(t, 10)
	f.rebuild()
	queries := 0
	f.AfterQuery(func() {
		if queries++; queries == 4 { // two samples, the floor, and now the walk
			f.insert(11)
			f.tend("")
			f.appGets(filter.Maybe, 11)
			f.do("DEL", appBitmap)
		}
	})
	f.rebuild()
	f.appGets(filter.Absent, 11)
	f.tend("")
	f.appGets(filter.Maybe, span(1, 11)...)
}

func TestAFilterThatWasNeverSeenNeedsASize(t *testing.T) {
	t.Parallel()
	f := setUpOn(t, redisconn.Standalone, inApp(""), 0)
	withheld := func(want string) {
		t.Helper()
		if b, err := f.tryRebuild(); err != nil || !strings.Contains(b.Withheld, want) || len(f.appConfig()) > 0 {
			t.Fatalf("the build: %v (%v), and the config %v", b, err, f.appConfig())
		}
	}
	withheld("expected_insertions")
	f.tend("")
	f.appGets(filter.Unfiltered, 1)

	f.Configure(inApp("expected_insertions = 1000000"))
	f.restart()
	withheld("no rows")
	f.insert(1)
	f.do("SET", appBitmap, "a value of the app's")
	f.refuses("check bloom.name")
	f.do("DEL", appBitmap)
	f.heals("does not exist")
	want := map[string]string{"size": "9585058", "hashIterations": "7", "expectedInsertions": "1000000", "falseProbability": "0.01"}
	if !maps.Equal(f.appConfig(), want) {
		t.Errorf("the config is %v", f.appConfig())
	}
}

func TestMergeRefusesWhatWouldSpoilTheFilter(t *testing.T) {
	f := setUpApp(t, 14)
	f.appAdds(span(1, 14)...)
	f.Configure(inApp(`codec = "marshalling"`))
	f.restart()
	f.refuses(`14 with codec = "kryo5" and element = "long"`)

	f.DB.Do("CREATE TABLE words SELECT name AS id FROM product")
	f.Configure(strings.Replace(inApp(""), everyProduct, "SELECT id FROM words", 1))
	f.restart()
	f.refuses("none of the 14 ids fits bloom.element")

	f.do("HSET", appConfig, "size", 0)
	f.refuses("not an RBloomFilter")
	f.do("DEL", appBitmap, appConfig)
	f.do("LPUSH", appBitmap, "x")
	f.refuses("not an RBloomFilter")
}

func TestMergeStopsWithoutRoomOrLease(t *testing.T) {
	f := setUpApp(t, 10)
	l := f.lease()
	f.do("DEL", l.Key)
	if _, err := f.Rebuild(t.Context(), l); !errors.Is(err, lease.ErrLost) {
		t.Errorf("without the lease: %v", err)
	}
	l.Release()
	f.tryInit(100_000_000)
	f.do("CONFIG", "SET", "maxmemory", "20mb")
	f.refuses("raise maxmemory")
}

func TestACrowdedAppFilterIsReportedAndNotRebuilt(t *testing.T) {
	f := setUpApp(t, 1000)
	f.tryInit(1000)
	f.rebuild()
	if strings.Contains(f.Logs.String(), "over capacity") {
		t.Fatal("a filter that is just full was reported")
	}
	f.appAdds(span(5001, 6000)...)
	if b := f.rebuild(); b.FalsePositiveRate < 0.1 || !strings.Contains(f.Logs.String(), "over capacity") {
		t.Errorf("a filter with twice its capacity: %v, and no warning", b)
	}
	f.tend("")
}

func TestADryMergeWritesNothing(t *testing.T) {
	t.Parallel()
	f := setUpOn(t, redisconn.Standalone, inApp("expected_insertions = 1000"), 10)
	b, err := f.Rebuild(t.Context(), nil)
	if keys := f.App.DBSize(t.Context()).Val(); err != nil || b.IDs != 10 || b.Published || keys > 0 {
		t.Errorf("the build: %v (%v), and %d keys", b, err, keys)
	}
}

// BenchmarkMerge reports how long a merge of 120 MB holds Redis up, beside one BITOP of the same bitmap.
func BenchmarkMerge(b *testing.B) {
	ctx := b.Context()
	f := setUpOn(b, redisconn.Standalone, inApp(""), 100_000)
	f.tryInit(100_000_000)
	f.do("CONFIG", "RESETSTAT")
	for b.Loop() {
		f.do("UNLINK", appBitmap)
		f.rebuild()
	}
	f.do("BITOP", "OR", "copy", appBitmap, appBitmap)
	info, err := redisconn.ReadInfo(ctx, f.App, "commandstats")
	testenv.Must(b, err)
	step, _ := time.ParseDuration(info.Part("cmdstat_evalsha", "usec_per_call") + "us")
	whole := f.App.SlowLogGet(ctx, 1).Val()[0].Duration
	b.ReportMetric(float64(step.Microseconds()), "µs/step")
	b.ReportMetric(float64(whole.Microseconds()), "µs/bitop")
}
