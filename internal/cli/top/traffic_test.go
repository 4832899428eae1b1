package top

import (
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/cache-stoker/stoker/internal/redisconn/monitor"
)

func TestAFloodOfKeysIsBoundedAndKeepsTheRates(t *testing.T) {
	const rounds = 40
	var total traffic
	for n := range rounds {
		round := traffic{rounds: 1, keys: map[key]tally{{0, "hot"}: {seen: 20, first: n + 1, last: n + 1, rate: 500}}}
		for i := range 2000 {
			prefix := []string{"rare", "common", "common", "common"}[i%4]
			round.keys[key{0, fmt.Sprint(prefix, ":", n*2000+i)}] = tally{seen: 1, first: n + 1, last: n + 1, rate: 25}
		}
		if total.add(round); len(total.keys) > maxKeys {
			t.Fatalf("it holds %d keys", len(total.keys))
		}
	}
	want := map[string]float64{"hot": 500, "rare:<id>": 12_500, "common:<id>": 37_500}
	for _, g := range total.topPatterns() {
		// A tenth is more than five standard deviations.
		if got := g.rate / rounds; math.Abs(got-want[g.name]) > want[g.name]/10 {
			t.Errorf("%s is read %v times a second, want %v", g.name, got, want[g.name])
		}
		delete(want, g.name)
	}
	keys := total.topKeys()
	if len(want) > 0 || total.keys[keys[0]].rate != 500*rounds || total.keys[keys[1]].hasRate() {
		t.Errorf("%v are lost, and the first keys are %v", want, keys[:2])
	}
}

func TestAWindowIsScaledByTimeUnlessTheServerIsBusy(t *testing.T) {
	for _, c := range []struct {
		what          string
		window        monitor.Window
		counted, want float64
	}{
		{"a quiet server, with a sweep in the gap", monitor.Window{Commands: 40, Open: monitor.WindowTime}, 30_000, 1000},
		{"clients that MONITOR slows", monitor.Window{Commands: 1000, Open: monitor.WindowTime}, 30_000, 30_000},
		{"a busy server, with an import in the gap", monitor.Window{Commands: 500, Open: monitor.WindowTime}, 50_000, 12_500},
		{"a saturated server", monitor.Window{Commands: 2000, Open: 20 * time.Millisecond}, 250_000, 250_000},
		{"one burst", monitor.Window{Commands: 2000, Open: time.Millisecond}, 5000, 5000},
		{"a count that was reset", monitor.Window{Commands: 2000, Open: time.Millisecond}, -1e6, 2000},
	} {
		if got := weigh(c.window, c.counted) * float64(c.window.Commands); got != c.want {
			t.Errorf("%s: got %v commands a second, want %v", c.what, got, c.want)
		}
	}
}

func TestOneBurstHasNoRate(t *testing.T) {
	var total traffic
	burst := tally{seen: 500, first: 1, last: 1, rate: 12_500}
	total.add(traffic{rounds: 1, keys: map[key]tally{{0, "job:1"}: burst, {0, "job:2"}: burst}})
	total.add(traffic{rounds: 1})
	if total.keys[total.topKeys()[0]].hasRate() || total.topPatterns()[0].hasRate() {
		t.Errorf("got %+v", total.topPatterns())
	}
}
