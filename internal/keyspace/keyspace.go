// Package keyspace describes one cache profile: which keys it has, where their rows come from, how
// long entries last and which jobs look after them. It is plain data, checked by whoever builds it.
package keyspace

import (
	"cmp"
	"slices"
	"time"

	"github.com/cache-stoker/stoker/internal/codec"
)

// ManyEntries is how many entries it takes to show that a cache is not as its settings say. Fewer may be strays.
const ManyEntries = 5

// Shape is how the rows of one id become a value.
type Shape string

// The shapes.
const (
	Row   Shape = "row"   // a JSON object
	Rows  Shape = "rows"  // a JSON array of objects
	Value Shape = "value" // one column, or a loader's response, as it is
	Hash  Shape = "hash"  // a Redis hash with a field for each column
)

// Keyspace is one cache profile.
type Keyspace struct {
	Label  Label
	Keys   Template
	Format codec.Format
	// Stated says that the configuration vouches for the Format, which then needs no proof from the app's entries.
	Stated bool
	// Counters are the columns that the app changes in Redis. If it is empty, all are copies of their rows; if it
	// is nil, the configuration does not say.
	Counters []string

	Lock     LockName
	HashLock bool // Redisson's kind of lock

	// Values come from the Loader if there is one, and the Query then only lists ids. With neither, keys are
	// only deleted when their rows change.
	Loader   *Loader
	Source   string // the name of a source block; "" for the mysql or the postgres block
	Query    string // one SELECT, with no terminator
	IDColumn string // the column of the part <id>
	IDFormat IDFormat
	OrderBy  string // Rows: an ORDER BY list over the query's columns
	Shape    Shape

	QueryTimeout time.Duration // of each statement; 0 for DefaultQueryTimeout

	Logical bool // new entries are envelopes
	Timing  Timing
	Busy    Busy
	Restore bool
	// StopAfterIdle is how long an entry may go unread and still be refreshed; 0 for ever.
	StopAfterIdle time.Duration

	// A job is off when its field is nil.
	Prewarm *Prewarm
	Bloom   *Bloom
	Hotkey  *Hotkey
	Audit   *Audit
	Follow  *Follow

	// Set.Separate finds these among the patterns of other keyspaces.
	rivals []Template // whose keys are not this one's entries, although they fit its pattern
	spared []Template // whose keys it may not even delete
}

// IDColumns returns the query's column for each part of the key.
func (k *Keyspace) IDColumns() []string {
	columns := slices.Clone(k.Keys.names)
	if i := slices.Index(columns, "id"); i >= 0 {
		columns[i] = k.IDColumn
	}
	return columns
}

// Loads reports whether Stoker can have a key filled.
func (k *Keyspace) Loads() bool { return k.Query != "" || k.Loader != nil }

// AppWrites reports whether Stoker has keys filled only by asking the app.
func (k *Keyspace) AppWrites() bool { return k.Loader != nil && k.Loader.AppWrites }

// CanBeAudited reports whether anything can show an entry to be wrong: its value, or a followed table.
func (k *Keyspace) CanBeAudited() bool { return !k.AppWrites() || k.Follow != nil }

// UsesDatabase reports whether the keyspace needs its Source.
func (k *Keyspace) UsesDatabase() bool { return k.Query != "" || k.Follow != nil }

// Origin is what decides, besides the key and the query, which ids there are. It is "" with the defaults, so
// that a digest of the settings stays as earlier versions stored it.
func (k *Keyspace) Origin() string {
	if k.Source == "" && k.IDFormat == "" {
		return ""
	}
	return " " + k.Source + " " + string(k.IDFormat)
}

// Busy shortens the life of null markers under load. It starts above AboveQPS and ends below BelowQPS.
type Busy struct {
	AboveQPS, BelowQPS float64
	NullTTL            time.Duration
}

// DefaultQueryTimeout is how long the server lets a statement run, unless query_timeout says otherwise.
const DefaultQueryTimeout = 5 * time.Second

// QueryLimit returns QueryTimeout, or its default.
func (k *Keyspace) QueryLimit() time.Duration { return cmp.Or(k.QueryTimeout, DefaultQueryTimeout) }

// BatchLimit bounds the time of one batch of writes, which may need several statements or requests.
func (k *Keyspace) BatchLimit() time.Duration {
	limit := k.QueryLimit()
	if k.Loader != nil {
		limit = k.Loader.requestLimit()
	}
	return 5 * max(limit, DefaultQueryTimeout)
}

// Key returns the cache key of an id.
func (k *Keyspace) Key(id string) string { return k.Keys.Key(id) }

// Reads reports whether the app's readers take an entry of some form, as far as the settings say.
func (k *Keyspace) Reads(form codec.Form) bool {
	if k.Format.MixedForms || form != codec.Plain && form != codec.Envelope {
		return true
	}
	return k.Logical == (form == codec.Envelope)
}

// HasEnvelopes reports whether an app may write envelopes, which come due.
func (k *Keyspace) HasEnvelopes() bool {
	return k.Format.Storage == codec.String && k.Reads(codec.Envelope)
}

// WakeWithin is how soon after a read an idle entry is refreshed. It is short enough for that read to count still.
func (k *Keyspace) WakeWithin() time.Duration { return min(k.Timing.TTL, k.StopAfterIdle) / 2 }

// MayHaveCounters reports whether entries can hold numbers that the app changes in Redis, and the configuration
// does not say which.
func (k *Keyspace) MayHaveCounters() bool {
	bare := k.Shape == Value && !k.Logical && !k.AppWrites()
	return k.Counters == nil && (bare || k.Shape == Hash) && !k.DeletesChanged()
}

// Locks returns the template of the keyspace's locks.
func (k *Keyspace) Locks() Template { return k.Lock.Template(k.Keys) }

// ID returns the id in a key, and whether the key is one of the keyspace's entries. Locks are not,
// although "product:1:updating" fits "product:<id>"; nor are the keys of a more specific pattern.
func (k *Keyspace) ID(key string) (string, bool) {
	id, ok := k.Keys.ID(key)
	if !ok || len(key) > k.Keys.longestKey() || anyClaims(k.rivals, key) {
		return "", false
	}
	return id, !k.isLock(key, id)
}

// Covers reports whether a change to one of the keyspace's rows may delete a key. That need not be one of its entries.
func (k *Keyspace) Covers(key string) bool {
	id, ok := k.Keys.ID(key)
	return ok && len(key) <= k.Keys.longestKey() && !anyClaims(k.spared, key) && !k.isLock(key, id)
}

// Changed returns the key, or the name of the family, that a change to an id concerns. It reports false if there can be none.
func (k *Keyspace) Changed(id string) (string, bool) {
	key := k.Key(id)
	if k.Keys.Family() {
		_, ok := k.Keys.Literal().ID(key)
		return key, ok
	}
	return key, k.Covers(key)
}

func (k *Keyspace) isLock(key, id string) bool {
	if IsInteger(id) || !k.HasLocks() {
		return false
	}
	_, isLock := k.Locks().ID(key)
	return isLock
}

// HasLocks reports whether each entry has a lock, which its app may take.
func (k *Keyspace) HasLocks() bool { return !k.Keys.Family() && !k.Keys.HasField() }

func anyClaims(templates []Template, key string) bool {
	return slices.ContainsFunc(templates, func(t Template) bool { _, claimed := t.ID(key); return claimed })
}
