package refresher

import (
	"context"
	"errors"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/entries"
	"github.com/cache-stoker/stoker/internal/entries/intent"
	"github.com/cache-stoker/stoker/internal/entries/outcome"
	"github.com/cache-stoker/stoker/internal/health"
	"github.com/cache-stoker/stoker/internal/judge"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/loop"
	"github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/internal/source"
	"github.com/cache-stoker/stoker/internal/source/budget"
)

// problemLife is how long a skipped key stays a problem. It outlasts the key's cooldown and the next sweep.
const problemLife = 5 * time.Minute

var errUncounted = errors.New("a batch ended without saying what became of some keys; please report this as a bug")

// batch is one run of a protocol over some keys of a keyspace, under one ticket.
type batch struct {
	*Refresher
	ks       *keyspace.Keyspace
	source   source.Source
	ticket   *budget.Ticket
	gate     judge.Gate
	unnamed  bool // as in intent.Work
	counts   outcome.Counts
	down     int // keys that were left out, because their shards are down
	lateness []time.Duration
	// unsettled is the keys that were left as they were for a reason that may pass.
	unsettled []string
	// tracked is the keys whose own outcomes the caller needs; nil if it needs only counts.
	tracked map[string]*outcome.Check
}

// protocol is the steps that a batch takes. The keys that it does not account for have failed.
type protocol func(*batch, context.Context, job) error

// run does one batch. Once begun, it is not cut short by cancellation, so that it leaves nothing half done. If the gate
// would refuse every key, its error is a *judge.Held.
func (r *Refresher) run(ctx context.Context, j job, steps protocol) (outcome.Counts, error) {
	ks := j.Keyspace
	if j.size() == 0 {
		return outcome.Counts{}, nil
	}
	b := &batch{Refresher: r, ks: ks, source: r.opts.Sources[ks], ticket: j.Ticket, gate: r.opts.Evidence.Gate(ks), unnamed: j.Unnamed}
	if held := b.gate.Evidence.Closed(j.Why); held != nil {
		b.counts[outcome.Held] = j.size()
		if j.Why == intent.Promote { // whose keys are offered four times a second
			return b.counts, nil
		}
		r.opts.Done(ks, b.counts, nil)
		return b.counts, held
	}
	if j.checks != nil {
		b.tracked = make(map[string]*outcome.Check, len(j.checks))
	}
	for _, c := range j.checks {
		b.tracked[c.Key], c.Kind = c, outcome.Failed
	}

	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), ks.BatchLimit())
	defer cancel()
	err := loop.Guard(r.opts.Log, func() error { return steps(b, ctx, j) })
	b.counts[outcome.Failed] = j.size() - b.counts.Total()
	switch {
	case err != nil:
	case b.counts[outcome.Failed] != b.down:
		err = errUncounted
	case b.down > 0:
		err = redisconn.ErrShardDown
	}
	if j.allOrNothing {
		b.confirm(j.checks, err)
	}
	r.opts.Done(ks, b.counts, b.lateness)
	return b.counts, err
}

// confirm has the checks of a batch that failed made again, since a key may have been written and not read back.
func (b *batch) confirm(checks []*outcome.Check, err error) {
	confirmed := err == nil || errors.Is(err, redisconn.ErrShardDown) || errors.Is(err, errNotDeleted)
	for _, c := range checks {
		if confirmed || c.Kind == outcome.Deleted {
			c.Loaded = b.ticket != nil
		} else {
			c.Kind, c.Known = outcome.Failed, 0
		}
	}
}

func (r *Refresher) isOpen(ks *keyspace.Keyspace, why intent.Reason) bool {
	return r.opts.Evidence.Gate(ks).Evidence.Closed(why) == nil
}

// count records what became of a key.
func (b *batch) count(key string, kind outcome.Kind) {
	b.counts[kind]++
	switch kind {
	case outcome.Locked, outcome.StuckLock, outcome.Changed, outcome.Unfit, outcome.ForeignID, outcome.Held:
		b.unsettled = append(b.unsettled, key)
	}
	if c := b.tracked[key]; c != nil {
		c.Kind = kind
	}
}

// isDown reports whether a key's shard is down, and if so accounts for the key.
func (b *batch) isDown(key string) bool {
	down := b.opts.Store.Down(key)
	if down {
		b.down++
	}
	return down
}

// reachable returns the ids and keys of those keys that are entries and whose shards are up.
func (b *batch) reachable(keys []string) (ids, kept []string) {
	ids, kept = make([]string, 0, len(keys)), make([]string, 0, len(keys))
	for _, key := range keys {
		if id, ok := b.ks.ID(key); !ok {
			b.count(key, outcome.ForeignID)
		} else if !b.isDown(key) {
			ids, kept = append(ids, id), append(kept, key)
		}
	}
	return ids, kept
}

// load passes yield the rows of some ids in parts, which bounds the bytes that are held at once.
// from is the index of a part's first id.
func (b *batch) load(ctx context.Context, ids []string, yield func(from int, rows []source.Row) error) error {
	for from := 0; from < len(ids); {
		rows, err := b.source.Load(ctx, b.ticket, ids[from:])
		if err == nil {
			err = b.describe(ctx)
		}
		if err == nil {
			err = yield(from, rows)
		}
		if err != nil {
			return err
		}
		from += len(rows)
	}
	return nil
}

// describe gives the gate the source's schema, which costs no query just after a load.
func (b *batch) describe(ctx context.Context) error {
	schema, err := b.source.Describe(ctx, b.ticket)
	if err == nil {
		b.gate.Judge = judge.New(b.ks, schema)
	}
	return err
}

// noteRows tells the evidence what entries that have rows are like.
func (b *batch) noteRows(all ...judge.Likeness) {
	b.gate.Evidence = b.gate.Evidence.WithKnown(all...)
	b.opts.Evidence.NoteRows(b.ks, all...)
}

// decide passes a key through the gate, and returns the content that its decision calls for, if any.
func (b *batch) decide(c judge.Case, now time.Time) (judge.Decision, entries.Content) {
	d := b.gate.Decide(c)
	switch d.Action {
	case judge.Store:
		if d.Unproven {
			b.opts.Evidence.NoteUnproven(b.ks)
		}
		like := c.Entry
		if c.Why.Policy().Reforms && !b.ks.Reads(like.Form) {
			like = entries.Entry{}
		}
		content, ok := entries.Renewal(b.ks, b.ks.Timing, like, c.Row.Value, now)
		if d.NoTTL {
			content.TTL, content.Expiry = 0, time.Time{}
		}
		if !ok {
			c.Row = source.Row{ID: c.ID, Outcome: source.Unfit}
			return b.decide(c, now)
		}
		return d, content
	case judge.Mark:
		return d, entries.Absence(&b.ks.Format, b.opts.NullTTL(b.ks))
	default:
		return d, entries.Content{Remove: d.Action == judge.Delete}
	}
}

// leave accounts for a key that the gate does not let be written, and names it with the cause.
func (b *batch) leave(key string, d judge.Decision) {
	if d.Outcome != outcome.Failed { // which is what is left uncounted
		b.count(key, d.Outcome)
	}
	if d.Old && b.gate.Evidence.Hold() != nil {
		b.opts.Evidence.NoteLeftOld(b.ks)
	}
	switch {
	case b.awaitsRecheck(key, d):
	case d.Old:
		b.warn(b.ks, "an entry may stay old, since it can be neither replaced nor deleted: "+d.Refusal.Error(), key)
	case d.Refusal.Exists():
		b.warn(b.ks, "a key is skipped: "+d.Refusal.Error(), key)
	}
}

// awaitsRecheck reports whether it is too early to report a number that differs from its row's. The row may have been
// loaded after a further change, whose event will show the number to be a copy.
func (b *batch) awaitsRecheck(key string, d judge.Decision) bool {
	c := b.tracked[key]
	return c != nil && (c.Turn == outcome.First || c.Turn == outcome.Numbers) && d.KeepsNumber()
}

// wrote accounts for a write that took effect.
func (b *batch) wrote(w *entries.Write, kind outcome.Kind) {
	if w.New.Form == codec.Marker {
		kind = outcome.Nulled
	}
	b.count(w.Key, kind)
	b.opts.Wrote(b.ks, w.Key)
	if b.comesDue(w.Key, w.New.Form) && !w.New.Expiry.IsZero() {
		b.opts.Expires(b.ks, w.Key, w.New.Expiry)
	}
}

func (r *Refresher) warn(ks *keyspace.Keyspace, message, exampleKey string, args ...any) {
	health.Warn(r.opts.Log.With("keyspace", ks.Label), problemLife, message, append([]any{"key", hclog.Quote(exampleKey)}, args...)...)
}
