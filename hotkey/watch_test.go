package hotkey

import (
	"context"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/entries/outcome"
	"github.com/cache-stoker/stoker/internal/hotset"
	"github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/internal/testenv"
)

func (w *world) wantHot(want ...string) {
	w.t.Helper()
	if got := slices.Sorted(maps.Keys(w.reload().Hot)); !slices.Equal(got, want) {
		w.t.Fatalf("hot: %q, want %q", got, want)
	}
}

// reportAndSample reports reads between two samples.
func (w *world) reportAndSample(reads map[string]float64) Window {
	w.t.Helper()
	w.sample()
	w.Report(w.Keyspace, reads)
	return w.sample()
}

func TestBusyKeysArePromotedAndNoValueIsLogged(t *testing.T) {
	t.Parallel()
	testenv.Topologies(t, func(t *testing.T, topology redisconn.Topology) {
		w, busy := wire(t, testenv.On(t, topology, hourly(""))), productKeys(3)
		w.Products(5)
		for _, key := range productKeys(4) {
			w.set(key, `{"name":"private"}`, time.Hour)
		}
		hammer(t, w.App, append(productKeys(3), "product:1:updating", "other:1")...)
		repeat(t, every(5*time.Millisecond), func(ctx context.Context) { w.App.Set(ctx, "product:5", `"private"`, time.Hour) })
		for _, key := range busy {
			w.sampleUntilHot(key)
		}
		if counts := w.keep(); counts != (outcome.Counts{outcome.Promoted: 3}) {
			t.Errorf("got %v", counts)
		}
		w.wantHot(busy...)
		w.wantForm("product:1", codec.Envelope)
		w.wantForm("product:4", codec.Plain)
		if logs := w.Logs.String(); strings.Contains(logs, "private") || !strings.Contains(logs, "became hot") {
			t.Error("the log has a value, or lacks the promotion")
		}
	})
}

func TestUniformTrafficPromotesNothing(t *testing.T) {
	t.Parallel()
	w, next := wire(t, testenv.New(t, hourly(""))), 0
	repeat(t, every(2*time.Millisecond), func(ctx context.Context) {
		pipe := w.App.Pipeline()
		for range 100 {
			next = (next + 1) % 5000
			pipe.Get(ctx, "product:"+strconv.Itoa(next))
		}
		_, _ = pipe.Exec(ctx)
	})
	seen := 0
	testenv.Eventually(t, "many reads are seen", func() bool { seen += w.sample().Commands; return seen > 60_000 })
	w.wantHot()
}

func TestStokersOwnWorkCountsForNothing(t *testing.T) {
	t.Parallel()
	w := wire(t, testenv.New(t, hourly("min_qps = 0.1")))
	w.Products(3)
	w.set("product:1", `{"id":1}`, time.Hour)
	w.set("product:2", `{"expire_time":1,"value":{}}`, 0)
	w.pin("product:3")
	w.run()
	sweeper := wire(t, w.Rig).scanner // another instance, which sweeps without rest
	repeat(t, every(time.Millisecond), func(ctx context.Context) {
		_, _ = sweeper.Sweep(ctx, w.Store.Shards()[0])
		w.due(ctx, w.Keyspace, productKeys(3))
	})
	seen := 0
	testenv.Eventually(t, "much work is seen", func() bool {
		seen += w.sample().Commands
		return seen > 2000 && w.Entry("product:2").Expiry.Unix() > 1 && w.Entry("product:3").Form == codec.Envelope
	})
	w.wantHot("product:3")
	if n := w.calls("get") + w.calls("mget") + w.calls("getex"); n > 0 {
		t.Errorf("%d reads would count", n)
	}
}

func TestReadsOnAReplicaCountAndItsLossIsNoError(t *testing.T) {
	t.Parallel()
	w := wire(t, testenv.On(t, redisconn.Sentinel, hourly("")))
	replica := w.Store.Node(w.Nodes[1].Addr)
	stop := hammer(t, replica, "product:1")
	w.sampleUntilHot("product:1")
	stop()

	testenv.Must(t, replica.ConfigSet(t.Context(), "requirepass", "unknown to Stoker").Err())
	hammer(t, w.App, "product:2")
	w.sampleUntilHot("product:2")
	if !strings.Contains(w.Logs.String(), w.Nodes[1].Addr+" are not counted") {
		t.Error("the log does not name the replica")
	}
}

func TestWithMonitorRefusedReportsGoOn(t *testing.T) {
	t.Parallel()
	for name, args := range map[string][]string{
		"by an ACL": {"--user", "default", "on", "nopass", "~*", "&*", "+@all", "-monitor"},
		"renamed":   {"--rename-command", "MONITOR", "hidden"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := wire(t, testenv.New(t, hourly(""), args...))
			w.sample()
			times := w.calls("time")
			if window := w.reportAndSample(map[string]float64{"product:1": 1e5}); window != (Window{Admitted: 1}) {
				t.Errorf("got %+v", window)
			}
			if w.calls("time") != times {
				t.Error("MONITOR was tried again at once")
			}
			w.Forget(w.Store.Shards()[0])
			w.sample()
			if n := strings.Count(w.Logs.String(), `sampler = "reports"`); n != 1 {
				t.Errorf("%d warnings", n)
			}
		})
	}
}

func TestTheReportsSamplerOpensNoMonitorAndTakesOnlySoundReports(t *testing.T) {
	t.Parallel()
	w := wire(t, testenv.New(t, hourly(`sampler = "reports"`)))
	w.Report(w.Keyspace, map[string]float64{"product:9": 1e5})
	w.reportAndSample(map[string]float64{
		"product:1": 1e5, "product:2": 20, "product:3": math.NaN(), "product:4": math.Inf(1), "product:5": -1e5,
		"product:1:updating": 1e5, "other:1": 1e5,
	})
	w.wantHot("product:1")
	if n := w.calls("monitor"); n > 0 {
		t.Errorf("MONITOR was sent %d times", n)
	}
}

func TestEachShardTouchesOnlyItsOwnKeys(t *testing.T) {
	t.Parallel()
	w, reads := wire(t, testenv.On(t, redisconn.Cluster, hourly(`sampler = "reports"`))), map[string]float64{}
	w.Products(100)
	sh := w.Store.Shards()[0]
	var ours []string
	for _, key := range productKeys(30) {
		w.set(key, `{"id":1}`, time.Hour)
		if reads[key] = 1e5; w.Store.ShardOf(key) == sh {
			ours = append(ours, key)
		}
	}
	for range 2 {
		w.Report(w.Keyspace, reads)
		_, err := w.Watch(t.Context(), sh)
		testenv.Must(t, err)
	}
	slices.Sort(ours)
	w.wantHot(ours...)

	w.pin(productKeys(30)...)
	_, err := w.Keep(t.Context(), sh, w.opts.Keyspaces)
	if got := w.reload().Promoted; err != nil || len(ours) == 0 || !slices.Equal(got, ours) {
		t.Errorf("promoted %q, %v; want %q", got, err, ours)
	}
}

func TestMaxKeysKeepsTheMostRead(t *testing.T) {
	t.Parallel()
	w := wire(t, testenv.New(t, hourly("sampler = \"reports\"\nmax_keys = 2")))
	w.reportAndSample(map[string]float64{"product:1": 1e5, "product:2": 1e6, "product:3": 1e7, "product:4": 2e5})
	w.wantHot("product:2", "product:3")
	w.reportAndSample(map[string]float64{"product:5": 1e9})
	w.wantHot("product:3", "product:5")
}

func TestAKeyThatIsNoLongerReadCoolsAndIsUnwrapped(t *testing.T) {
	t.Parallel()
	w := wire(t, testenv.New(t, hourly(`cool_down = "1ms"`)))
	w.Products(2)
	w.set("product:1", `{"id":1}`, time.Hour)
	w.set("product:2", `{"id":2}`, time.Hour)
	stop := hammer(t, w.App, "product:1")
	hammer(t, w.App, "product:2")
	w.sampleUntilHot("product:1")
	w.sampleUntilHot("product:2")
	first := w.reload().Hot["product:2"].Until
	if counts := w.keep(); counts[outcome.Promoted] != 2 {
		t.Fatalf("got %v", counts)
	}

	stop()
	w.Forget(w.Store.Shards()[0]) // spares the wait for the rate to decay
	testenv.Eventually(t, "one key cools and the other stays", func() bool {
		w.sample()
		record := w.reload()
		w.keep()
		return len(record.Hot) == 1 && record.Hot["product:2"].Until.After(first) && slices.Equal(record.Promoted, []string{"product:2"})
	})
	w.wantForm("product:1", codec.Plain)
}

func TestADryRunLogsOnceAndWritesNothing(t *testing.T) {
	t.Parallel()
	w := wire(t, testenv.New(t, hourly(`sampler = "reports"`)))
	w.Products(2)
	w.opts.DryRun = true
	w.set("product:1", `{"id":1}`, time.Hour)
	w.set("product:2", `{"id":2}`, time.Hour)
	w.pin("product:2")
	changes := func() string { return w.App.InfoMap(t.Context()).Item("Persistence", "rdb_changes_since_last_save") }
	before := changes()
	for range 3 {
		w.reportAndSample(map[string]float64{"product:1": 1e5})
		w.keep()
	}
	if after, n := changes(), strings.Count(w.Logs.String(), "would become hot"); after != before || after == "" || n != 1 {
		t.Errorf("writes went from %q to %q, with %d announcements", before, after, n)
	}
}

func TestAPinThatHasEndedIsPrunedWithoutAHotkeyBlock(t *testing.T) {
	t.Parallel()
	w := wire(t, testenv.New(t, products(`ttl = "1h"`)))
	testenv.Must(t, hotset.Pin(t.Context(), w.App, w.Keyspace.Label, []string{"product:1"}, w.Store.Now().Add(-time.Minute)))
	w.pin("product:2")
	w.reportAndSample(map[string]float64{"product:3": 1e5})
	w.wantHot("product:2")
}

func TestAPrimaryThatIsDownIsAnError(t *testing.T) {
	t.Parallel()
	w := wire(t, testenv.New(t, hourly("")))
	w.Nodes[0].Kill()
	if _, err := w.Watch(t.Context(), w.Store.Shards()[0]); err == nil || strings.Contains(w.Logs.String(), "reports") {
		t.Errorf("got %v, or it was taken for a refusal", err)
	}
}
