package evidence

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"time"

	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/coord/jobs"
	"github.com/cache-stoker/stoker/internal/entries"
	"github.com/cache-stoker/stoker/internal/judge"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/internal/timing"
)

// record is what Redis keeps of a keyspace's evidence. Each process merges it with its own and writes it back, so
// one that overwrites another's loses nothing for long.
type record struct {
	// Settings is a digest of what decides the values. The Evidence holds only for those, and the rest for any.
	Settings string `json:"settings"`
	judge.Evidence

	Written   written   `json:"written,omitzero"`
	Withdrawn time.Time `json:"withdrawn,omitzero"` // when the last withdrawal that came to its end began
	LeftOld   time.Time `json:"left_old,omitzero"`  // when a hold last kept an entry old
}

// written tells the entries that Stoker may have written from the app's, with no list of keys: it knows when they expire.
type written struct {
	At          time.Time `json:"at"` // no earlier than the last write
	FirstExpiry time.Time `json:"first_expiry"`
	LastExpiry  time.Time `json:"last_expiry"`
	// Unproven says that some may be of kinds that the app has not shown. Otherwise an entry of such a kind is the app's.
	Unproven bool `json:"unproven,omitempty"`
}

func writtenBetween(ks *keyspace.Keyspace, from, to time.Time) written {
	const rounding = 2 * time.Second // of an envelope's expiry, and between the clocks
	t := ks.Timing
	return written{At: to, FirstExpiry: from.Add(t.TTL - rounding), LastExpiry: to.Add(t.TTL + t.Jitter + rounding)}
}

func (w written) with(other written) written {
	if w.At.IsZero() || !other.At.IsZero() && other.FirstExpiry.Before(w.FirstExpiry) {
		w.FirstExpiry = other.FirstExpiry
	}
	w.At, w.LastExpiry = timing.Later(w.At, other.At), timing.Later(w.LastExpiry, other.LastExpiry)
	w.Unproven = w.Unproven || other.Unproven
	return w
}

func (r record) mayHaveWritten(e entries.Entry) bool {
	withdrawn := !r.Written.At.After(r.Withdrawn) && e.Form == codec.Plain && e.Expires()
	inTime := e.Expiry.IsZero() || e.Expiry.After(r.Written.FirstExpiry) && e.Expiry.Before(r.Written.LastExpiry)
	return !r.Written.At.IsZero() && inTime && !withdrawn
}

func newRecord(s Subject) record {
	ks, format := s.Keyspace, s.Keyspace.Format
	// The zone goes by its offsets, since every machine's own is called "Local".
	offset := func(month time.Month) int {
		_, seconds := time.Date(2030, month, 1, 0, 0, 0, 0, cmp.Or(format.Zone, time.UTC)).Zone()
		return seconds
	}
	zone := []int{offset(time.January), offset(time.July)}
	format.Zone = nil
	var address string
	if ks.Loader != nil {
		address = ks.Loader.URL.String()
	}
	settings, _ := json.Marshal([]any{ // strings, numbers and booleans
		s.Origin, address, ks.Keys.String(), ks.Query, ks.IDColumn, ks.IDFormat, ks.Shape, ks.OrderBy, ks.Logical, ks.Stated, ks.Counters, format, zone,
	})
	return record{Settings: fmt.Sprintf("%.8x", sha256.Sum256(settings)), Evidence: judge.NoEvidence(ks)}
}

func (r *record) merge(other record) {
	if other.Settings == r.Settings {
		r.Evidence = r.Merge(other.Evidence)
	} else if !other.Written.At.IsZero() { // under other settings, or by a release that kept no evidence
		other.Written.Unproven = true
	}
	r.Written, r.Withdrawn, r.LeftOld = r.Written.with(other.Written), timing.Later(r.Withdrawn, other.Withdrawn), timing.Later(r.LeftOld, other.LeftOld)
}

// Settings returns a digest of what decides a keyspace's values.
func (k *Keeper) Settings(ks *keyspace.Keyspace) string { return k.files[ks].snapshot().Settings }

// Key names a keyspace's record.
func Key(l keyspace.Label) string { return l.Key("evidence") }

// Load adds what Redis has on record of a keyspace.
func (k *Keeper) Load(ctx context.Context, ks *keyspace.Keyspace) error {
	_, err := k.load(ctx, k.files[ks])
	return err
}

func (k *Keeper) load(ctx context.Context, f *file) (encoded []byte, err error) {
	key := Key(f.Keyspace.Label)
	if k.Store.Down(key) {
		return nil, nil
	}
	encoded, err = k.Store.Client.GetRange(ctx, key, 0, -1).Bytes()
	if err != nil {
		return nil, fmt.Errorf("reading the evidence of %s: %w", f.Keyspace.Label, err)
	}
	var stored record
	found := json.Unmarshal(encoded, &stored) == nil
	if !found {
		stored.Written = k.lastPrewarm(ctx, f.Keyspace)
	}
	k.update(f, func(r *record) {
		if f.stored && !found && k.Store.Now().After(r.Written.At) { // Redis has lost its data, and with it what Stoker wrote
			r.Written = written{}
		}
		r.merge(stored)
		f.stored, f.unsaved = found, f.unsaved || !found
	})
	return encoded, nil
}

// lastPrewarm returns what a prewarm wrote that left no evidence record, as those of earlier releases did not.
func (k *Keeper) lastPrewarm(ctx context.Context, ks *keyspace.Keyspace) (w written) {
	j, _ := jobs.New(k.Store, ks, jobs.Prewarm)
	r, _ := j.Load(ctx) // a failure of Redis has just been ruled out, and would show in the next step
	for _, run := range []*jobs.Run{r.Last, r.Unfinished} {
		if run != nil && run.Done > 0 {
			w = w.with(writtenBetween(ks, run.Began, run.Updated))
		}
	}
	return w
}

// Save merges a keyspace's record with the one in Redis, and writes it back if that adds anything.
func (k *Keeper) Save(ctx context.Context, ks *keyspace.Keyspace) error {
	f, key := k.files[ks], Key(ks.Label)
	stored, err := k.load(ctx, f)
	f.mu.Lock()
	encoded, _ := json.Marshal(f.record.inUTC()) // strings, numbers and times
	f.unsaved = false
	f.mu.Unlock()
	if err != nil || k.DryRun || k.Store.Down(key) || bytes.Equal(encoded, stored) {
		return err
	}
	err = redisconn.Bookkeep(ctx, k.Store.Client, "SET", key, encoded).Err()
	if err != nil {
		return fmt.Errorf("saving the evidence of %s: %w", ks.Label, err)
	}
	k.update(f, func(*record) { f.stored = true })
	return nil
}

// inUTC has processes in different zones write equal records alike.
func (r record) inUTC() record {
	for _, t := range []*time.Time{&r.Since, &r.Written.At, &r.Written.FirstExpiry, &r.Written.LastExpiry, &r.Withdrawn, &r.LeftOld} {
		*t = t.UTC()
	}
	return r
}
