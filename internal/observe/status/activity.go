package status

import (
	"context"
	"encoding/json"
	"slices"
	"sync"
	"time"

	"github.com/cache-stoker/stoker/internal/entries/outcome"
	"github.com/cache-stoker/stoker/internal/health"
	"github.com/cache-stoker/stoker/internal/hitrate"
	"github.com/cache-stoker/stoker/internal/judge"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/redisconn"
)

// An Activity has a Slice for every Step of the last Span.
const (
	Step = 2 * time.Second
	Span = 5 * time.Minute
)

// rateSlices is how many slices a current rate is taken over.
const rateSlices = 5

// Slice is what an instance did in about one Step.
type Slice struct {
	Began, Ended time.Time

	Refreshed map[keyspace.Label]int
	Written   int // refreshed, filled, marked as null or deleted
	Queries   int
	Apps      hitrate.Counts
}

// Activity is an instance's recent work. It is safe for concurrent use.
type Activity struct {
	mu   sync.Mutex
	past []Slice
	open Slice
}

// NewActivity starts a record.
func NewActivity() *Activity { return &Activity{open: newSlice()} }

func newSlice() Slice { return Slice{Began: time.Now(), Refreshed: map[keyspace.Label]int{}} }

// Batch adds one batch of the refresher's.
func (a *Activity) Batch(label keyspace.Label, counts outcome.Counts, _ []time.Duration) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.open.Refreshed[label] += counts[outcome.Refreshed]
	a.open.Written += counts[outcome.Refreshed] + counts[outcome.Filled] + counts[outcome.Nulled] + counts[outcome.Deleted]
}

// Query adds one query.
func (a *Activity) Query(keyspace.Label, time.Duration, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.open.Queries++
}

// Request keeps nothing of a request to a loader.
func (*Activity) Request(keyspace.Label, time.Duration, error) {}

// Window keeps nothing of an opening of MONITOR.
func (*Activity) Window(time.Duration, int) {}

// Apps adds some of the apps' lookups.
func (a *Activity) Apps(n hitrate.Counts) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.open.Apps = a.open.Apps.Plus(n)
}

// Turn ends a slice.
func (a *Activity) Turn() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.open.Ended = time.Now()
	a.past = append(a.past[max(0, len(a.past)+1-int(Span/Step)):], a.open)
	a.open = newSlice()
}

// Slices returns the slices that have ended, oldest first.
func (a *Activity) Slices() []Slice {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Clone(a.past)
}

// Rates is work a second.
type Rates struct {
	Refreshes map[keyspace.Label]float64 `json:"refreshes,omitempty"`
	Queries   float64                    `json:"queries"`
	AppHits   float64                    `json:"app_hits"`
	AppMisses float64                    `json:"app_misses"`
}

// Rates returns the rates of the last ten seconds.
func (a *Activity) Rates() Rates {
	r, past := Rates{Refreshes: map[keyspace.Label]float64{}}, a.Slices()
	past = past[max(0, len(past)-rateSlices):]
	for _, s := range past {
		seconds := past[len(past)-1].Ended.Sub(past[0].Began).Seconds()
		for label, n := range s.Refreshed {
			r.Refreshes[label] += float64(n) / seconds
		}
		r.Queries += float64(s.Queries) / seconds
		r.AppHits += float64(s.Apps.Hits) / seconds
		r.AppMisses += float64(s.Apps.Misses) / seconds
	}
	return r
}

func (r *Rates) add(other Rates) {
	for label, rate := range other.Refreshes {
		r.Refreshes[label] += rate
	}
	r.Queries += other.Queries
	r.AppHits += other.AppHits
	r.AppMisses += other.AppMisses
}

// AllRefreshes returns the refreshes a second of every keyspace together.
func (r Rates) AllRefreshes() (sum float64) {
	for _, rate := range r.Refreshes {
		sum += rate
	}
	return sum
}

// HitRate returns the share of the apps' lookups that hit, or nil if they are too few to tell from
// the error in the count of Stoker's own.
func (r Rates) HitRate() *float64 {
	const fewest = 20
	if all := r.AppHits + r.AppMisses; all >= fewest {
		return new(r.AppHits / all)
	}
	return nil
}

// Heartbeat is what a daemon says of itself, in Redis, for reports that are made elsewhere.
type Heartbeat struct {
	Version    string   `json:"version"`
	PerSecond  Rates    `json:"per_second"`
	QueryLimit float64  `json:"query_limit"` // a second; 0 for none
	Queued     int      `json:"queued"`
	Problems   []string `json:"problems,omitempty"` // of the process as a whole

	Warnings []health.Problem                `json:"warnings,omitempty"` // of its work
	Held     map[keyspace.Label]string       `json:"held,omitempty"`     // the cause for each keyspace whose format is contradicted
	Formats  map[keyspace.Label]judge.Format `json:"formats,omitempty"`

	// Keyspaces has the key of each keyspace that the daemon tends.
	Keyspaces map[keyspace.Label]string `json:"keyspaces,omitempty"`
}

// KeysOf returns keyspaces as a Heartbeat lists them.
func KeysOf(keyspaces keyspace.Set) map[keyspace.Label]string {
	keys := make(map[keyspace.Label]string, len(keyspaces))
	for _, ks := range keyspaces {
		keys[ks.Label] = ks.Keys.String()
	}
	return keys
}

func heartbeatKey(owner string) string { return keyspace.Namespace + "instances:" + owner }

// Publish stores a daemon's heartbeat for a few Steps.
func Publish(ctx context.Context, s *redisconn.Store, owner string, p Heartbeat) error {
	const most = 100 // so that a failure of every keyspace at once stays a small value
	p.Warnings = p.Warnings[:min(len(p.Warnings), most)]
	encoded, err := json.Marshal(p)
	if err != nil {
		return err
	}
	pipe := s.Client.Pipeline()
	redisconn.Bookkeep(ctx, pipe, "SET", heartbeatKey(owner), encoded, "PX", (5 * Step).Milliseconds())
	pipe.Touch(ctx, heartbeatKey(owner)) // writing it again does not count as use
	_, err = pipe.Exec(ctx)
	return err
}

func (p *Heartbeat) load(ctx context.Context, s *redisconn.Store, owner string) error {
	encoded, err := s.Client.GetRange(ctx, heartbeatKey(owner), 0, -1).Bytes()
	if err != nil || len(encoded) == 0 {
		return err
	}
	return json.Unmarshal(encoded, p)
}
