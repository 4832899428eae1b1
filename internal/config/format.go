package config

import (
	"encoding/hex"
	"time"
	_ "time/tzdata" // time_zone must work where the system has no zone files

	"github.com/zclconf/go-cty/cty"

	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/problem"
)

// readFormat gives a keyspace the format and the locks of a preset, with the block's overrides. It returns
// the lock's setting, for the checks that need every keyspace.
func readFormat(s *section, k *keyspace.Keyspace) *setting {
	preset := s.get("preset").choice("stoker", codec.Presets()...)
	f, _ := codec.Preset(preset) // choice gives only known names
	readEnvelope(s, &f)
	f.Zone = parsed(s.get("time_zone"), f.Zone, parseZone)

	switch marker := s.get("null_marker"); {
	case !marker.ok():
	case marker.value.Type() == cty.String:
		f.NullMarker, f.NoNullMarker = marker.text(""), false
	case marker.value.RawEquals(cty.False):
		f.NullMarker, f.NoNullMarker = "", true
	case marker.value.Type().IsObjectType():
		f.NullMarker, f.NoNullMarker = readHex(marker), false
	default:
		marker.fail(`it must be text, or false for no marker; write it like "NULL_OBJECT"`)
	}

	lock := s.get("lock")
	k.Lock = parsed(lock, keyspace.PresetLock(preset, k.Keys), func(pattern string) (keyspace.LockName, error) {
		return keyspace.ParseLockName(pattern, k.Keys)
	})
	k.HashLock = either(s.get("lock_kind"), false, "string", "redisson")

	f.Rows = codec.RowStyle{
		CamelCase:    either(s.get("member_names"), f.Rows.CamelCase, "as_is", "camel_case"),
		Times:        parsed(s.get("times"), f.Rows.Times, codec.ParseTimeStyle),
		OmitNulls:    either(s.get("nulls"), f.Rows.OmitNulls, "keep", "omit"),
		TextDecimals: either(s.get("decimals"), f.Rows.TextDecimals, "number", "text"),
		Booleans:     s.get("booleans").list(f.Rows.Booleans),
		JSONColumns:  s.get("json_columns").list(f.Rows.JSONColumns),
		Members:      s.get("row_members").members(f.Rows.Members),
		OmitFields:   s.get("omit_fields").list(nil),
	}
	k.Format = f
	return lock
}

// readHex reads { hex = "…" }, which stands for bytes that HCL's strings cannot hold.
func readHex(v *setting) string {
	const cure = `bytes must be pairs of hexadecimal digits; write them like { hex = "80044e2e" }`
	if !v.value.Type().Equals(cty.Object(map[string]cty.Type{"hex": cty.String})) || v.value.GetAttr("hex").IsNull() {
		v.fail(cure)
		return ""
	}
	raw, err := hex.DecodeString(v.value.GetAttr("hex").AsString())
	if err != nil {
		v.fail(cure)
	}
	return string(raw)
}

func readEnvelope(s *section, f *codec.Format) {
	value, expiry, constants := s.get("value_member"), s.get("expiry_member"), s.get("envelope_members")
	valueName, expiryName := value.name(f.ValueMember), expiry.name(f.ExpiryMember)

	// Other member names mean another app's reader, which cannot be assumed to take both forms.
	foreign := valueName != f.ValueMember || expiryName != f.ExpiryMember
	mixed := s.get("mixed_forms")
	f.MixedForms = mixed.boolean(f.MixedForms && !foreign)
	f.MixedFormsStated = f.MixedForms && mixed.ok()
	f.ValueMember, f.ExpiryMember = valueName, expiryName
	f.Expiry = parsed(s.get("expiry"), f.Expiry, codec.ParseTimeStyle)
	f.EnvelopeMembers = constants.members(f.EnvelopeMembers)

	if valueName == expiryName {
		written := value
		if expiry.written() {
			written = expiry
		}
		written.reject(valueName, "it names both the value and the expiry; give them different names")
	}
	for _, name := range []string{valueName, expiryName} {
		if hasMember(f.EnvelopeMembers, name) {
			constants.reject(name, "it is the envelope's value or expiry; leave it out of envelope_members")
		}
	}
}

// either reads a choice of two words as a boolean.
func either(v *setting, def bool, no, yes string) bool {
	if word := v.choice("", no, yes); word != "" {
		return word == yes
	}
	return def
}

func parseZone(name string) (*time.Location, error) {
	zone, err := time.LoadLocation(name)
	if err != nil || name == "" {
		return nil, problem.New(`there is no such time zone; use an IANA name such as "Asia/Shanghai" or "UTC"`)
	}
	return zone, nil
}

// noteWhatIsStated records how much of a keyspace's format its configuration vouches for. It needs the keyspace's
// other settings to have been read.
func noteWhatIsStated(format, hotkey *section, k *keyspace.Keyspace) {
	f := &k.Format
	wantsEnvelopes := k.Logical || f.MixedFormsStated
	own, _ := codec.Preset("stoker")
	hasPreset := format.has("preset") || wantsEnvelopes && f.ValueMember == own.ValueMember && f.ExpiryMember == own.ExpiryMember
	promotesToEnvelopes := hotkey.has("promote") && k.Hotkey.Wrap

	k.Stated = hasPreset || wantsEnvelopes || k.Loader != nil
	f.EnvelopesUnstated = f.MixedForms && !hasPreset && !wantsEnvelopes && !promotesToEnvelopes
	f.MarkerUnstated = !f.NoNullMarker && !hasPreset && !format.has("null_marker")
}
