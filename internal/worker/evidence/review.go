package evidence

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/entries"
	"github.com/cache-stoker/stoker/internal/hotset"
	"github.com/cache-stoker/stoker/internal/judge"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/source"
	"github.com/cache-stoker/stoker/internal/source/budget"
	"github.com/cache-stoker/stoker/internal/timing"
)

const (
	// sampleBytes bounds what a review reads of a keyspace, once it has a few entries.
	sampleBytes = 2 << 20
	// mostRequests bounds what a review asks of a loader.
	mostRequests = 10
)

// review is one weighing of a keyspace's sample.
type review struct {
	*Keeper
	*file
	began time.Time
	seen  []judge.Observation // of the keys that exist
	drawn map[string]bool     // the keys of the sample, as against those that are only watched
	took  time.Duration       // the source's time

	beforeJob bool // so the tables' columns are read again
}

// Review compares a keyspace's last sample with its source, and adds the result to the evidence. It loads no rows if
// nothing has changed since the last review. It returns how long the source took, and saves nothing.
func (k *Keeper) Review(ctx context.Context, ks *keyspace.Keyspace) (time.Duration, error) {
	return k.review(ctx, ks, false)
}

// ReviewBeforeJob is Review that also sees whether the tables have gained a column that marks deleted rows.
func (k *Keeper) ReviewBeforeJob(ctx context.Context, ks *keyspace.Keyspace) error {
	_, err := k.review(ctx, ks, true)
	return err
}

func (k *Keeper) review(ctx context.Context, ks *keyspace.Keyspace, beforeJob bool) (time.Duration, error) {
	f := k.files[ks]
	f.reviewing.Lock()
	defer f.reviewing.Unlock()
	select {
	case <-f.sampled:
	default:
	}
	r := &review{Keeper: k, file: f, began: k.Store.Now(), drawn: map[string]bool{}, beforeJob: beforeJob}
	err := r.run(ctx)
	return r.took, err
}

// Tally returns what the last review of a keyspace counted; nil if none has come to its end.
func (k *Keeper) Tally(ks *keyspace.Keyspace) *judge.Tally {
	f := k.files[ks]
	f.reviewing.Lock()
	defer f.reviewing.Unlock()
	return f.tally
}

func (r *review) run(ctx context.Context) error {
	if r.Values == nil && r.IDs == nil {
		r.markSampled()
		return r.Load(ctx, r.Keyspace)
	}
	if err := r.read(ctx); err != nil {
		return err
	}
	r.seen = slices.DeleteFunc(r.seen, func(o judge.Observation) bool { return o.Entry.Form == codec.Missing })
	// The record is read after the entries, so that it covers whatever another process has written among them.
	if err := r.Load(ctx, r.Keyspace); err != nil {
		return err
	}
	unlisted, err := r.checkIDs(ctx)
	if err != nil || r.Values == nil || unlisted {
		return err
	}
	if len(r.seen) == 0 { // so that a fill need not wait for a source that is slow to start
		r.markSampled()
	}
	if err := r.describe(ctx); err != nil || r.tally != nil && !r.hasNews() {
		return err
	}
	err = r.loadRows(ctx)
	if errors.Is(err, source.ErrEmpty) { // which says nothing of the format
		r.markSampled()
	}
	if err != nil {
		return err
	}
	return r.weigh(ctx)
}

// markSampled says that the cache has been sampled, although there was nothing to weigh.
func (r *review) markSampled() { r.update(r.file, func(rec *record) { rec.Sampled = true }) }

// read reads the entries of the sample, and those that are watched.
func (r *review) read(ctx context.Context) error {
	r.mu.Lock()
	keys, sample := r.notes.watched(r.began), r.sample
	keys = slices.Compact(slices.Sorted(slices.Values(append(keys, r.record.Doubt.Keys...))))
	r.mu.Unlock()
	for _, key := range sample {
		r.drawn[key] = true
	}
	keys = append(slices.DeleteFunc(keys, func(key string) bool { return r.drawn[key] }), sample...)
	keys = slices.DeleteFunc(keys, r.Store.Down)

	var waited time.Duration
	defer func() { r.busy.Add(int64(waited)) }()
	size := 0
	wanting := func() bool {
		return size < sampleBytes || len(r.seen) < 2*keyspace.ManyEntries && size < 16*sampleBytes
	}
	for part := range slices.Chunk(keys, enoughKeys) { // apps' commands wait behind each
		if !wanting() {
			break
		}
		err := r.cache.Timed(&waited).ReadToJudge(ctx, &r.Keyspace.Format, part, func(i int, e entries.Entry) bool {
			id, _ := r.Keyspace.ID(part[i])
			r.seen, size = append(r.seen, judge.Observation{Key: part[i], Entry: e, Row: source.Row{ID: id}}), size+len(e.Raw)
			return wanting()
		})
		if err != nil {
			return fmt.Errorf("sampling the entries of %s: %w", r.Keyspace.Label, err)
		}
	}
	return nil
}

// hasNews reports whether the sample could show anything that the last review did not.
func (r *review) hasNews() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	inDoubt := r.record.State == judge.Proven && (r.mark != "" || len(r.tally.Old.Keys) >= keyspace.ManyEntries && r.tally.Lasting < keyspace.ManyEntries)
	return inDoubt || !r.record.Writable() && r.Keyspace.Loader == nil || slices.ContainsFunc(r.seen, func(o judge.Observation) bool {
		n, noted := r.notes[o.Key]
		waiting := !n.fresh.IsZero() && !n.settled(n.seen) && n.watched.After(r.began)
		return !noted || n.rewritten(o.Entry) || waiting
	}) || r.record.Basis == judge.ByIDs
}

func (r *review) describe(ctx context.Context) error {
	mayProve := r.Of(r.Keyspace).State == judge.Unknown && len(r.drawn) > 0
	if r.tally != nil && (r.IgnoredMark == nil || !r.beforeJob && !mayProve) { // each load keeps the schema up to date
		return nil
	}
	return r.withTicket(ctx, r.Values, func(t *budget.Ticket) (err error) {
		if r.IgnoredMark != nil {
			r.mark, err = r.IgnoredMark(ctx, t)
		}
		return err
	})
}

// withTicket runs work on a source, and then notes its schema.
func (r *review) withTicket(ctx context.Context, src source.Source, work func(*budget.Ticket) error) error {
	return src.Budget().Do(ctx, budget.Refresh, func(t *budget.Ticket) error {
		defer func(began time.Time) { r.took += time.Since(began) }(time.Now())
		if err := work(t); err != nil || src != r.Values {
			return err
		}
		schema, err := src.Describe(ctx, t)
		if err == nil {
			r.update(r.file, func(*record) { r.schema = schema })
		}
		return err
	})
}

// loadRows gives the observations their rows. It drops those that it does not get to.
func (r *review) loadRows(ctx context.Context) error {
	if r.Keyspace.Loader != nil {
		return r.request(ctx)
	}
	// One load answers for as many as fit its limits. A few more are enough to judge by.
	done := 0
	for done < min(len(r.seen), enoughKeys/2) {
		n, err := r.load(ctx, r.Values, r.seen[done:min(len(r.seen), done+source.MaxBatch)])
		if err != nil {
			return err
		}
		done += n
	}
	r.seen = r.seen[:done]
	return nil
}

// load gives the first of some observations their rows, and returns how many.
func (r *review) load(ctx context.Context, src source.Source, seen []judge.Observation) (n int, err error) {
	ids := make([]string, len(seen))
	for i, o := range seen {
		ids[i] = o.Row.ID
	}
	err = r.withTicket(ctx, src, func(t *budget.Ticket) error {
		rows, err := src.Load(ctx, t, ids)
		for i, row := range rows {
			seen[i].Row = row
		}
		n = len(rows)
		return err
	})
	return n, err
}

// expecter is a source that can tell a wrong answer from a value, once it knows what values look like.
type expecter interface{ Expect(encodings []string) }

// request is loadRows for a loader, whose requests are dear. It asks for the kind of entry that most are of, until
// one is as it should be, and not at all if one has been and most still are.
func (r *review) request(ctx context.Context) error {
	gate := r.Gate(r.Keyspace)
	var fitting, odd []judge.Observation
	encodings := map[string]bool{}
	for _, o := range r.seen {
		switch {
		case o.Entry.Form == codec.Marker:
		case gate.Misfit(o.Entry, source.Row{}).Exists():
			odd = append(odd, o)
		case judge.KindOf(r.Keyspace, o.Row.ID).IsOneWord() || len(r.seen) < mostRequests:
			fitting, encodings[codec.Encoding(o.Entry.Value)] = append(fitting, o), true
		}
	}
	if l, ok := r.Values.(expecter); ok && len(encodings) > 0 {
		l.Expect(slices.Sorted(maps.Keys(encodings)))
	}
	asked := fitting
	switch {
	case len(odd) > len(fitting):
		asked = odd
	case r.tally != nil && r.tally.Compared()+r.tally.Ours > 0 && gate.Evidence.Writable():
		asked = nil
	}
	for i := range asked[:min(len(asked), mostRequests)] {
		if _, err := r.load(ctx, r.Values, asked[i:i+1]); err != nil {
			return err
		}
		r.seen = replaced(r.seen, asked[i])
		if asked[i].Row.Outcome == source.Found && !gate.Misfit(asked[i].Entry, asked[i].Row).Exists() {
			break
		}
	}
	return nil
}

func replaced(seen []judge.Observation, with judge.Observation) []judge.Observation {
	seen[slices.IndexFunc(seen, func(o judge.Observation) bool { return o.Key == with.Key })] = with
	return seen
}

// checkIDs holds a keyspace if the query of its filter lists no cached id, and reports whether it does.
func (r *review) checkIDs(ctx context.Context) (unlisted bool, err error) {
	if r.IDs == nil || r.listed {
		return false, nil
	}
	seen := slices.Clone(r.seen) // since these rows are not those of the values
	n := 0
	if len(seen) > 0 {
		n, err = r.load(ctx, r.IDs, seen[:min(len(seen), source.MaxBatch)])
	}
	if err != nil {
		return false, err
	}
	j := r.Gate(r.Keyspace).Judge
	r.listed = slices.ContainsFunc(seen[:n], func(o judge.Observation) bool { return o.Row.Outcome == source.Found })
	r.update(r.file, func(rec *record) {
		rec.Evidence = j.WeighIDs(rec.Evidence, seen[:n], r.began)
		unlisted = !r.listed && rec.Basis == judge.ByIDs && n >= keyspace.ManyEntries
	})
	return unlisted, nil
}

// weigh adds the observations to the evidence.
func (r *review) weigh(ctx context.Context) error {
	promoted, err := r.promoted(ctx)
	if err != nil {
		return err
	}
	applied := r.began
	if r.Applied != nil {
		if applied, err = r.Applied(ctx); err != nil {
			return err
		}
	}
	r.update(r.file, func(rec *record) {
		j, before := judge.New(r.Keyspace, r.schema), r.notes
		r.notes, r.watching = notes{}, 0
		gate, lasting := judge.Gate{Judge: j, Evidence: rec.Evidence}, 0
		var counted []judge.Observation
		for _, o := range r.seen {
			if before[o.Key].seen.After(r.began) { // it was deleted after it was read
				continue
			}
			n := before[o.Key].after(j, o.Entry, o.Row, rec.Written.At, r.began)
			o.Promoted = promoted[o.Key]
			o.MayBeOurs = !n.byApp && rec.mayHaveWritten(o.Entry)
			// Stoker may have refreshed the entry while its row changed and changed back. A follower would have undone that.
			o.Fresh = n.settled(r.began) && applied.After(n.fresh) && (!o.MayBeOurs || r.Applied != nil)
			o.Ours = o.MayBeOurs && o.Entry.Value == o.Row.Value && (rec.Written.Unproven || !gate.IsNewKind(o.Row.Value))
			if o.Entry.Form == codec.Marker { // which a process before this one may have written
				o.Ours = o.Entry.Expires() && o.Entry.Expiry.Before(r.started.Add(r.Keyspace.Timing.NullTTL))
			}
			wrong := j.Compare(o.Entry, o.Row).Verdict != judge.Matching && o.Row.Outcome == source.Found
			// Keys are watched for being wrong, so those that may only be old would tip the scales.
			mayBeOld := wrong && !o.Fresh && !j.Misfit(o.Entry, o.Row).Exists()
			if (r.drawn[o.Key] || !mayBeOld) && (o.Row.Outcome != 0 || o.Entry.Form == codec.Marker) {
				counted = append(counted, o)
			}
			if wrong && applied.Sub(n.since) >= settleTime {
				lasting++
			}
			if !wrong {
				n.watched = time.Time{}
			} else if !n.fresh.IsZero() || !mayBeOld || rec.State != judge.Stated {
				n.watched = timing.Later(n.watched, r.began.Add(watchTime))
			}
			r.notes[o.Key] = n
		}
		r.notes.keepWatching(before, r.began)
		t := j.Count(counted)
		t.IgnoredMark, t.Lasting = r.mark, lasting
		if r.Keyspace.Loader == nil || t.Compared()+t.Ours > 0 || r.tally == nil { // a loader is not asked each time
			r.tally = t
		}
		rec.Evidence = j.Weigh(rec.Evidence, t, r.began)
	})
	return nil
}

// keepWatching adds the watched keys that are still absent, and stops watching all but the latest.
func (all notes) keepWatching(before notes, now time.Time) {
	for _, key := range before.watched(now) {
		if _, noted := all[key]; !noted {
			all[key] = before[key]
		}
	}
	keys := all.watched(now)
	slices.SortFunc(keys, func(a, b string) int { return all[b].watched.Compare(all[a].watched) })
	for _, key := range keys[min(len(keys), maxWatched):] {
		n := all[key]
		n.watched = time.Time{}
		all[key] = n
	}
}

// promoted returns the keys whose envelopes are Stoker's, where that matters.
func (r *review) promoted(ctx context.Context) (map[string]bool, error) {
	isEnvelope := func(o judge.Observation) bool { return o.Entry.Form == codec.Envelope }
	if r.Of(r.Keyspace).Wraps(r.Keyspace) || !slices.ContainsFunc(r.seen, isEnvelope) {
		return nil, nil
	}
	hot, err := hotset.Load(ctx, r.Store.Client, r.Keyspace.Label)
	keys := map[string]bool{}
	for _, key := range hot.Promoted {
		keys[key] = true
	}
	return keys, err
}
