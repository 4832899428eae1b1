// Package follow keeps keyspaces in step with the changes that their source logs.
//
// An event is a hint of which key to check, and values come from the source; updates.go has the one exception. So events
// may be repeated or merged, and where they cannot say which keys changed, all keys are checked.
package follow

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/time/rate"

	"github.com/cache-stoker/stoker/internal/entries/intent"
	"github.com/cache-stoker/stoker/internal/entries/outcome"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/loop"
	"github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/internal/source"
	"github.com/cache-stoker/stoker/internal/source/budget"
	"github.com/cache-stoker/stoker/internal/timing"
)

// Cache is what a Follower needs of the refresher.
type Cache interface {
	Submit(ctx context.Context, w intent.Work) (outcome.Counts, error)
	// Locks returns the TTL of each key's lock, if it has one that will expire.
	Locks(ctx context.Context, ks *keyspace.Keyspace, keys []string) (map[string]time.Duration, error)
}

// Whether a check fills an absent key that is hot, or whose keyspace has restore = true.
const (
	fillAbsent  = true
	leaveAbsent = false
)

// Options is what a Follower works with.
type Options struct {
	Store     *redisconn.Store
	Changes   source.Log
	Keyspaces keyspace.Set // those that are followed
	Log       hclog.Logger
	Budget    *budget.Budget // of the source
	// DryRun begins at the log's end and saves no record.
	DryRun bool

	Cache Cache
	// Families is called only for a keyspace whose key has a star.
	Families Families
	// Spellings returns what gives, for one batch, the keys that may spell an id otherwise than its own key does. It never waits.
	Spellings func(ks *keyspace.Keyspace) func(id string) []string
	// CanJudgeValues reports whether a keyspace's source is known to make the values that its app caches.
	CanJudgeValues func(ks *keyspace.Keyspace) bool
	// Values returns a digest of what decides a keyspace's values.
	Values func(ks *keyspace.Keyspace) string
	// AddToFilter and Unseal are called only for a keyspace that has a filter.
	AddToFilter func(ctx context.Context, ks *keyspace.Keyspace, ids []string) error
	// Unseal says that a keyspace's filter may lack some rows.
	Unseal func(ctx context.Context, ks *keyspace.Keyspace, reason string) error
	// Resync asks for every key of a keyspace to be checked, in a way that outlasts this process.
	Resync func(ctx context.Context, ks *keyspace.Keyspace, reason string) error
}

// Follower follows one log.
type Follower struct {
	opts Options
	// rounds paces the first checks. Each costs two small queries, and together they leave half the budget
	// to any other work that wants it. While it is short, changes gather into larger batches.
	rounds *rate.Limiter
	// expected says that a follower has been at work, so that a missing record was lost.
	expected atomic.Bool

	current atomic.Pointer[session] // nil between sessions
	changed changedKeys
}

// New returns a Follower. It talks to neither server.
func New(opts Options) *Follower {
	f := &Follower{opts: opts, rounds: rate.NewLimiter(rate.Inf, 0)}
	if limit := opts.Budget.State().QueriesPerSecond; limit > 0 {
		f.rounds = rate.NewLimiter(rate.Limit(limit/4), 10)
	}
	return f
}

// NoteOther says that another process is following the same keyspaces, and so saves their positions.
func (f *Follower) NoteOther() { f.expected.Store(true) }

// errStartAgain ends a session whose settings are out of date.
var errStartAgain = errors.New("the server or the tables to follow have changed")

// Run follows the log until ctx ends. Whatever is unfinished when a session fails is dropped, since the
// next one begins before it.
func (f *Follower) Run(ctx context.Context) {
	trouble := loop.Trouble{Log: f.opts.Log}
	defer trouble.Forget()
	retry := timing.Backoff{First: 100 * time.Millisecond, Longest: 2 * time.Second, Jitter: 0.25}
	for {
		s := &session{Follower: f, working: func() { trouble.Note(nil) }}
		began := time.Now()
		err := loop.Guard(f.opts.Log, func() error { return s.run(ctx) })
		if ctx.Err() != nil {
			return
		}
		if time.Since(began) > 2*retry.Longest {
			retry.Reset()
		}
		if !errors.Is(err, errStartAgain) {
			trouble.Note(err)
		}
		if loop.Sleep(ctx, retry.Fail(time.Now())) != nil {
			return
		}
	}
}
