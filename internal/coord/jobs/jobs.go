// Package jobs keeps the record in Redis of each scheduled job: when it last ran, whether it is wanted
// again, and how far a run has come. Whether a job is due follows from that record alone, so a slot
// runs once in a fleet, and once late if nobody was there.
package jobs

import (
	"context"
	"crypto/sha256"
	_ "embed" // the scripts
	"encoding/json"
	"fmt"
	"strconv"
	"time"

	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/redisconn"
)

// Kind names a job. The names appear in Redis keys and metric labels, and so are kept.
type Kind string

// The kinds.
const (
	Prewarm Kind = "prewarm"
	Bloom   Kind = "bloom"
	Audit   Kind = "audit"
	Resync  Kind = "resync" // of a followed keyspace; it runs only on request
)

// Kinds lists every kind.
func Kinds() []Kind { return []Kind{Prewarm, Bloom, Audit, Resync} }

// Job is one kind of work on one keyspace.
type Job struct {
	Kind     Kind
	Keyspace *keyspace.Keyspace
	Cron     keyspace.Schedule

	store    *redisconn.Store
	settings string // a digest of what decides the job's result
}

// New returns a keyspace's job of some kind, and whether its configuration schedules that job.
func New(s *redisconn.Store, ks *keyspace.Keyspace, kind Kind) (j Job, scheduled bool) {
	j = Job{Kind: kind, Keyspace: ks, store: s}
	var own any
	switch {
	case kind == Prewarm && ks.Prewarm != nil:
		j.Cron, own = ks.Prewarm.Cron, ks.Prewarm.IDs
		if ks.Loader != nil {
			own = []any{own, ks.Loader.URL.String()}
		}
	case kind == Bloom && ks.Bloom != nil:
		j.Cron, own = ks.Bloom.Cron, []any{ks.Bloom.FalsePositiveRate, ks.Bloom.Redisson}
		if ks.Bloom.Parts > 1 { // with one, the digest is what it was before there were parts
			own = []any{own, ks.Bloom.Parts}
		}
	case kind == Audit && ks.Audit != nil:
		j.Cron, own = ks.Audit.Cron, ""
	case kind == Resync && ks.Follow != nil:
		own = ""
	}
	settings, _ := json.Marshal([]any{ks.Keys.String(), ks.Query, ks.IDColumn + ks.Origin(), own}) // strings and numbers
	j.settings = fmt.Sprintf("%.8x", sha256.Sum256(settings))
	return j, own != nil
}

// Of returns the jobs that a keyspace's configuration schedules.
func Of(s *redisconn.Store, ks *keyspace.Keyspace) (all []Job) {
	for _, kind := range Kinds() {
		if j, scheduled := New(s, ks, kind); scheduled {
			all = append(all, j)
		}
	}
	return all
}

// Key names the job's record.
func (j Job) Key() string { return j.Keyspace.Label.Key("job:" + string(j.Kind)) }

// LeaseKey names the lease that a run holds.
func (j Job) LeaseKey() string { return j.Keyspace.Label.Key("lease:" + string(j.Kind)) }

// Record is what Redis knows of a job.
type Record struct {
	Wanted     time.Time // the job should begin at or after this
	Reason     string    // why
	Unfinished *Run      // in progress if the lease is held; else interrupted, or failed
	Last       *Run      // the last run that came to its end
}

// Load reads the job's record. A part that cannot be read counts as missing, which runs the job again.
func (j Job) Load(ctx context.Context) (Record, error) {
	fields, err := j.store.Client.HGetAll(ctx, j.Key()).Result()
	if err != nil {
		return Record{}, fmt.Errorf("reading the record of %s: %w", j.Kind, err)
	}
	run := func(field string) (r *Run) {
		if json.Unmarshal([]byte(fields[field]), &r) != nil {
			return nil
		}
		return r
	}
	wanted, _ := strconv.ParseInt(fields["wanted"], 10, 64)
	return Record{Wanted: time.UnixMilli(wanted), Reason: fields["reason"], Unfinished: run("unfinished"), Last: run("last")}, nil
}

// Next returns when the schedule next calls for the job; zero if it never does.
func (j Job) Next(r Record) time.Time {
	if j.Cron == nil || r.Last == nil {
		return time.Time{}
	}
	return j.Cron.Next(r.Last.Began.Local())
}

// Due returns why the job should run now, or "".
func (j Job) Due(r Record) string {
	switch next := j.Next(r); {
	case r.Last == nil && j.Kind == Resync:
		return r.Reason
	case r.Last == nil:
		return "no run is on record"
	case r.Last.Settings != j.settings && j.Kind != Resync:
		return "its settings changed"
	case r.Wanted.After(r.Last.Began):
		return r.Reason
	case !next.IsZero() && !next.After(j.store.Now()):
		return "its schedule"
	}
	return ""
}

//go:embed request.lua
var requestSource string

var requestScript = redisconn.BookkeepingScript(requestSource)

// Request asks for a run that begins no earlier than a given time. Requests for the same event from
// several instances therefore cause one run.
func (j Job) Request(ctx context.Context, since time.Time, reason string) error {
	return requestScript.Run(ctx, j.store.Client, []string{j.Key()}, since.UnixMilli(), reason).Err()
}
