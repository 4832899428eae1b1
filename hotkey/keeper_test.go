package hotkey

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/entries"
	"github.com/cache-stoker/stoker/internal/entries/intent"
	"github.com/cache-stoker/stoker/internal/entries/outcome"
	"github.com/cache-stoker/stoker/internal/hotset"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/testenv"
)

func TestAHotKeyIsNeverMissingAcrossSeveralTTLs(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name, settings, value string
		form                  codec.Form
	}{
		{"envelope", "hotkey {}", `{"id":1}`, codec.Envelope},
		{"in place", `hotkey { promote = "in_place" }`, `{"id":1}`, codec.Plain},
		{"pinned with no hotkey block", "", `{"id":1}`, codec.Plain},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			w := wire(t, testenv.New(t, products("ttl = \"3s\"\n"+c.settings)))
			w.Products(2)
			w.pin("product:1")
			w.set("product:1", c.value, 4*time.Second)
			w.set("product:2", c.value, time.Second)
			w.run()
			for round := range 3 {
				name := fmt.Sprint("round", round)
				w.DB.Do("UPDATE product SET name = ?", name)
				testenv.Eventually(t, "the new name is cached", func() bool {
					e := w.Entry("product:1")
					if e.Form == codec.Missing {
						t.Fatalf("the key went missing in %s", name)
					}
					return strings.Contains(e.Value, name) && e.Form == c.form
				})
			}
			w.wantForm("product:2", codec.Missing)
		})
	}
}

func TestAValueThatCannotBeWrappedIsRefreshedInPlace(t *testing.T) {
	t.Parallel()
	w := wire(t, testenv.New(t, hourly("")))
	var told []time.Time
	w.opts.Expires = func(_ *keyspace.Keyspace, _ string, expiry time.Time) { told = append(told, expiry) }
	w.set("product:1", "{}\n", time.Hour)
	w.set("product:2", "{}", 0)
	w.pin("product:1", "product:2")
	if counts := w.keep(); counts.Total() > 0 || len(told) != 1 || told[0].Sub(w.Store.Now()).Round(10*time.Minute) != time.Hour {
		t.Errorf("got %v and the expiries %v", counts, told)
	}
}

func TestDemotionAfterARestartGivesBackTheSameBytes(t *testing.T) {
	t.Parallel()
	const value = `{ "id":1234567890123456789, "name":[19.90, "\u4e00"] }`
	w := wire(t, testenv.New(t, hourly(`sampler = "reports"`)))
	w.Products(1)
	w.set("product:1", value, time.Hour)
	w.reportAndSample(map[string]float64{"product:1": 1e5})
	w.keep()

	w = wire(t, w.Rig)
	w.reportAndSample(nil)
	if counts := w.keep(); counts.Total() > 0 || !w.isHot("product:1") {
		t.Fatalf("the restart forgot the key: %v", counts)
	}
	w.wantForm("product:1", codec.Envelope)

	w.unpin("product:1")
	w = wire(t, w.Rig)
	counts, ttl := w.keep(), w.App.PTTL(t.Context(), "product:1").Val()
	if got := w.Entry("product:1").Raw; counts != (outcome.Counts{outcome.Demoted: 1}) || got != value || ttl > time.Hour || ttl < 50*time.Minute {
		t.Errorf("%v: %s for %v", counts, got, ttl)
	}
	if promoted := w.reload().Promoted; len(promoted) > 0 {
		t.Errorf("still promoted: %q", promoted)
	}
}

func TestAnAppsOwnEnvelopeIsNeverUnwrapped(t *testing.T) {
	t.Parallel()
	const key, envelope = "product:1", `{"expire_time":4000000000,"value":1}`
	promote := func(w *world) {
		w.set(key, `{"id":1}`, time.Hour)
		w.keep()
		w.wantForm(key, codec.Envelope)
	}
	for name, story := range map[string]func(w *world){
		"there first": func(w *world) {
			w.set(key, envelope, 24*time.Hour)
			w.keep()
		},
		"written over ours": func(w *world) {
			promote(w)
			w.set(key, envelope, 0)
		},
		"written after ours was deleted": func(w *world) {
			promote(w)
			w.App.Del(w.t.Context(), key)
			w.keep()
			w.set(key, envelope, 24*time.Hour)
		},
		"written after a demotion that the snapshot lacks": func(w *world) {
			promote(w)
			w.unpin(key)
			w.keep()
			w.set(key, envelope, 24*time.Hour)
			w.Forget(w.Store.Shards()[0])
			w.keep()
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := wire(t, testenv.New(t, hourly("")))
			w.Products(1)
			w.pin(key)
			story(w)
			w.unpin(key)
			w.keep()
			if got, promoted := w.Entry(key).Raw, w.reload().Promoted; got != envelope || len(promoted) > 0 {
				t.Errorf("the key holds %s; promoted: %q", got, promoted)
			}
		})
	}
}

func TestAPinInALogicalKeyspaceIsWrappedForGood(t *testing.T) {
	t.Parallel()
	w := wire(t, testenv.New(t, products("ttl = \"1h\"\nmode = \"logical\"")))
	w.Products(1)
	w.set("product:1", `{"id":1}`, time.Hour)
	w.pin("product:1")
	w.keep()
	w.unpin("product:1")
	w.keep()
	w.wantForm("product:1", codec.Envelope)
	if promoted := w.reload().Promoted; len(promoted) > 0 {
		t.Errorf("still promoted: %q", promoted)
	}
}

func TestAHotKeyThatIsDeletedOrOverwrittenIsPromotedAgain(t *testing.T) {
	t.Parallel()
	w := wire(t, testenv.New(t, hourly("")))
	w.Products(1)
	w.pin("product:1", "product:404")
	w.run()
	await := func(value string) {
		testenv.Eventually(t, "an envelope round "+value, func() bool {
			e := w.Entry("product:1")
			return e.Form == codec.Envelope && e.Value == value
		})
	}
	await(`{"id":1,"name":"p1"}`)
	w.DB.Do("UPDATE product SET name = 'new'")
	w.App.Del(t.Context(), "product:1")
	await(`{"id":1,"name":"new"}`)
	testenv.Eventually(t, "the bogus id has a marker", func() bool { return w.Entry("product:404").Form == codec.Marker })

	w = wire(t, testenv.New(t, hourly("")))
	w.Products(1)
	w.pin("product:1")
	for range 2 {
		w.set("product:1", `{"id":1}`, time.Hour)
		if counts := w.keep(); counts[outcome.Promoted] != 1 {
			t.Errorf("got %v", counts)
		}
	}
}

func TestAKeyThatStaysMissingIsTriedLessAndLessOften(t *testing.T) {
	w := newWatch("", time.Time{})
	var tries []int
	for start, at := time.Now(), time.Duration(0); at < 100*time.Second; at += keepEvery {
		if w.miss(start.Add(at)) {
			tries = append(tries, int(at.Seconds()))
		}
	}
	if want := []int{0, 1, 3, 7, 15, 31, 61, 91}; !slices.Equal(tries, want) {
		t.Errorf("tried at %v s, want %v", tries, want)
	}
	if w.hit(probe{}); !w.miss(time.Now()) {
		t.Error("a key that came back and went again has to wait")
	}
}

func TestAHotBogusIDIsNotRestoredOnEveryKeep(t *testing.T) {
	t.Parallel()
	w, restores := wire(t, testenv.New(t, hourly(""))), 0
	w.opts.Submit = func(ctx context.Context, work intent.Work) (outcome.Counts, error) {
		if work.Why != intent.Deleted {
			return w.refresher.Submit(ctx, work)
		}
		restores++
		return outcome.Counts{}, nil
	}
	w.pin("product:404")
	for range 100 {
		w.reload()
		w.keep()
	}
	if restores == 0 || restores > 7 {
		t.Errorf("%d restores", restores)
	}
}

func TestProbesAgreeOnlyIfTheTTLRanDown(t *testing.T) {
	start := time.Now()
	at := func(ms int, ttl time.Duration) probe {
		before := start.Add(time.Duration(ms) * time.Millisecond)
		return probe{ttl, before, before.Add(20 * time.Millisecond)}
	}
	for _, c := range []struct {
		p, q probe
		want bool
	}{
		{at(0, time.Minute), at(1000, 59*time.Second), true},
		{at(0, time.Minute), at(1000, 59020*time.Millisecond), true},
		{at(0, time.Minute), at(1000, time.Minute), false},
		{at(0, time.Minute), at(1000, 58*time.Second), false},
		{at(0, entries.NoTTL), at(1000, entries.NoTTL), true},
		{at(0, time.Second), at(1000, entries.NoTTL), false},
		{probe{}, at(0, 0), false},
	} {
		if c.p.agrees(c.q) != c.want {
			t.Errorf("%v then %v: want %v", c.p.ttl, c.q.ttl, c.want)
		}
	}
}

func TestKeepProbesInTurnsNewKeysFirstAndReadsOnlyWhatChanged(t *testing.T) {
	t.Parallel()
	w, keys := wire(t, testenv.New(t, hourly(`promote = "in_place"`))), productKeys(2*maxProbes+1)
	told := map[string]int{}
	w.opts.Expires = func(_ *keyspace.Keyspace, key string, _ time.Time) { told[key]++ }
	pipe := w.App.Pipeline()
	for _, key := range keys {
		pipe.Set(t.Context(), key, `{"id":1}`, time.Hour)
	}
	_, err := pipe.Exec(t.Context())
	testenv.Must(t, err)
	w.pin(keys[1:]...)
	for turn := 1; turn <= 2; turn++ {
		if w.keep(); len(told) != turn*maxProbes {
			t.Fatalf("%d keys were read in %d turns", len(told), turn)
		}
	}

	w.opts.Hot = hotset.NewView(w.Store) // the old one would keep so large a snapshot for a while
	w.pin(keys[0])
	reads, probes := w.calls("getrange"), w.calls("pttl")
	w.keep()
	reads, probes = w.calls("getrange")-reads, w.calls("pttl")-probes
	if told[keys[0]] != 1 || reads != 1 || probes != maxProbes+1 {
		t.Errorf("the new key was told %d times, in %d reads and %d probes", told[keys[0]], reads, probes)
	}
}
