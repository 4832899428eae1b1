package jobs

import (
	"cmp"
	"context"
	_ "embed" // the script
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/cache-stoker/stoker/internal/coord/lease"
	"github.com/cache-stoker/stoker/internal/redisconn"
)

const (
	saveEvery = time.Second
	// resumeWithin is how long a checkpoint is trusted; the keys before it start to expire meanwhile.
	resumeWithin = 10 * time.Minute
)

// Run is one run of a job, as it is stored.
type Run struct {
	Began    time.Time `json:"began"`
	Updated  time.Time `json:"updated"` // of the last run, when it ended
	Runner   string    `json:"runner"`
	Reason   string    `json:"reason"`
	Settings string    `json:"settings"`

	Done  int64 `json:"done"`
	Total int64 `json:"total,omitempty"` // 0 if unknown; may be an estimate

	Checkpoint json.RawMessage `json:"checkpoint,omitempty"`
	Result     json.RawMessage `json:"result,omitempty"`
	Summary    string          `json:"summary,omitempty"`
	Error      string          `json:"error,omitempty"`
}

// Attempt is a run in progress. It is for one goroutine.
type Attempt struct {
	Run
	job   Job
	lease *lease.Lease // nil if the run is not recorded
}

// Lease returns the job's lease, or nil if the run is not recorded.
func (a *Attempt) Lease() *lease.Lease { return a.lease }

// Begin records the start of a run under the job's lease. It takes over an unfinished run's checkpoint
// unless that is old, or the job has been changed or asked for since. With no lease, as in a dry run,
// the attempt starts afresh and records nothing.
func (j Job) Begin(ctx context.Context, l *lease.Lease, reason string) (*Attempt, error) {
	now := j.store.Now()
	a := &Attempt{job: j, lease: l, Run: Run{Began: now, Runner: lease.Owner(), Reason: reason, Settings: j.settings}}
	if l == nil {
		return a, nil
	}
	r, err := j.Load(ctx)
	if err != nil {
		return nil, err
	}
	if r.Last != nil {
		a.Total = r.Last.Done
	}
	if u := r.Unfinished; u != nil && u.Checkpoint != nil && u.Settings == j.settings &&
		!r.Wanted.After(u.Began) && now.Sub(u.Updated) < resumeWithin {
		a.Began, a.Checkpoint, a.Done = u.Began, u.Checkpoint, u.Done
	}
	return a, a.save(ctx, "unfinished")
}

// Restart drops the checkpoint that Begin took over.
func (a *Attempt) Restart() { a.Began, a.Checkpoint, a.Done = a.job.store.Now(), nil, 0 }

// Advance notes progress, and saves it now and then. A save that fails only costs work after a crash.
func (a *Attempt) Advance(ctx context.Context, done int64, checkpoint any) {
	a.Done = done
	a.Checkpoint, _ = json.Marshal(checkpoint)
	if a.job.store.Now().Sub(a.Updated) >= saveEvery {
		_ = a.save(ctx, "unfinished")
	}
}

// End records how the run ended, and returns its failure or else the failure to record it. A run that
// failed stays due, unless Redis is full: trying again at once would not help that.
func (a *Attempt) End(ctx context.Context, result fmt.Stringer, failure error) error {
	field := "unfinished"
	if failure == nil || errors.Is(failure, redisconn.ErrNearFull) {
		field, a.Checkpoint, a.Summary = "last", nil, result.String()
		a.Result, _ = json.Marshal(result)
	}
	if failure != nil && ctx.Err() == nil {
		a.Error = failure.Error()
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), redisconn.Timeout)
	defer cancel()
	return cmp.Or(failure, a.save(ctx, field))
}

//go:embed save.lua
var saveSource string

var saveScript = redisconn.BookkeepingScript(saveSource)

func (a *Attempt) save(ctx context.Context, field string) error {
	a.Updated = a.job.store.Now()
	if a.lease == nil {
		return nil
	}
	run, err := json.Marshal(a.Run)
	if err != nil {
		return err
	}
	held, err := saveScript.Run(ctx, a.job.store.Client, []string{a.job.Key(), a.lease.Key}, a.lease.Token, field, run).Bool()
	if err == nil && !held {
		err = lease.ErrLost
	}
	if err != nil {
		return fmt.Errorf("recording the run: %w", err)
	}
	return nil
}
