package codec

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/cache-stoker/stoker/internal/problem"
)

// Storage is what Stoker knows of the way in which a value is kept in Redis.
type Storage uint8

// The kinds of storage. Only the first has envelopes.
const (
	String  Storage = iota // JSON or text
	Opaque                 // a string of any bytes
	Hash                   // a hash, whose value is its fields as AppendField writes them
	AnyType                // whatever the app writes; Stoker reads only its TTL
)

// Format is how one family of apps writes its entries.
type Format struct {
	// CutField is nil unless each entry is a field of a hash. It splits an entry's name into the key and the field.
	CutField func(name string) (key, field string) `json:"-"`

	Storage Storage

	ValueMember     string
	ExpiryMember    string
	Expiry          TimeStyle
	EnvelopeMembers []Member // constants that every written envelope carries

	// Zone is the zone of times that are written, here or in the database, without one.
	Zone *time.Location
	// LocalTimestamps says that the app reads a TIMESTAMP as it does a DATETIME: it takes the time that MySQL
	// prints to be in Zone, as Java's LocalDateTime has it do.
	LocalTimestamps bool

	NullMarker   string
	NoNullMarker bool

	// MixedForms says that the app's readers take plain values and envelopes alike.
	MixedForms bool
	// MixedFormsStated says that the configuration says so itself, and not just its preset.
	MixedFormsStated bool
	// These say that the configuration is silent on envelopes, or on the null marker. They are then read, and
	// written only once the app is seen to write them.
	EnvelopesUnstated, MarkerUnstated bool

	// Text says that a value is arbitrary text, quoted inside an envelope, rather than JSON.
	Text bool

	Rows RowStyle
}

// RowStyle is how the database's rows become JSON.
type RowStyle struct {
	CamelCase    bool
	Times        TimeStyle
	OmitNulls    bool
	TextDecimals bool
	Booleans     []string // integer or BIT columns written as true and false
	JSONColumns  []string // text columns that hold JSON; MariaDB reports its JSON type as text
	Members      []Member // constants, written first
	OmitFields   []string // columns that a hash has no field for
}

// Member is a constant member of a JSON object.
type Member struct {
	Name string
	JSON string
}

// Presets lists the names that Preset knows, Stoker's own first.
func Presets() []string { return []string{"stoker", "plain", "cachedata", "hmdp"} }

// Preset returns a ready format.
func Preset(name string) (Format, error) {
	f := Format{ValueMember: "data", ExpiryMember: "expireTime", Expiry: Milliseconds, Zone: time.Local}
	switch name {
	case "stoker":
		f.ValueMember, f.ExpiryMember, f.Expiry = "value", "expire_time", Seconds
		f.NullMarker = "NULL_OBJECT"
		f.MixedForms = true
		f.Rows = RowStyle{Times: RFC3339}
	case "plain":
		f, _ = Preset("stoker") // whose envelope is still known when it is met
		f.NullMarker, f.NoNullMarker, f.MixedForms = "", true, false
	case "cachedata":
		f.EnvelopeMembers = []Member{{Name: "loading", JSON: "false"}}
		f.NoNullMarker = true
		f.Rows = RowStyle{CamelCase: true, Times: Milliseconds}
	case "hmdp":
		f.LocalTimestamps = true
		f.Rows = RowStyle{CamelCase: true, Times: Milliseconds, OmitNulls: true}
	default:
		return Format{}, problem.New("there is no such preset; use one of %q", Presets())
	}
	return f, nil
}

// MemberNames returns the names in a JSON object, or in the first object of an array.
func MemberNames(value string) (names []string) {
	for name := range firstObject(value).Keys() {
		names = append(names, name.Str)
	}
	return names
}

func firstObject(value string) gjson.Result {
	doc := gjson.Parse(value)
	if doc.IsArray() {
		doc = doc.Get("0")
	}
	if !doc.IsObject() {
		return gjson.Result{}
	}
	return doc
}

// HasConstant reports whether every row is given a constant member of this name.
func (s RowStyle) HasConstant(name string) bool {
	return slices.ContainsFunc(s.Members, func(m Member) bool { return m.Name == name })
}

// IsNumber reports whether a value is a bare number, which an app may be changing with INCR and its kin.
func IsNumber(value string) bool {
	_, err := strconv.ParseFloat(value, 64)
	return err == nil && strings.ContainsAny(value, "0123456789")
}

// WrappedBy returns the first preset that takes a value for an envelope with nothing else in it, or "".
func WrappedBy(value string) string {
	for _, name := range Presets() {
		f, _ := Preset(name)
		if f.Parse(value).Form == Envelope && len(MemberNames(value)) <= 2+len(f.EnvelopeMembers) {
			return name
		}
	}
	return ""
}

// UsualMarkers are what apps commonly cache for a row that does not exist.
var UsualMarkers = []string{
	"", `""`, "NULL_OBJECT", "*", "null", "NULL", "nil", "{}", "[]",
	SpringNull, `{"@class":"org.springframework.cache.support.NullValue"}`, `["java.util.ArrayList",[]]`,
}

// IsUnstatedMarker reports whether an entry that cannot be read is one of UsualMarkers, in a format that names none.
func (f *Format) IsUnstatedMarker(e Entry) bool {
	return f.MarkerUnstated && e.Form == Unreadable && e.Raw != "" && slices.Contains(UsualMarkers, e.Raw)
}
