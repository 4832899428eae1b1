package refresher

import (
	"context"
	"fmt"
	"io"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/entries"
	"github.com/cache-stoker/stoker/internal/entries/intent"
	"github.com/cache-stoker/stoker/internal/entries/outcome"
	"github.com/cache-stoker/stoker/internal/testenv"
)

func TestFilledPlainEntriesExpireWithJitter(t *testing.T) {
	w := newWorld(t, `jitter = "10h"`)
	w.gives(outcome.Counts{outcome.Filled: 20})(w.fill(keyRange(1, 20)...))
	hours := map[time.Duration]bool{}
	for id := 1; id <= 20; id++ {
		w.holds(key(id), codec.Plain, row(id, fmt.Sprint("p", id)))
		w.lives(key(id), time.Hour, 11*time.Hour)
		hours[w.ttl(key(id))/time.Hour] = true
	}
	if len(hours) < 3 { // by chance, about once in 10^12 runs
		t.Errorf("20 entries expire in only %d different hours", len(hours))
	}
}

func TestANewEnvelopeOutlivesItsExpiryByMaxStale(t *testing.T) {
	w := newWorld(t, logical+"\njitter = 0\nmax_stale = \"24h\"")
	w.gives(outcome.Counts{outcome.Filled: 1})(w.fill(key(1)))
	w.lives(key(1), 25*time.Hour, 25*time.Hour)
	if left := time.Until(w.Entry(key(1)).Expiry); left < 59*time.Minute || left > time.Hour {
		t.Errorf("it expires in %v, want an hour", left)
	}
}

func TestFillLeavesPresentKeysAndMarksOnlyWhenAsked(t *testing.T) {
	w := newWorld(t, logical)
	w.set(key(1), "{}", time.Hour)
	w.gives(outcome.Counts{outcome.Present: 1, outcome.Filled: 1, outcome.NoRow: 1})(w.Submit(w.ctx, intent.Work{Keyspace: w.Keyspace, Why: intent.Prewarm, Keys: []string{key(1), key(2), key(404)}, Ticket: w.Ticket()}))
	w.holds(key(1), codec.Plain, "{}")
	w.holds(key(404), codec.Missing, "")
	if ttl := w.ttl(key(2)); ttl != entries.NoTTL {
		t.Errorf("without max_stale an envelope has the TTL %v", ttl)
	}
}

func TestAFillThatCannotBeConfirmedIsTakenBack(t *testing.T) {
	w := newWorld(t, "")
	w.duringLoad(func() { w.DB.Do("DROP TABLE product") })
	w.fails(2)(w.fill(key(1), key(404)))
	if keys := w.App.Keys(w.ctx, "*").Val(); len(keys) != 0 {
		t.Errorf("%v stay cached", keys)
	}
}

func TestAnOldRowIsTakenBackEvenOnceWrapped(t *testing.T) {
	w := newWorld(t, "")
	w.afterQueries(func(n int) {
		switch n {
		case 1:
			w.update(1, "new")
		case 2:
			w.gives(outcome.Counts{outcome.Promoted: 1})(w.submit(intent.Promote, []string{key(1)}))
		}
	})
	w.gives(outcome.Counts{outcome.Changed: 1})(w.fill(key(1)))
	w.holds(key(1), codec.Missing, "")
}

// lose makes the first pipeline of a command fail as if its connection had. It returns the pipeline's
// sending, to be done when the test likes, if at all.
func (w *world) lose(command string) (send <-chan func()) {
	var lost atomic.Bool
	sends := make(chan func(), 1)
	w.Store.Client.AddHook(testenv.Hook{Pipeline: func(_ context.Context, cmds []redis.Cmder, send func() error) error {
		if cmds[0].Name() != command || lost.Swap(true) {
			return send()
		}
		sends <- func() { testenv.Must(w.t, w.App.Do(w.ctx, cmds[0].Args()...).Err()) }
		cmds[0].SetErr(io.ErrUnexpectedEOF)
		return io.ErrUnexpectedEOF
	}})
	return sends
}

func TestAnUnansweredWriteThatLandsLateIsCorrected(t *testing.T) {
	w := newWorld(t, "")
	land := w.lose("set")
	w.fails(1)(w.fill(key(1)))
	w.update(1, "new")
	(<-land)()
	w.holds(key(1), codec.Plain, row(1, "p1"))
	w.start()
	testenv.Eventually(t, "the new row", func() bool { return w.Entry(key(1)).Value == row(1, "new") })
}

func TestAnOldRowThatCouldNotBeTakenBackIsCorrected(t *testing.T) {
	w := newWorld(t, "")
	w.lose("evalsha") // the correction
	w.lose("evalsha") // and the delete
	w.duringLoad(func() { w.update(1, "new") })
	w.fails(1)(w.fill(key(1)))
	w.holds(key(1), codec.Plain, row(1, "p1"))
	w.start()
	testenv.Eventually(t, "the new row", func() bool { return w.Entry(key(1)).Value == row(1, "new") })
}

func TestWritesThatRedisRefusesAreNotRetried(t *testing.T) {
	w := newWorld(t, "")
	testenv.Must(t, w.App.ConfigSet(w.ctx, "maxmemory", "1").Err())
	w.fails(2)(w.fill(key(1), key(2)))
	if n := w.Queued(); n != 0 {
		t.Errorf("%d keys are queued for a full Redis", n)
	}
}

func TestARowThatDiffersOnEveryReadIsFilledOnce(t *testing.T) {
	w := newWorld(t, "")
	w.afterQueries(func(n int) { w.DB.Do("UPDATE product SET name = ? WHERE id = 1", fmt.Sprint("v", n)) })
	w.gives(outcome.Counts{outcome.Filled: 2})(w.fill(key(1), key(2)))
	w.holds(key(1), codec.Plain, row(1, "v1"))
	if n := w.queries.Load(); n != 2 {
		t.Errorf("%d queries, want 2", n)
	}
}

func TestAFillWhoseBytesAnotherProcessSwappedIsTakenBack(t *testing.T) {
	w := newWorld(t, "")
	w.afterQueries(func(n int) {
		if n == 1 {
			w.update(1, "third")
		} else {
			w.set(key(1), row(1, "second"), time.Hour)
		}
	})
	w.gives(outcome.Counts{outcome.Changed: 1})(w.fill(key(1)))
	w.holds(key(1), codec.Missing, "")
}
