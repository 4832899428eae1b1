package codec

import (
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/tidwall/gjson"
)

// CanWrap reports whether a value survives being wrapped and unwrapped, byte for byte.
func (f *Format) CanWrap(value string) bool {
	if f.Storage != String {
		return false
	}
	if f.Text {
		return utf8.ValidString(value)
	}
	return len(strings.TrimSpace(value)) == len(value) && validJSON(value)
}

// CanPromote reports whether an app's plain value may be wrapped. A bare number may not: INCR would fail on it.
func (f *Format) CanPromote(value string) bool { return f.CanWrap(value) && !IsNumber(value) }

// Exact returns the expiry that an envelope written for t would be read with.
func (f *Format) Exact(t time.Time) time.Time {
	// Several readers of the text styles take no fraction, so only the numeric one keeps it.
	switch f.Expiry {
	case Milliseconds:
		return t.Truncate(time.Millisecond)
	case Seconds, RFC3339:
		return t.Truncate(time.Second)
	default:
		return lastShown(t.Truncate(time.Second).In(f.Zone))
	}
}

// Wrap returns a new envelope round a value that passes CanWrap. The value is never re-encoded.
func (f *Format) Wrap(value string, expiry time.Time) string {
	return f.Rewrap("", value, expiry)
}

// Rewrap is Wrap that keeps the other members of the old envelope, in their order.
func (f *Format) Rewrap(old, value string, expiry time.Time) string {
	out := make([]byte, 0, 1024) // on the stack
	write := func(name string) bool {
		constant := slices.IndexFunc(f.EnvelopeMembers, func(m Member) bool { return m.Name == name })
		switch {
		case name == f.ExpiryMember:
			out = f.Expiry.Append(appendName(out, name), f.Exact(expiry).In(f.Zone))
		case name == f.ValueMember && f.Text:
			out = gjson.AppendJSONString(appendName(out, name), value)
		case name == f.ValueMember:
			out = append(appendName(out, name), value...)
		case constant >= 0:
			out = append(appendName(out, name), f.EnvelopeMembers[constant].JSON...)
		default:
			return false
		}
		return true
	}
	if old == "" {
		for _, m := range f.EnvelopeMembers {
			write(m.Name)
		}
		write(f.ExpiryMember)
		write(f.ValueMember)
	}
	hasValue := old == ""
	gjson.Parse(old).ForEach(func(name, v gjson.Result) bool {
		hasValue = hasValue || name.Str == f.ValueMember
		if !write(name.Str) {
			out = append(append(append(append(out, ','), name.Raw...), ':'), v.Raw...)
		}
		return true
	})
	if !hasValue {
		write(f.ValueMember)
	}
	out[0] = '{' // every member was written behind a comma
	return string(append(out, '}'))
}

func appendName(dst []byte, name string) []byte {
	return append(gjson.AppendJSONString(append(dst, ','), name), ':')
}
