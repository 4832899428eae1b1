package refresher

import (
	"testing"
	"time"

	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/entries"
	"github.com/cache-stoker/stoker/internal/entries/outcome"
	"github.com/cache-stoker/stoker/internal/testenv"
)

func (w *world) unfinished() int64 {
	return w.App.HLen(w.ctx, entries.FillsKey(w.Keyspace.Label)).Val()
}

func TestAnotherProcessCorrectsAFillThatStoppedBeforeItsSecondRead(t *testing.T) {
	w := newWorld(t, "")
	w.afterQueries(func(n int) {
		if n == 1 {
			w.update(1, "new")
		} else {
			panic("the process is killed")
		}
	})
	if _, err := w.fill(key(1), key(2), key(3)); err == nil {
		t.Fatal("the fill came to its end")
	}
	w.holds(key(1), codec.Plain, row(1, "p1"))
	testenv.Must(t, w.App.Set(w.ctx, key(2), row(2, "ahead of its row"), time.Hour).Err())

	next := on(t, w.Rig)
	testenv.Must(t, next.CheckUnfinished(w.ctx, w.Keyspace, time.Hour))
	w.holds(key(1), codec.Plain, row(1, "p1"))
	testenv.Must(t, next.CheckUnfinished(w.ctx, w.Keyspace, 0))
	w.holds(key(1), codec.Plain, row(1, "new"))
	w.holds(key(2), codec.Plain, row(2, "ahead of its row"))
	w.holds(key(3), codec.Plain, row(3, "p3"))
	if w.unfinished() != 1 {
		t.Error("the record is gone, although a slow process could still write")
	}
}

func TestTheRecordOfAFillGoesWithItsSecondReadOrOnceNoWriteCanLand(t *testing.T) {
	w := newWorld(t, "")
	w.gives(outcome.Counts{outcome.Filled: 1})(w.fill(key(1)))
	if n := w.unfinished(); n != 0 {
		t.Fatalf("%d fills are on record after one that was confirmed", n)
	}
	anHourAgo := entries.New(w.App, func() time.Time { return time.Now().Add(-time.Hour) })
	_, err := anHourAgo.BeginFill(w.ctx, w.Keyspace.Label, []outcome.Check{{Key: key(1), Known: digest(row(1, "p1"), false)}})
	testenv.Must(t, err)
	testenv.Must(t, w.CheckUnfinished(w.ctx, w.Keyspace, time.Minute))
	if n := w.unfinished(); n != 0 {
		t.Errorf("%d fills are on record after their check", n)
	}
}
