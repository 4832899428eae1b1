package loop

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"
)

// run runs n passes on a fake clock, and returns the time from each start to the next, and the log.
func run(t *testing.T, n int, work func(n int) error) (gaps []time.Duration, log string) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		var last time.Time
		Run(ctx, hclog.New(&hclog.LoggerOptions{Output: &out}), 2*time.Second, Every(time.Minute, func(ctx context.Context) error {
			if !last.IsZero() {
				gaps = append(gaps, time.Since(last))
			}
			if last = time.Now(); len(gaps) == n {
				cancel()
				return ctx.Err()
			}
			return work(len(gaps))
		}))
		log = out.String()
	})
	return gaps, log
}

func TestPassesStartOnceAnIntervalAndSayNothing(t *testing.T) {
	gaps, log := run(t, 3, func(n int) error {
		time.Sleep(time.Duration(n) * 40 * time.Second)
		return nil
	})
	if want := []time.Duration{time.Minute, time.Minute, 80 * time.Second}; !slices.Equal(gaps, want) || log != "" {
		t.Errorf("gaps of %v, want %v; logged %q", gaps, want, log)
	}
}

func TestFailuresBackOffUpToThePatienceAndStartOverAfterSuccess(t *testing.T) {
	const ms = time.Millisecond
	want := []time.Duration{250 * ms, 500 * ms, 1000 * ms, 2000 * ms, 2000 * ms, time.Minute, 250 * ms}
	gaps, _ := run(t, len(want), func(n int) error {
		if n == 5 {
			return nil
		}
		return errors.New("down")
	})
	for i, most := range want {
		if gaps[i] > most || gaps[i] < most*3/4 {
			t.Errorf("gap %d is %v, want up to a quarter less than %v", i, gaps[i], most)
		}
	}
}

func TestALongFailureIsLoggedAtItsStartNowAndThenAndAtItsEnd(t *testing.T) {
	_, log := run(t, 251, func(n int) error { // some seven minutes
		if n < 250 {
			return errors.New("down")
		}
		return nil
	})
	lines := strings.Split(strings.TrimSpace(log), "\n")
	if len(lines) != 3 || !strings.Contains(lines[0], "error=down") || !strings.Contains(lines[1], "still failing") || !strings.Contains(lines[2], "working again") {
		t.Errorf("logged:\n%s", log)
	}
}

func TestAPanicIsLoggedAndTheLoopGoesOn(t *testing.T) {
	gaps, log := run(t, 2, func(int) error { panic("a bug") })
	if len(gaps) != 2 || !strings.Contains(log, "a bug") || !strings.Contains(log, "loop_test.go") {
		t.Errorf("%d passes, which logged:\n%s", len(gaps), log)
	}
}

func TestSleepEndsWithTheContextsCause(t *testing.T) {
	cause := errors.New("lost")
	ctx, cancel := context.WithCancelCause(t.Context())
	cancel(cause)
	if err := Sleep(ctx, time.Hour); !errors.Is(err, cause) {
		t.Errorf("got %v", err)
	}
}
