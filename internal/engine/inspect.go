package engine

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/cache-stoker/stoker/internal/bloom/filter"
	"github.com/cache-stoker/stoker/internal/bloom/redisson"
	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/entries"
	"github.com/cache-stoker/stoker/internal/entries/idle"
	"github.com/cache-stoker/stoker/internal/entries/intent"
	"github.com/cache-stoker/stoker/internal/hotset"
	"github.com/cache-stoker/stoker/internal/judge"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/problem"
	"github.com/cache-stoker/stoker/internal/source"
	"github.com/cache-stoker/stoker/internal/worker/audit"
)

// Inspection is all that Redis knows of one key, except its value.
type Inspection struct {
	Key      string         `json:"key"`
	Keyspace keyspace.Label `json:"keyspace"`
	ID       string         `json:"id"`
	Family   string         `json:"family,omitempty"` // its name, if the key is a member of one

	Form   string    `json:"form"`
	Cause  string    `json:"cause,omitempty"` // why it is unreadable
	Bytes  int       `json:"bytes"`
	Expiry time.Time `json:"expiry,omitzero"`
	// The TTLs are in seconds, with Redis's -1 for none and -2 for no key.
	TTL     float64 `json:"ttl"`
	Lock    string  `json:"lock"` // "" if the keyspace has none
	LockTTL float64 `json:"lock_ttl"`

	Filter string  `json:"filter,omitempty"` // "" if the keyspace has none
	Hot    *HotKey `json:"hot"`

	ScheduledPins []hotset.ScheduledPin `json:"scheduled_pins,omitempty"`
	// IdleSeconds is how long no app has read or written it, where stop_after_idle applies and Redis can tell.
	IdleSeconds *float64 `json:"idle_seconds,omitempty"`
}

// Inspect looks at one key of a keyspace.
func (e *Engine) Inspect(ctx context.Context, ks *keyspace.Keyspace, key string) (Inspection, error) {
	id, _ := ks.ID(key)
	in := Inspection{Key: key, Keyspace: ks.Label, ID: id, LockTTL: float64(entries.NoKey)}
	holder, _ := ks.Keys.CutField(key)
	timed := []string{holder}
	if ks.HasLocks() {
		in.Lock = ks.Locks().Key(id)
		timed = append(timed, in.Lock)
	}
	if ks.Keys.Family() {
		in.Family = ks.Key(id)
	}
	// Where Redis would take our reads for an app's, this is unknown, so they cannot spoil it.
	unread := idle.NewReader(e.Store).Times(ctx, ks, []string{key})[0]
	if unread != idle.Unknown {
		in.IdleSeconds = new(unread.Seconds())
	}
	entry, err := e.cache.ReadOne(ctx, &ks.Format, key)
	if err != nil {
		return in, err
	}
	in.Form, in.Cause, in.Bytes, in.Expiry = entry.Form.String(), entry.Cause, len(entry.Raw), entry.Expiry.Truncate(time.Millisecond)

	if entry.Form == codec.Plain && ks.Format.Storage != codec.String {
		in.Form = map[codec.Storage]string{codec.Hash: "hash", codec.Opaque: "opaque", codec.AnyType: "opaque"}[ks.Format.Storage]
	}
	seconds := []*float64{&in.TTL, &in.LockTTL}
	err = e.cache.TTLs(ctx, timed, func(i int, ttl time.Duration) {
		*seconds[i] = ttl.Seconds()
		if ttl < 0 {
			*seconds[i] = float64(ttl)
		}
	})
	if err != nil {
		return in, err
	}
	if ks.Bloom != nil {
		answers, err := e.TestFilter(ctx, ks, key)
		if err != nil {
			return in, err
		}
		in.Filter = answers[0].String()
	}
	pins, err := e.ScheduledPins(ctx, ks)
	if err != nil {
		return in, err
	}
	in.ScheduledPins = slices.DeleteFunc(pins, func(p hotset.ScheduledPin) bool { return p.Key != key })
	hot, err := e.HotKeys(ctx, ks)
	for _, h := range hot {
		if h.Key == key {
			in.Hot = &h
		}
	}
	return in, err
}

// Compare judges one entry by its source. It asks no app for a key that the request could make it write.
func (e *Engine) Compare(ctx context.Context, ks *keyspace.Keyspace, key string) (audit.Comparison, error) {
	if ks.Loader != nil || !ks.Loads() {
		entry, err := e.cache.ReadOne(ctx, &ks.Format, key)
		if err != nil || entry.Form == codec.Missing {
			return audit.Comparison{Verdict: audit.NotCached}, err
		}
	}
	switch {
	case !ks.Loads():
		return audit.Comparison{Verdict: audit.Unknown, Cause: "the keyspace has no query or loader to compare it with"}, nil
	case ks.AppWrites():
		return audit.Comparison{Verdict: audit.Unknown, Cause: `with writes = "app" Stoker never sees the value, and asking the app could write it`}, nil
	}
	return audit.Compare(ctx, audit.Options{Store: e.Store, Source: e.spaces[ks].source, Keyspace: ks}, key)
}

// Ruling is what the gate says of one key.
type Ruling struct {
	Format judge.Format
	// Refusal is why a refresh by hand would not give the key its row, if it would not.
	Refusal problem.Problem
	// Deletes says that such a refresh would delete it instead.
	Deletes bool
}

// Rule weighs a sample of a keyspace as a daemon would, and passes one key through the gate. It writes nothing.
func (e *Engine) Rule(ctx context.Context, ks *keyspace.Keyspace, key string, row source.Row) (Ruling, error) {
	if err := cmp.Or(e.evidence.Load(ctx, ks), e.review(ctx, ks)); err != nil {
		return Ruling{}, err
	}
	gate := e.evidence.Gate(ks)
	gate.Judge = gate.Discreet()
	r := Ruling{Format: gate.Evidence.Format}
	err := e.cache.ReadToJudge(ctx, &ks.Format, []string{key}, func(_ int, entry entries.Entry) bool {
		d := gate.Decide(judge.Case{ID: row.ID, Why: intent.Asked, Entry: entry, Row: row, Member: ks.Keys.Family()})
		r.Refusal, r.Deletes = d.Refusal, d.Action == judge.Delete
		return true
	})
	return r, err
}

// HotKey is one key that is hot now.
type HotKey struct {
	Key         string         `json:"key"`
	Keyspace    keyspace.Label `json:"keyspace"`
	QPS         float64        `json:"qps"`
	Until       time.Time      `json:"until"`
	PinnedUntil time.Time      `json:"pinned_until,omitzero"`
	Promoted    bool           `json:"promoted"` // its envelope is Stoker's
}

// HotKeys reads a keyspace's hot keys, most read first.
func (e *Engine) HotKeys(ctx context.Context, ks *keyspace.Keyspace) ([]HotKey, error) {
	snapshot, err := e.hot.Reload(ctx, ks)
	now, keys := e.Store.Now(), []HotKey{}
	promoted := setOf(snapshot.Promoted)
	for key, m := range snapshot.Hot {
		if m.Until.After(now) {
			h := HotKey{Key: key, Keyspace: ks.Label, QPS: m.Rate, Until: m.Until, Promoted: promoted[key]}
			if m.Pinned.After(now) {
				h.PinnedUntil = m.Pinned
			}
			keys = append(keys, h)
		}
	}
	slices.SortFunc(keys, func(a, b HotKey) int { return cmp.Or(cmp.Compare(b.QPS, a.QPS), cmp.Compare(a.Key, b.Key)) })
	return keys, err
}

// TestFilter returns the answer of a keyspace's filter, of either layout, for each key.
func (e *Engine) TestFilter(ctx context.Context, ks *keyspace.Keyspace, keys ...string) ([]filter.Answer, error) {
	if ks.Bloom.Redisson != nil {
		return redisson.New(e.Store.Client, ks).Test(ctx, keys...)
	}
	reader := filter.NewReader(e.Store.Client, ks.Label)
	reader.Fold = ks.Keys.FoldKey
	return reader.Test(ctx, keys...)
}

// FilterState describes a keyspace's filter, of either layout.
func (e *Engine) FilterState(ctx context.Context, ks *keyspace.Keyspace) (filter.State, error) {
	if ks.Bloom.Redisson != nil {
		return redisson.New(e.Store.Client, ks).State(ctx)
	}
	return filter.LoadState(ctx, e.Store.Client, ks.Label)
}
