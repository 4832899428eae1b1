package follow

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/cache-stoker/stoker/internal/entries/outcome"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/source"
)

// wantLatency lets every check end, and compares the latency of the last hour.
func (s *rig) wantLatency(keys int64, p50, p99 time.Duration) {
	s.t.Helper()
	time.Sleep(time.Minute)
	synctest.Wait()
	s.track.recordLatency(time.Now())
	r := s.track.snapshot()
	bounds := func(seconds float64, want time.Duration) bool {
		return seconds >= want.Seconds() && seconds <= 1.42*max(want, ms).Seconds()
	}
	if got := r.Latency(time.Now()); got == nil || got.Keys != keys || !bounds(got.P50Seconds, p50) || !bounds(got.P99Seconds, p99) {
		s.t.Errorf("got %+v, want %d keys, %v and %v", got, keys, p50, p99)
	}
}

func TestLatencyCountsEachKeyOnceForAnHour(t *testing.T) {
	withRig(t, keyspace.Follow{}, func(s *rig) {
		s.visibleAfter = 300 * ms
		s.commit(100, 1)
		s.wantLatency(1, 300*ms, 300*ms)
		time.Sleep(30 * time.Minute)
		s.track.take(source.Change{Commit: source.Commit{From: at(200)}, IDs: []string{"2", "3"}})
		s.wantLatency(3, 0, 300*ms)
		s.commit(300, 4)
		s.wantLatency(4, 0, 300*ms)
		time.Sleep(35 * time.Minute)
		s.wantLatency(3, 0, 0)
		if r := s.track.snapshot(); len(r.Latencies) != 1 || r.Latency(time.Now().Add(time.Hour)) != nil {
			s.t.Errorf("the record keeps %+v", r.Latencies)
		}
	})
}

func TestLatencyEndsAtAnEarlyDelete(t *testing.T) {
	withRig(t, keyspace.Follow{Delete: true}, func(s *rig) {
		s.visibleAfter = 300 * ms
		s.commit(100, 1)
		s.wantLatency(1, 0, 0)
	})
}

func TestLatencyIncludesChecksThatFailed(t *testing.T) {
	withRig(t, keyspace.Follow{}, func(s *rig) {
		s.answer = func(int) outcome.Kind {
			if time.Since(s.began) < 3*time.Second {
				return outcome.Failed
			}
			return outcome.Refreshed
		}
		s.commit(100, 1)
		s.wantLatency(1, 3*time.Second, 3*time.Second)
	})
}

func TestLatencyIncludesTheTimeThatAChangeLayUnread(t *testing.T) {
	withRig(t, keyspace.Follow{}, func(s *rig) {
		for _, offset := range []int{100, 200, 300} {
			s.track.session.ends = append(s.track.session.ends, logEnd{Position: at(offset), seen: time.Now()})
			time.Sleep(10 * time.Second)
		}
		s.commit(100, 1)
		s.wantLatency(1, 20*time.Second, 20*time.Second)
	})
}
