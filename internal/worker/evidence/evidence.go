// Package evidence keeps what each keyspace's entries show of its format. It samples the cache, has package judge
// weigh each sample, and keeps the result in memory and in Redis, so that neither a restart nor a flush loses it.
package evidence

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/cache-stoker/stoker/internal/entries"
	"github.com/cache-stoker/stoker/internal/judge"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/internal/source"
	"github.com/cache-stoker/stoker/internal/source/budget"
)

// Subject is one keyspace, and what its entries are compared with.
type Subject struct {
	Keyspace *keyspace.Keyspace
	// Values is nil if Stoker writes no value there.
	Values source.Source
	// IDs lists the ids of its filter, where a loader gives the values; otherwise it is nil.
	IDs source.Source
	// IgnoredMark, unless it is nil, finds a column that marks rows as deleted, and that the query ignores.
	IgnoredMark func(context.Context, *budget.Ticket) (string, error)
	// Applied, unless it is nil, returns the time up to which the log's changes have reached the cache.
	Applied func(context.Context) (time.Time, error)
	// Origin tells its database from any other. It holds no secret.
	Origin string
}

// Options is what a Keeper works with.
type Options struct {
	Store    *redisconn.Store
	Subjects []Subject
	Log      hclog.Logger

	DryRun bool // store nothing
	Force  bool // mark all evidence as Forced
}

// Keeper holds the evidence of some keyspaces. It is safe for concurrent use.
type Keeper struct {
	Options
	cache   *entries.Cache
	started time.Time
	files   map[*keyspace.Keyspace]*file

	sampling sync.Mutex
	cursors  map[redisconn.Shard]uint64
	busy     atomic.Int64 // the time that Redis has spent on samples since TakeBusy
}

// file is all that is known of one keyspace.
type file struct {
	Subject
	gate atomic.Pointer[judge.Gate] // a copy of the record's evidence, for readers that must not wait

	mu      sync.Mutex
	record  record
	schema  source.Schema
	stored  bool // the record has been seen in Redis
	unsaved bool // it has news that cannot wait for the next review
	sample  []string
	notes   notes
	// watching is how many keys have come to be watched since the last review. It makes room for as many again.
	watching int

	reviewing sync.Mutex
	tally     *judge.Tally // of the last review that loaded rows
	listed    bool         // IDs has had a row for some cached id
	mark      string       // what IgnoredMark found
	sampled   chan struct{}
}

// New returns a Keeper that knows only what the configuration states.
func New(opts Options) *Keeper {
	k := &Keeper{
		Options: opts, cache: entries.New(opts.Store.Client, opts.Store.Now), started: opts.Store.Now(),
		files: map[*keyspace.Keyspace]*file{}, cursors: map[redisconn.Shard]uint64{},
	}
	for _, s := range opts.Subjects {
		f := &file{Subject: s, record: newRecord(s), notes: notes{}, sampled: make(chan struct{}, 1)}
		k.files[s.Keyspace] = f
		k.update(f, func(*record) {})
	}
	return k
}

// Inherit takes over what the Keeper before a reload held in memory.
func (k *Keeper) Inherit(old *Keeper) {
	for ks, f := range k.files {
		for was, before := range old.files {
			if was.Label == ks.Label {
				inherited := before.snapshot()
				k.update(f, func(r *record) { r.merge(inherited) })
			}
		}
	}
}

// Gate returns a keyspace's gate, with the evidence as it stands. It never waits.
func (k *Keeper) Gate(ks *keyspace.Keyspace) judge.Gate {
	if f := k.files[ks]; f != nil {
		return *f.gate.Load()
	}
	// A keyspace that a reload has removed still has keys to unwrap.
	return judge.Gate{Judge: judge.New(ks, source.Schema{}), Evidence: judge.NoEvidence(ks)}
}

// Of returns a keyspace's evidence. It never waits.
func (k *Keeper) Of(ks *keyspace.Keyspace) judge.Evidence { return k.Gate(ks).Evidence }

func (f *file) snapshot() record {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.record
}

// update changes a keyspace's record in memory, and logs a change of its state.
func (k *Keeper) update(f *file, change func(*record)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	was, sampled := f.record.State, f.record.Sampled
	change(&f.record)
	gate := judge.Gate{Judge: judge.New(f.Keyspace, f.schema), Evidence: f.record.Evidence}
	gate.Evidence.Forced = k.Force
	f.gate.Store(&gate)

	switch is, log := f.record.Format, k.Log.With("keyspace", f.Keyspace.Label); {
	case is.State == was:
	case is.State == judge.Contradicted:
		log.Warn("the keyspace is held, so no value is written until its entries are as configured", "because", is.Evidence)
	case was == judge.Contradicted && is.Writable():
		log.Info("the keyspace is no longer held", "format", is.String())
	case sampled: // and so it is news
		log.Info("the format is " + is.String())
	}
}

// NoteRows says that entries of some likenesses have rows.
func (k *Keeper) NoteRows(ks *keyspace.Keyspace, all ...judge.Likeness) {
	f, known := k.files[ks], k.Of(ks)
	if len(known.WithKnown(all...).Known) > len(known.Known) {
		k.update(f, func(r *record) { r.Evidence, f.unsaved = r.WithKnown(all...), true })
	}
}

// NoteClient says that a Go client has reported on a keyspace.
func (k *Keeper) NoteClient(ks *keyspace.Keyspace) {
	if !ks.Stated && !k.Of(ks).Client {
		k.update(k.files[ks], func(r *record) { r.Evidence = r.WithClient(k.Store.Now()) })
	}
}

// NoteLeftOld says that an entry was left old only because its keyspace is held.
func (k *Keeper) NoteLeftOld(ks *keyspace.Keyspace) {
	f := k.files[ks]
	f.mu.Lock()
	defer f.mu.Unlock()
	f.record.LeftOld = k.Store.Now()
}

// LeftOld returns when that last happened; zero if never.
func (k *Keeper) LeftOld(ks *keyspace.Keyspace) time.Time { return k.files[ks].snapshot().LeftOld }

// writingSlack is how far ahead Writing records, so that it need not do so for each batch.
const writingSlack = 3 * time.Second

// Writing is called before values are written. It records when, so that no process takes them for the app's. A
// failure stops no write: the next review saves the record again.
func (k *Keeper) Writing(ctx context.Context, ks *keyspace.Keyspace) {
	f, now := k.files[ks], k.Store.Now()
	f.mu.Lock()
	recorded := now.Before(f.record.Written.At) && !f.unsaved
	if !recorded {
		f.record.Written = f.record.Written.with(writtenBetween(ks, now, now.Add(writingSlack)))
	}
	f.mu.Unlock()
	if !recorded {
		_ = k.Save(ctx, ks)
	}
}

// NoteUnproven says that a value is about to be written whose kind the app may not have shown.
func (k *Keeper) NoteUnproven(ks *keyspace.Keyspace) {
	f := k.files[ks]
	f.mu.Lock()
	defer f.mu.Unlock()
	f.unsaved = f.unsaved || !f.record.Written.Unproven
	f.record.Written.Unproven = true
}

// MayBeOurs reports whether an entry expires when one that Stoker has written would.
func (k *Keeper) MayBeOurs(ks *keyspace.Keyspace, e entries.Entry) bool {
	return k.files[ks].snapshot().mayHaveWritten(e)
}

// ToWithdraw reports whether Stoker has written entries in a format that the app's now contradict.
func (k *Keeper) ToWithdraw(ks *keyspace.Keyspace) bool {
	r := k.files[ks].snapshot()
	return r.State == judge.Contradicted && r.Basis != judge.ByIDs && r.Written.At.After(r.Withdrawn)
}

// NoteWithdrawn says that a withdrawal, which began at some time, has ended.
func (k *Keeper) NoteWithdrawn(ks *keyspace.Keyspace, began time.Time) {
	k.update(k.files[ks], func(r *record) { r.Withdrawn = began })
}

// Withdrawn returns when the last withdrawal began; zero if there has been none.
func (k *Keeper) Withdrawn(ks *keyspace.Keyspace) time.Time { return k.files[ks].snapshot().Withdrawn }
