package main

import (
	"errors"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cache-stoker/stoker/bench/internal/baseline"
	"github.com/cache-stoker/stoker/bench/internal/report"
	"github.com/cache-stoker/stoker/bench/internal/shop"
	"github.com/cache-stoker/stoker/internal/testenv/servers"
)

func TestMain(m *testing.M) {
	baseline.Main()
	m.Run()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Whether a target is met is no concern of a test: each contender must do its work, and each target get a figure.
func TestEveryBenchmarkRunsAtATinyScale(t *testing.T) {
	dir := t.TempDir()
	o := options{chosen: names(), rounds: 1, scale: 0.001, profiles: dir, results: filepath.Join(dir, "results.json")}
	var out strings.Builder
	if err := run(t.Context(), o, &out); err != nil {
		t.Fatalf("%v\n%s", err, &out)
	}
	for _, name := range names() {
		if !strings.Contains(out.String(), "\n"+name+": ") {
			t.Errorf("no result for %s in:\n%s", name, &out)
		}
	}
	if _, err := os.Stat(o.results); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a scaled run was recorded: %v", err)
	}
	for _, name := range []string{"backlog-1.cpu", "prewarm-1.heap"} {
		if profile, err := os.ReadFile(filepath.Join(dir, name)); len(profile) == 0 {
			t.Errorf("no profile %s: %v", name, err)
		}
	}
}

func TestWorkThatWasNotDoneIsNoticed(t *testing.T) {
	server, err := servers.StartRedis()
	must(t, err)
	defer server.Stop()
	ctx, rdb, later := t.Context(), shop.OpenRedis(server.Addr), time.Now().Add(time.Hour)
	defer rdb.Close()
	const n = 2500
	for name, spoil := range map[string]func(){
		"missing":  func() { rdb.Del(ctx, shop.Key(n)) },
		"expired":  func() { rdb.Set(ctx, shop.Key(1), shop.Wrap(shop.Row(1), time.Now().Add(-time.Second)), 0) },
		"outdated": func() { rdb.Set(ctx, shop.Key(1001), shop.Wrap(shop.Outdated(1001), later), 0) },
	} {
		must(t, shop.Seed(ctx, rdb, n, shop.Row, later, time.Minute))
		must(t, shop.AllFresh(ctx, rdb, n, 1))
		spoil()
		if shop.AllFresh(ctx, rdb, n, 1) == nil {
			t.Errorf("a %s entry passed", name)
		}
	}
	if _, err := (&lab{rdb: rdb}).tryFilter(ctx, n); err == nil {
		t.Error("a missing filter passed")
	}
}

func TestRatiosAreTakenWithinEachRound(t *testing.T) {
	p := plan{
		columns: []string{"x"}, contenders: []contender{{name: "a"}, {name: "b"}},
		targets: []target{{"a over b", ratioOf("a", "b", "x"), report.AtLeast, 2}},
	}
	got, err := p.summarize([]round{{"a": {"x": 2}, "b": {"x": 1}}, {"a": {"x": 30}, "b": {"x": 100}}, {"a": {"x": 400}, "b": {"x": 200}}}, false)
	must(t, err)
	if a := got.Contenders[0].Figures; a["x"] != 30 || len(a) != 1 || !got.Targets[0].Met() {
		t.Errorf("got %+v", got)
	}
	lone := []round{{"a": {"x": 2}}}
	if _, err := p.summarize(lone, false); err == nil {
		t.Error("a target was judged without its baseline")
	}
	if got, err := p.summarize(lone, true); err != nil || len(got.Targets) != 0 {
		t.Errorf("a partial run gave %+v, %v", got, err)
	}
}

func TestSamplerShareIsTheCostAboveThatBetweenWindows(t *testing.T) {
	// A second of GETs that cost 10 ms a step, and 25 ms more in the two steps of one window.
	tr := trace{{}}
	for step := range 20 {
		next := tr[step]
		next.at, next.cpu, next.gets = next.at+traceEvery, next.cpu+10*time.Millisecond, next.gets+100
		if step == 5 {
			next.monitors++
		}
		if step == 5 || step == 6 {
			next.cpu += 25 * time.Millisecond
		}
		tr = append(tr, next)
	}
	if share, err := tr.samplerShare(); err != nil || math.Abs(share-20) > 1e-6 {
		t.Errorf("got %v, %v; want 20", share, err)
	}
	if _, err := tr[:5].samplerShare(); err == nil {
		t.Error("a sampler that never ran was found free")
	}
}

func TestScoreLeavesAsideKeysNearTheThreshold(t *testing.T) {
	rates := map[string]float64{"found": 900, "missed": 201, "also missed": 300, "too": 400, "near": 199, "near and listed": 51}
	f, err := score([]string{"found", "near and listed", "cold"}, rates)
	if err != nil || f[precision] != 0.5 || f[recall] != 0.25 {
		t.Errorf("got %v, %v", f, err)
	}
}

func TestQueriesForUncachedKeysAreCounted(t *testing.T) {
	asked, uncached := countIDs([]string{"SELECT id FROM t2 WHERE id IN (10,11,20) LIMIT 7", "SELECT 1 FROM t2", "SELECT id FROM t2 WHERE id IN ('30', '33')"})
	if asked != 5 || uncached != 2 {
		t.Errorf("got %d ids, %d of them uncached; want 5 and 2", asked, uncached)
	}
}

func TestStokerIsHeldToTheQuickerDebezium(t *testing.T) {
	r := round{
		deleting: {p50Latency: 4, p99Latency: 40},
		debezium: {p50Latency: 8, p99Latency: 10}, debeziumUnbatched: {p50Latency: 2, p99Latency: 80},
	}
	var got []float64
	for _, target := range deleteTargets(3, report.AtMost) {
		if ratio := target.of(r); !math.IsNaN(ratio) {
			got = append(got, ratio)
		}
	}
	if !slices.Equal(got, []float64{2, 4}) {
		t.Errorf("got the ratios %v; want 2 and 4", got)
	}
}

func TestPostgresIsHeldWithinAQuarterOfMySQL(t *testing.T) {
	onMySQL := []report.Target{{What: "rate", Rounds: []float64{1, 11.37, 50}}, {What: "time", Rounds: []float64{0.4}}}
	for _, c := range []struct{ given, want target }{
		{target{what: "rate", bound: report.AtLeast}, target{bound: report.AtLeast, limit: 8.53}},
		{target{what: "time", bound: report.AtMost}, target{bound: report.AtMost, limit: 0.5}},
		{target{what: "never measured", bound: report.AtMost}, target{bound: report.None}},
	} {
		if got := withinAQuarter(c.given, onMySQL); got.bound != c.want.bound || got.limit != c.want.limit {
			t.Errorf("%s: got %s %v, want %s %v", c.given.what, got.bound, got.limit, c.want.bound, c.want.limit)
		}
	}
}

func TestBadArgumentsAreRefused(t *testing.T) {
	for _, args := range []string{"backlogs", "backlog -rounds 1", "-scale 0", "-scale 2", "-scale NaN", "-rounds -1", "-fast"} {
		if _, err := parse(strings.Fields(args), io.Discard); err == nil {
			t.Errorf("%q was accepted", args)
		}
	}
	for args, recorded := range map[string]bool{"": true, "-rounds 1 hit": true, "-scale 0.5": false, "-only Stoker": false, "-profile p": false} {
		if o, err := parse(strings.Fields(args), io.Discard); err != nil || o.recorded() != recorded {
			t.Errorf("%q: recorded is %v, error %v", args, o.recorded(), err)
		}
	}
}

func TestTheManualShowsTheRecordedResults(t *testing.T) {
	o, err := parse([]string{"-render"}, io.Discard)
	must(t, err)
	want, err := os.ReadFile(o.page)
	must(t, err)
	o.page = filepath.Join(t.TempDir(), filepath.Base(o.page))
	must(t, os.WriteFile(o.page, want, 0o600))
	must(t, run(t.Context(), o, io.Discard))
	if got, _ := os.ReadFile(o.page); string(got) != string(want) {
		t.Error("docs/benchmarks.md differs from results.json; run `make bench BENCH=-render`")
	}
}
