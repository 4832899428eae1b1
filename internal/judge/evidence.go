package judge

import (
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/problem"
)

// State is how sure Stoker is that what it would write is what the app reads. The names appear in --json, and so are kept.
type State string

// The states.
const (
	Stated       State = "stated"       // by the configuration, or by a Go client that reports in
	Proven       State = "proven"       // by entries that the app wrote
	Unknown      State = "unknown"      // neither
	Contradicted State = "contradicted" // by entries that the app wrote, whatever was stated
)

// Format is the state of a keyspace's format, and why.
type Format struct {
	State    State           `json:"state"`
	Evidence problem.Problem `json:"evidence"` // only Unknown and Contradicted have a cure
	// Differing is, for Unknown, how many sampled entries differ from what Stoker would write.
	Differing int `json:"differing,omitempty"`
}

// Writable reports whether Stoker may write values.
func (f Format) Writable() bool { return f.State == Stated || f.State == Proven }

func (f Format) String() string { return string(f.State) + ": " + f.Evidence.Error() }

// Basis is what contradicts a format.
type Basis string

// The bases.
const (
	ByStructure Basis = "structure"
	ByValues    Basis = "values"
	ByIDs       Basis = "ids" // none matches a row, so a filter of the rows' ids would be wrong too
)

// Evidence is all that a keyspace's entries have shown, under one query and format. It is a value: its methods
// change copies. Its JSON is stored in Redis.
type Evidence struct {
	Format
	Basis Basis     `json:"basis,omitempty"`
	Since time.Time `json:"since,omitzero"` // when it last came to allow more, or less

	Doubt Doubt `json:"doubt,omitzero"`

	// What the app has been seen to write, where its configuration does not say.
	Plain     bool                  `json:"plain,omitempty"`
	Envelopes bool                  `json:"envelopes,omitempty"`
	Markers   bool                  `json:"markers,omitempty"`
	Untimed   bool                  `json:"untimed,omitempty"` // most entries that hold a whole number have no TTL
	Kinds     map[string]ValueKinds `json:"kinds,omitempty"`   // by member
	Client    bool                  `json:"client,omitempty"`  // a Go client has reported

	// Known is the likenesses of entries whose ids had rows.
	Known []Likeness `json:"known,omitempty"`

	// Sampled says that this process has weighed a sample. Until then the cache may hold anything.
	Sampled bool `json:"-"`
	// Forced says that an operator vouches for the writes, whatever the entries show.
	Forced bool `json:"-"`
}

// StateIt is the cure for a format that is right, and has no proof.
const StateIt = `state it with format { preset = "plain" }, or with the preset that the app follows`

const awaitOrState = "have the app cache one or, if the format is right, " + StateIt

// NoEvidence returns what is known of a keyspace before any entry has been seen.
func NoEvidence(ks *keyspace.Keyspace) Evidence {
	if ks.Stated {
		return Evidence{Format: Format{State: Stated, Evidence: problem.New("by the configuration")}}
	}
	return Evidence{Format: Format{State: Unknown, Evidence: problem.New("no entry of the app's has been compared with its row yet; %s", awaitOrState)}}
}

// WithClient notes that a Go client reads the keyspace, which states its format.
func (v Evidence) WithClient(now time.Time) Evidence {
	if v.State == Unknown || v.State == Proven {
		v.Format, v.Since = Format{State: Stated, Evidence: problem.New("by a Go client that reports in")}, now
	}
	v.Client = true
	return v
}

// MadeByQuery reports whether a followed keyspace's values hold only what its query gives. While the format is unknown,
// the app may read a column that the query ignores. Where values are only deleted, a preset says nothing of the query,
// so the app's entries must have matched it too.
func (v Evidence) MadeByQuery(ks *keyspace.Keyspace) bool {
	matched := v.State == Proven || v.WasProven()
	return ks.Loader == nil && v.Writable() && (matched || !ks.Follow.Delete)
}

// maxKnown bounds Evidence.Known. Real keyspaces have a few.
const maxKnown = 64

// Knows reports whether an entry of some likeness has had a row.
func (v Evidence) Knows(l Likeness) bool { return slices.Contains(v.Known, l) }

// knowsEntries reports whether more is known than how ids are spelt.
func (v Evidence) knowsEntries() bool {
	return slices.ContainsFunc(v.Known, func(l Likeness) bool { return l.Structure != "" })
}

func (v Evidence) knowsIDs(kind IDKind) bool {
	return slices.ContainsFunc(v.Known, func(l Likeness) bool { return l.ID == kind })
}

// WithKnown notes that entries of some likenesses have rows.
func (v Evidence) WithKnown(all ...Likeness) Evidence {
	for _, l := range all {
		if !v.Knows(l) && len(v.Known) < maxKnown {
			v.Known = append(slices.Clip(v.Known), l)
		}
	}
	return v
}

// Merge adds what another process has seen. The later of their two states stands.
func (v Evidence) Merge(other Evidence) Evidence {
	// The ids are judged by each process for itself, so that a restart can end that contradiction.
	if other.Since.After(v.Since) && other.Basis != ByIDs && v.Basis != ByIDs {
		v.Format, v.Basis, v.Since, v.Untimed = other.Format, other.Basis, other.Since, other.Untimed
	}
	v.Plain, v.Envelopes, v.Markers, v.Client = v.Plain || other.Plain, v.Envelopes || other.Envelopes, v.Markers || other.Markers, v.Client || other.Client
	if other.Doubt.Compared > v.Doubt.Compared && !v.Writable() {
		v.Doubt = other.Doubt
	}
	return v.WithKnown(other.Known...).withKinds(other.Kinds)
}

func (v Evidence) withKinds(more map[string]ValueKinds) Evidence {
	if len(more) == 0 {
		return v
	}
	all := maps.Clone(more)
	for member, kinds := range v.Kinds {
		all[member] |= kinds
	}
	v.Kinds = all
	return v
}

// Wraps reports whether the app is known to read a value that it wrote plain once it is in an envelope.
func (v Evidence) Wraps(ks *keyspace.Keyspace) bool {
	return !ks.Format.EnvelopesUnstated || v.Envelopes
}

// Held is the error of work that would write values, while the format does not allow that.
type Held struct{ Format }

func (h *Held) Error() string { return h.Problem().Error() }

// Problem says why, with the cure.
func (h *Held) Problem() problem.Problem {
	return problem.New("the keyspace is held, so no value is written, since its format is %s: %v", h.State, h.Evidence)
}

// Hold returns why no value may be written, or nil.
func (v Evidence) Hold() *Held {
	if v.Forced || v.Writable() {
		return nil
	}
	return &Held{v.Format}
}

// IsHeld reports whether an error is a *Held.
func IsHeld(err error) bool {
	_, is := errors.AsType[*Held](err)
	return is
}
