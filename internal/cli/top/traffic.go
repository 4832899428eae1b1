package top

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/cache-stoker/stoker/internal/keyspace"
)

// maxKeys is how many keys are counted, however long top runs.
const maxKeys = 10_000

// key is a key in one database.
type key struct {
	database int
	name     string
}

// newKey keeps the start of a very long name, and a checksum that tells it from others.
func newKey(database int, name string) key {
	if len(name) > keyspace.MaxKeyBytes {
		return key{database, fmt.Sprintf("%s…%08x", name[:keyspace.MaxKeyBytes], crc32.ChecksumIEEE([]byte(name)))}
	}
	return key{database, strings.Clone(name)} // or it would keep its whole line in memory
}

func (k key) isCut() bool { return len(k.name) > keyspace.MaxKeyBytes }

// tally is the reads of one key. Its rates are sums over the rounds, of reads a second.
type tally struct {
	seen        int
	rate        float64
	first, last int // the rounds in which it was seen, counted from 1

	// What it has taken over from keys that were dropped counts only toward its pattern.
	adoptedSeen int
	adoptedRate float64
}

func (t tally) weight() float64 { return t.rate + t.adoptedRate }

func (t tally) plus(other tally) tally {
	return tally{
		seen: t.seen + other.seen, rate: t.rate + other.rate,
		first: min(cmp.Or(t.first, other.first), other.first), last: max(t.last, other.last),
		adoptedSeen: t.adoptedSeen + other.adoptedSeen, adoptedRate: t.adoptedRate + other.adoptedRate,
	}
}

// server is how watching one server went.
type server struct {
	missed  int   // rounds
	failure error // the latest
	isDown  bool  // it did not answer in the latest round
}

// traffic is what some windows saw.
type traffic struct {
	rounds  int
	elapsed time.Duration
	windows int
	open    time.Duration // of all windows together
	reads   int
	keys    map[key]tally
	servers map[string]server
}

func (s *traffic) addresses() []string { return slices.Sorted(maps.Keys(s.servers)) }

// add adds a later round, or another server's window of the same round, which has no rounds of its own.
func (s *traffic) add(other traffic) {
	if s.keys == nil {
		s.keys, s.servers = map[key]tally{}, map[string]server{}
	}
	s.rounds += other.rounds
	s.elapsed += other.elapsed
	s.windows += other.windows
	s.open += other.open
	s.reads += other.reads
	for addr, later := range other.servers {
		earlier := s.servers[addr]
		s.servers[addr] = server{earlier.missed + later.missed, cmp.Or(later.failure, earlier.failure), later.isDown}
	}
	for k, more := range other.keys {
		s.keys[k] = s.keys[k].plus(more)
	}
	for len(s.keys) > maxKeys {
		s.thin()
	}
}

// thin pairs up the lighter half of the keys, and drops one of each pair. The other adopts its reads, and is
// chosen in proportion to its weight, so that the sum over any pattern stays right on average.
func (s *traffic) thin() {
	type entry struct {
		key
		tally
	}
	entries := make([]entry, 0, len(s.keys))
	for k, t := range s.keys {
		entries = append(entries, entry{k, t})
	}
	slices.SortFunc(entries, func(a, b entry) int { return cmp.Compare(a.weight(), b.weight()) })
	for i := 0; i < len(entries)/2; i += 2 {
		kept, dropped := entries[i], entries[i+1]
		if rand.Float64()*(kept.weight()+dropped.weight()) > kept.weight() {
			kept, dropped = dropped, kept
		}
		kept.adoptedSeen += dropped.seen + dropped.adoptedSeen
		kept.adoptedRate += dropped.weight()
		s.keys[kept.key] = kept.tally
		delete(s.keys, dropped.key)
	}
}
