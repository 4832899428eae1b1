package loop

import (
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/cache-stoker/stoker/internal/health"
)

const (
	failing     = "failing; will keep trying"
	remindEvery = 5 * time.Minute
)

// Trouble makes a problem of a run of failures. It logs the first, a reminder now and then, and the recovery.
type Trouble struct {
	Log hclog.Logger

	mu            sync.Mutex
	since, logged time.Time
}

// Forget ends the problem, if there is one, since the work is no longer being tried.
func (t *Trouble) Forget() { health.Resolve(t.Log, failing) }

// Note takes the outcome of one attempt.
func (t *Trouble) Note(err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if err != nil {
		health.Record(t.Log, remindEvery, failing, "error", err)
	}
	switch now := time.Now(); {
	case err == nil && !t.since.IsZero():
		health.Resolve(t.Log, failing)
		t.Log.Info("working again", "after", now.Sub(t.since).Round(time.Millisecond).String())
		t.since = time.Time{}
	case err == nil:
	case t.since.IsZero():
		t.Log.Warn(failing, "error", err)
		t.since, t.logged = now, now
	case now.Sub(t.logged) > remindEvery:
		t.Log.Warn("still failing", "for", now.Sub(t.since).Round(time.Second).String(), "error", err)
		t.logged = now
	}
}
