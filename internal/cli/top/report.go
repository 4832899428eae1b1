package top

import (
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/cache-stoker/stoker/internal/cli/keypattern"
	"github.com/cache-stoker/stoker/internal/display"
)

const (
	// A report has so many keys and patterns, and looks up so many keys of each pattern. That bounds its lookups.
	shownKeys     = 25
	shownPatterns = 12
	examples      = 5

	// What was seen fewer times, or in only one round, gets no rate: it could be chance, or one burst.
	// Such keys only fill up a short list.
	minSeen   = 5
	shortList = 10

	// A key with a rate is flagged when it has less than this to live.
	expiresSoon = 30 * time.Second
)

// Report is what was read most. Its rates are estimates.
type Report struct {
	Topology       string    `json:"topology"`
	Servers        int       `json:"servers"`
	Seconds        float64   `json:"seconds"`
	SampledShare   float64   `json:"sampled_share"` // of the time, for which MONITOR was open
	SampledReads   int       `json:"sampled_reads"`
	ReadsPerSecond float64   `json:"reads_per_second"`
	Keys           []Key     `json:"keys"`
	Patterns       []Pattern `json:"patterns"`
	Warnings       []string  `json:"warnings"`
}

// Usage is how much a key or a pattern is read, and what Redis holds for it.
type Usage struct {
	Database       int      `json:"database"`
	SampledReads   int      `json:"sampled_reads"`
	ReadsPerSecond *float64 `json:"reads_per_second"` // nil if it was seen too seldom to tell
	Share          float64  `json:"share"`            // of all reads

	Type       string   `json:"type,omitempty"`         // as TYPE has it; empty if unknown
	Bytes      int64    `json:"memory_bytes,omitempty"` // as MEMORY USAGE has it
	TTLSeconds *float64 `json:"ttl_seconds"`            // nil for none
}

// Key is one of the most read keys.
type Key struct {
	Key    display.Text `json:"key"`
	Base64 string       `json:"key_base64,omitempty"` // if it is not UTF-8, which JSON cannot hold
	Usage
	Missing  bool `json:"missing"`
	Expiring bool `json:"expiring"`
}

// Pattern is one of the most read patterns. Its type, size and TTL are the medians of a few of its keys.
type Pattern struct {
	Pattern display.Text `json:"pattern"`
	Usage
	KeysSeen    int `json:"keys_seen"`
	KeysChecked int `json:"keys_checked"`
	KeysMissing int `json:"keys_missing"` // of those checked
}

// group is the keys of a pattern, and their reads together.
type group struct {
	name string
	keys []key // in an order that is as good as random, but stays the same from one report to the next
	tally
}

func (g group) examples() []key { return g.keys[:min(len(g.keys), examples)] }

func (t *Top) report(ctx context.Context, s traffic) Report {
	r := Report{
		Topology: string(t.store.Topology), Servers: len(s.servers), Seconds: round(s.elapsed.Seconds()), SampledReads: s.reads,
		SampledShare: round(s.open.Seconds() / s.elapsed.Seconds() / float64(len(s.servers))),
		Keys:         []Key{}, Patterns: []Pattern{}, Warnings: []string{},
	}
	var total float64
	for _, t := range s.keys {
		total += t.weight()
	}
	r.ReadsPerSecond = round(total / float64(s.rounds))

	keys, groups := s.topKeys(), s.topPatterns()
	wanted := slices.Clone(keys)
	for _, g := range groups {
		wanted = append(wanted, g.examples()...)
	}
	states, err := t.lookUp(ctx, wanted, s.servers)

	usage := func(database int, t tally, st state) Usage {
		u := Usage{Database: database, SampledReads: t.seen, Share: round(t.rate / total), Type: st.kind, Bytes: st.bytes}
		if t.hasRate() {
			u.ReadsPerSecond = new(round(t.rate / float64(s.rounds)))
		}
		if st.kind != "" && st.ttl >= 0 {
			u.TTLSeconds = new(st.ttl.Seconds())
		}
		return u
	}
	for _, k := range keys {
		row := Key{Key: display.Text(k.name), Usage: usage(k.database, s.keys[k], states[k]), Missing: states[k].kind == missing}
		row.Expiring = row.ReadsPerSecond != nil && row.TTLSeconds != nil && states[k].ttl < expiresSoon
		if !utf8.ValidString(k.name) {
			row.Base64 = base64.StdEncoding.EncodeToString([]byte(k.name))
		}
		r.Keys = append(r.Keys, row)
	}
	for _, g := range groups {
		typical, checked, absent := summarize(g.examples(), states)
		r.Patterns = append(r.Patterns, Pattern{display.Text(g.name), usage(g.keys[0].database, g.tally, typical), len(g.keys), checked, absent})
	}

	for _, addr := range s.addresses() {
		if server := s.servers[addr]; server.missed > 0 {
			r.warn("%s missed %d of %d windows, so its rates are too low: %v", addr, server.missed, s.rounds, server.failure)
		}
	}
	if err != nil {
		r.warn("some keys could not be looked up: %v", withCure(err))
	}
	return r
}

func (r *Report) warn(format string, args ...any) {
	r.Warnings = append(r.Warnings, display.Line(fmt.Sprintf(format, args...)))
}

func (t tally) hasRate() bool { return t.seen >= minSeen && t.first != t.last }

// compare puts the most read first, and what has no rate last.
func (t tally) compare(other tally) int {
	switch {
	case t.hasRate() == other.hasRate():
		return cmp.Compare(other.rate, t.rate)
	case t.hasRate():
		return -1
	}
	return 1
}

func (s *traffic) topKeys() []key {
	keys := slices.SortedFunc(maps.Keys(s.keys), func(a, b key) int {
		return cmp.Or(s.keys[a].compare(s.keys[b]), cmp.Compare(a.name, b.name), cmp.Compare(a.database, b.database))
	})
	keys = keys[:min(len(keys), shownKeys)]
	for len(keys) > shortList && !s.keys[keys[len(keys)-1]].hasRate() {
		keys = keys[:len(keys)-1]
	}
	return keys
}

func (s *traffic) topPatterns() (groups []group) {
	names := map[int][]string{}
	for k := range s.keys {
		names[k.database] = append(names[k.database], k.name)
	}
	for _, database := range slices.Sorted(maps.Keys(names)) {
		for _, p := range keypattern.Group(names[database]) {
			g := group{name: p.String()}
			for _, name := range p.Keys {
				k := key{database, name}
				g.keys, g.tally = append(g.keys, k), g.plus(s.keys[k])
			}
			g.seen, g.rate = g.seen+g.adoptedSeen, g.weight()
			groups = append(groups, g)
		}
	}
	slices.SortStableFunc(groups, func(a, b group) int { return a.compare(b.tally) })
	groups = groups[:min(len(groups), shownPatterns)]
	for _, g := range groups {
		slices.SortFunc(g.keys, func(a, b key) int {
			return cmp.Compare(crc32.ChecksumIEEE([]byte(a.name)), crc32.ChecksumIEEE([]byte(b.name)))
		})
	}
	return groups
}

// summarize returns the median state of those keys that exist, how many were looked up, and how many are missing.
func summarize(keys []key, states map[key]state) (typical state, checked, absent int) {
	var kinds []string
	var sizes []int64
	var ttls []time.Duration
	for _, k := range keys {
		st, ok := states[k]
		if !ok {
			continue
		}
		checked++
		if st.kind == missing {
			absent++
			typical = st
			continue
		}
		kinds, sizes, ttls = append(kinds, st.kind), append(sizes, st.bytes), append(ttls, st.ttl)
	}
	if kinds != nil {
		typical = state{kind: median(kinds), bytes: median(sizes), ttl: median(ttls)}
	}
	return typical, checked, absent
}

func median[T cmp.Ordered](values []T) T {
	slices.Sort(values)
	return values[len(values)/2]
}

// round drops the digits that would suggest more precision than an estimate has.
func round(x float64) float64 { return significant(x, 3) }

func significant(x float64, digits int) float64 {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(x, 'g', digits, 64), 64)
	return rounded
}
