package refresher

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/entries/intent"
	"github.com/cache-stoker/stoker/internal/entries/outcome"
	"github.com/cache-stoker/stoker/internal/hotset"
	"github.com/cache-stoker/stoker/internal/testenv"
)

func (w *world) owns(want ...string) {
	w.t.Helper()
	record, err := hotset.Load(w.ctx, w.App, w.Keyspace.Label)
	if slices.Sort(record.Promoted); err != nil || !slices.Equal(record.Promoted, want) {
		w.t.Errorf("recorded as promoted: %v (error %v), want %v", record.Promoted, err, want)
	}
}

func promoteAndDemote(w *world) {
	const payload = `{"id": 1234567890123456789, "name":[ 19.90,"\u00e9é<"]}`
	w.set(key(1), payload, 10*time.Minute)
	w.gives(outcome.Counts{outcome.Promoted: 1})(w.submit(intent.Promote, []string{key(1)}))
	w.holds(key(1), codec.Envelope, payload)
	w.lives(key(1), 70*time.Minute, 70*time.Minute)
	w.owns(key(1))
	if _, told := w.expiries.Load(key(1)); !told {
		w.t.Error("no timer was asked for")
	}

	w.gives(outcome.Counts{outcome.Demoted: 1})(w.submit(intent.Demote, []string{key(1)}))
	w.holds(key(1), codec.Plain, payload)
	w.lives(key(1), 10*time.Minute, 11*time.Minute)
	w.owns()
}

func TestOnlyWhatUnwrapsUnchangedIsPromoted(t *testing.T) {
	w := newWorld(t, "")
	w.set(key(1), "{}\n", time.Hour)
	w.set(key(2), "{}", 0)
	w.set(key(3), "NULL_OBJECT", time.Hour)
	w.set(key(4), envelope("{}", time.Hour), 0)
	w.set(key(5), row(5, strings.Repeat("x", codec.MaxValueBytes-len(row(5, "")))), time.Hour)
	w.gives(outcome.Counts{outcome.NotDue: 5, outcome.Unfit: 1})(w.submit(intent.Promote, keyRange(1, 6)))
	w.holds(key(1), codec.Plain, "{}\n")
	w.owns()
}

func TestOnlyWhatCanBeRefreshedIsPromoted(t *testing.T) {
	w := newWorld(t, "")
	others := []string{"product:top10", "product:007", key(999_999)}
	for _, k := range append(others, key(1)) {
		w.set(k, "[1,2,3]", time.Hour)
	}
	w.gives(outcome.Counts{outcome.ForeignID: 2, outcome.NoRow: 1})(w.submit(intent.Promote, others))
	w.gives(outcome.Counts{outcome.NotDue: 3})(w.submit(intent.Promote, others)) // and MySQL is not asked again

	w.MySQL.Budget().SetPaused(true)
	w.gives(outcome.Counts{outcome.NotDue: 1})(w.submit(intent.Promote, []string{key(1)}))
	for _, k := range append(others, key(1)) {
		w.holds(k, codec.Plain, "[1,2,3]")
	}
	w.owns()
}

func TestDemotionDeletesAnOverdueEntryAndForgetsAGoneOne(t *testing.T) {
	w := newWorld(t, "")
	testenv.Must(t, hotset.Own(w.ctx, w.App, w.Keyspace.Label, keyRange(1, 2)))
	w.set(key(1), envelope("{}", -time.Minute), time.Hour)
	w.gives(outcome.Counts{outcome.Demoted: 1, outcome.NotDue: 1})(w.submit(intent.Demote, keyRange(1, 2)))
	w.holds(key(1), codec.Missing, "")
	w.owns()
}

func TestPromotionAndDemotionYieldToTheApp(t *testing.T) {
	w := newWorld(t, "")
	var app func()
	w.Store.Client.AddHook(testenv.Hook{Pipeline: func(_ context.Context, cmds []redis.Cmder, send func() error) error {
		if cmds[0].Name() == "evalsha" {
			app()
		}
		return send()
	}})

	w.set(key(1), row(1, "p1"), time.Hour)
	app = func() {
		w.owns(key(1)) // before the wrap, which a crash could follow
		w.update(1, "new")
	}
	w.gives(outcome.Counts{outcome.Changed: 1})(w.submit(intent.Promote, []string{key(1)}))
	w.holds(key(1), codec.Missing, "")

	w.set(key(1), envelope(row(1, "new"), time.Hour), 0)
	app = func() { w.set(key(1), envelope(row(1, "newer"), time.Hour), 0) }
	w.gives(outcome.Counts{outcome.Changed: 1})(w.submit(intent.Demote, []string{key(1)}))
	w.holds(key(1), codec.Envelope, row(1, "newer"))
	w.owns(key(1))
}
