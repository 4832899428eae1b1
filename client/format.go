package client

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/keyspace"
)

// Format matches a keyspace's format block: Preset gives every value, and each other field that is set
// overrides one. The zero Format is Stoker's own. How a row becomes JSON is up to the value's type.
type Format struct {
	Preset string // "stoker", "plain", "cachedata" or "hmdp"

	ValueMember     string
	ExpiryMember    string
	Expiry          string         // "seconds", "milliseconds", "rfc3339", "iso", "text" or "array"
	TimeZone        *time.Location // of an expiry that has none; default time.Local
	EnvelopeMembers map[string]any // constants in each envelope; empty, not nil, to drop the preset's

	NullMarker   *string // as in new("*")
	NoNullMarker bool

	Lock     string // a pattern over <key> or <id>
	LockKind string // "string" or "redisson"

	// Text says that values are text rather than JSON, as with shape = "value" and no json = true.
	// The value type must be string or []byte.
	Text bool
}

func (o Format) resolve() (codec.Format, error) {
	fail := func(field string, value any, err error) (codec.Format, error) {
		return codec.Format{}, fmt.Errorf("option Format.%s %q: %w", field, value, err)
	}
	f, err := codec.Preset(cmp.Or(o.Preset, codec.Presets()[0]))
	if err != nil {
		return fail("Preset", o.Preset, err)
	}
	f.Text, f.Zone = o.Text, cmp.Or(o.TimeZone, f.Zone)

	value, expiry := cmp.Or(o.ValueMember, f.ValueMember), cmp.Or(o.ExpiryMember, f.ExpiryMember)
	if value == expiry {
		return fail("ValueMember", value, errors.New("it names both the value and the expiry; give them different names"))
	}
	f.MixedForms = f.MixedForms && value == f.ValueMember && expiry == f.ExpiryMember
	f.ValueMember, f.ExpiryMember = value, expiry
	f.Expiry, err = codec.ParseTimeStyle(cmp.Or(o.Expiry, string(f.Expiry)))
	if err != nil {
		return fail("Expiry", o.Expiry, err)
	}

	if o.EnvelopeMembers != nil {
		f.EnvelopeMembers = nil
	}
	for _, name := range slices.Sorted(maps.Keys(o.EnvelopeMembers)) {
		constant, err := json.Marshal(o.EnvelopeMembers[name])
		if err != nil {
			return fail("EnvelopeMembers", name, err)
		}
		f.EnvelopeMembers = append(f.EnvelopeMembers, codec.Member{Name: name, JSON: string(constant)})
	}
	for _, m := range f.EnvelopeMembers {
		if m.Name == value || m.Name == expiry {
			return fail("EnvelopeMembers", m.Name, errors.New("it is the envelope's value or expiry; leave it out"))
		}
	}

	switch {
	case o.NullMarker != nil && o.NoNullMarker:
		return fail("NullMarker", *o.NullMarker, errors.New("NoNullMarker is set too; keep one"))
	case o.NullMarker != nil:
		f.NullMarker, f.NoNullMarker = *o.NullMarker, false
	case o.NoNullMarker:
		f.NullMarker, f.NoNullMarker = "", true
	}

	return f, nil
}

// resolveLock gives a keyspace its locks.
func (o Format) resolveLock(ks *keyspace.Keyspace) (err error) {
	ks.Lock, ks.HashLock = keyspace.PresetLock(o.Preset, ks.Keys), o.LockKind == "redisson"
	if o.Lock != "" {
		ks.Lock, err = keyspace.ParseLockName(o.Lock, ks.Keys)
	}
	switch {
	case err != nil:
		return fmt.Errorf("option Format.Lock %q: %w", o.Lock, err)
	case !ks.HashLock && cmp.Or(o.LockKind, "string") != "string":
		return fmt.Errorf(`option Format.LockKind %q: use "string" or "redisson"`, o.LockKind)
	}
	return nil
}
