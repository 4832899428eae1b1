package infer

import (
	"regexp"
	"slices"
	"time"

	"github.com/tidwall/gjson"

	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/entries"
)

var (
	valueName  = regexp.MustCompile(`(?i)^(data|value|val|v|payload|body|content)$`)
	expiryName = regexp.MustCompile(`(?i)^exp|expir|ttl|deadline|until|stale`)
)

func (s *specimen) isString() bool { return !s.hash && s.unread == "" }

func (s *specimen) isUsualMarker() bool {
	return s.isString() && slices.Contains(codec.UsualMarkers, s.raw)
}

// withValues leaves out the specimens that probably stand for a missing row.
func withValues(specimens []*specimen) []*specimen {
	return only(specimens, func(s *specimen) bool { return !s.isUsualMarker() })
}

// findMarker looks for what the app caches when a row is missing, and sets those entries aside.
func (d *draft) findMarker() (marker string, found bool) {
	const longest = 64
	seen := votes[string]{}
	for _, s := range d.specimens {
		isShort := s.isString() && len(s.raw) <= longest && s.value.Type != gjson.JSON
		// Spring's is a marker even if its row has since been inserted.
		if len(s.rows) == 0 && (isShort || s.isUsualMarker()) || s.raw == codec.SpringNull {
			seen[s.raw]++
		}
	}
	// An odd text is more likely the value of a row that was deleted, if it stands once or rows have it too.
	markers := only(seen.ranking(), func(raw string) bool {
		isValue := slices.ContainsFunc(d.specimens, func(s *specimen) bool { return s.raw == raw && len(s.rows) > 0 })
		return slices.Contains(codec.UsualMarkers, raw) || seen[raw] > 1 && !isValue
	})
	d.specimens = slices.DeleteFunc(d.specimens, func(s *specimen) bool { return s.isString() && slices.Contains(markers, s.raw) })
	switch {
	case len(markers) == 0:
		return "", false
	case len(markers) > 1:
		d.unsure("null_marker", "entries without a row hold %d different texts, of which this is the commonest", len(markers))
	case !slices.Contains(codec.UsualMarkers, markers[0]):
		d.unsure("null_marker", "%d entries without a row hold this; they may also be left over from deleted rows", seen[markers[0]])
	}
	return markers[0], true
}

// findEnvelope chooses the preset and the envelope's settings, and unwraps the specimens.
func (d *draft) findEnvelope() {
	values, expiries, rivals := votes[string]{}, votes[string]{}, votes[string]{}
	for _, s := range d.specimens {
		if value, times := d.envelopeOf(s.value); len(times) > 0 {
			values[value]++
			expiries[times[0]]++
			for _, name := range times[1:] {
				rivals[name]++
			}
		}
	}
	if len(values) == 0 {
		d.usePreset("plain")
		return
	}
	value, expiry := values.winner(), expiries.winner()
	styles := votes[codec.TimeStyle]{}
	var wrapped []gjson.Result
	for _, s := range d.specimens {
		if members := s.value.Map(); members[value].Exists() && expiryStyle(members[expiry]) != "" {
			wrapped = append(wrapped, s.value)
			s.value, s.expiry = members[value], members[expiry]
			styles[expiryStyle(s.expiry)]++
		}
	}

	constants := d.envelopeConstants(wrapped, value, expiry)
	switch {
	case value != "data" || expiry != "expireTime":
		d.format.MixedForms = value == d.format.ValueMember && expiry == d.format.ExpiryMember
	case slices.ContainsFunc(constants, func(m codec.Member) bool { return m.Name == "loading" }):
		d.usePreset("cachedata")
	default:
		d.usePreset("hmdp")
	}
	d.format.ValueMember, d.format.ExpiryMember, d.format.Expiry, d.format.EnvelopeMembers = value, expiry, styles.winner(), constants
	if len(styles) > 1 {
		d.unsure("expiry", "the entries write it in several styles: %s", names(styles.ranking()))
	}
	if len(rivals) > 0 {
		d.unsure("expiry_member", "the envelopes have other times that could be the expiry: %s", names(rivals.ranking()))
	}
	plain := len(d.specimens) - len(wrapped)
	d.logical = len(wrapped) >= plain
	if plain > 0 && !d.format.MixedForms {
		d.unsure("mode", "%d entries are envelopes and %d are plain. If the app reads both at any key, set format's mixed_forms = true", len(wrapped), plain)
	}
}

// envelopeOf returns the member that holds an envelope's value, and those that could be its expiry, the
// likeliest first. For what is no envelope there are none.
func (d *draft) envelopeOf(doc gjson.Result) (value string, expiries []string) {
	if !doc.IsObject() {
		return "", nil
	}
	members, order := doc.Map(), codec.MemberNames(doc.Raw)
	isPart := func(name string) bool {
		c := d.column(name)
		return c != nil && d.isPart(c.Name)
	}
	if slices.ContainsFunc(order, isPart) && d.namesColumns(doc) {
		return "", nil // a row, although it may have a document and a time
	}
	i := slices.IndexFunc(order, func(name string) bool {
		opened, _ := cutClass(members[name])
		return d.namesColumns(opened)
	})
	if i < 0 {
		i = slices.IndexFunc(order, valueName.MatchString)
	}
	if i < 0 {
		return "", nil
	}
	value = order[i]
	times := slices.DeleteFunc(order, func(name string) bool { return name == value || expiryStyle(members[name]) == "" })
	named := only(times, expiryName.MatchString)
	if len(named) > 0 {
		times = named
	} else if d.namesColumns(doc) {
		return "", nil
	}
	at := func(name string) time.Time {
		t, _ := expiryStyle(members[name]).Parse(members[name], time.UTC)
		return t
	}
	slices.SortStableFunc(times, func(a, b string) int { return at(b).Compare(at(a)) })
	return value, times
}

// namesColumns reports whether half or more of the members of an object, or of an array's first, are columns.
func (t *table) namesColumns(v gjson.Result) bool {
	all := codec.MemberNames(v.Raw)
	known := len(only(all, func(name string) bool { return t.column(name) != nil }))
	return known > 0 && 2*known >= len(all)
}

// envelopeConstants returns the envelopes' other members, where a new envelope can have them too.
func (d *draft) envelopeConstants(envelopes []gjson.Result, value, expiry string) (constants []codec.Member) {
	var varying []string
	for _, m := range membersOf(each(envelopes, func(v gjson.Result) pair { return newPair(v, nil) })) {
		switch first := m.values[0]; {
		case m.name == value || m.name == expiry:
		case m.name == "loading" && first.IsBool():
			constants = append(constants, codec.Member{Name: m.name, JSON: "false"})
		case m.constant(len(envelopes)) && expiryStyle(first) == "":
			constants = append(constants, codec.Member{Name: m.name, JSON: first.Raw})
		default:
			varying = append(varying, m.name)
		}
	}
	if len(varying) > 0 {
		d.unsure("envelope_members", "no one value was seen for %s. A refresh keeps such members, and a new envelope lacks them", names(varying))
	}
	return constants
}

// warnOfMisses is for envelopes that Redis never expires, among which no marker shows that the app asks the database on a miss.
func (d *draft) warnOfMisses() {
	if most(d.specimens, func(s *specimen) bool { return s.expiry.Exists() && s.ttl == entries.NoTTL }) {
		d.note("restore", "the envelopes have no TTL in Redis, and an app that counts on that may take a missing key for a missing row. "+
			"If this one does, it needs restore = true and prewarm {}; if it asks the database on a miss, false is right")
	}
}
