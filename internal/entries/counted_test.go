package entries

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/cache-stoker/stoker/internal/testenv"
)

func numbered(n int) (keys []string) {
	for i := range n {
		keys = append(keys, fmt.Sprint("product:", i))
	}
	return keys
}

func TestFewKeysAmongManyAreFoundAndDeletedOnOneServerOrAcrossSlots(t *testing.T) {
	w := newWorld(t, "stoker")
	for range 2 {
		keys := numbered(2*keysPerCount + 50)
		w.set(keys[keysPerCount+7], "a", 0)
		w.set(keys[len(keys)-1], "b", time.Hour)
		found, answers := map[int]bool{}, 0
		testenv.Must(t, w.FewTTLs(w.ctx, keys, func(i int, ttl time.Duration) {
			if answers++; ttl != NoKey {
				found[i] = ttl > 0
			}
		}))
		if want := map[int]bool{keysPerCount + 7: false, len(keys) - 1: true}; answers != len(keys) || !maps.Equal(found, want) {
			t.Errorf("%d answers, of which these exist: %v", answers, found)
		}
		results, err := w.Unlink(w.ctx, keys)
		done := slices.DeleteFunc(results, func(r Result) bool { return r == Refused })
		if left := w.rdb.DBSize(w.ctx).Val(); err != nil || left != 0 || !slices.Equal(done, []Result{Done, Done}) {
			t.Errorf("the deletes gave %v (error %v), and left %d keys", done, err, left)
		}
		w.onSlots()
	}
}

func TestSmallStepsGiveTheSameResultsInMoreRoundTripsUntilTheirTime(t *testing.T) {
	w := newWorld(t, "stoker")
	keys, trips := numbered(3*smallStep+1), 0
	w.read(keys[0]) // which opens the connection for pipelines
	w.rdb.AddHook(testenv.Hook{Pipeline: func(_ context.Context, _ []redis.Cmder, next func() error) error {
		trips++
		return next()
	}})
	for _, c := range []struct {
		left  time.Duration
		trips int // to read the values, read their TTLs, and write
	}{{0, 3}, {time.Hour, 12}} {
		testenv.Must(t, w.rdb.ScriptLoad(w.ctx, swapScript.source).Err())
		for _, key := range keys {
			w.set(key, `"`+key+`"`, 0)
		}
		ctx, writes := InSmallSteps(w.ctx, time.Now().Add(c.left)), make([]Write, len(keys))
		trips = 0
		testenv.Must(t, w.Read(ctx, &w.ks.Format, keys, func(i int, e Entry) bool {
			writes[i] = Write{Key: keys[i], Old: e, New: fresh}
			return true
		}))
		w.gives(slices.Repeat([]Result{Done}, len(keys))...)(w.Swap(ctx, writes))
		if trips != c.trips {
			t.Errorf("with %v left, it took %d round trips", c.left, trips)
		}
	}
}
