package filter

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/redis/go-redis/v9"

	"github.com/cache-stoker/stoker/internal/keyspace"
)

// Answer is what the filter says of a key. Only Absent is a reason to skip the database.
type Answer uint8

// The answers.
const (
	Unfiltered Answer = iota // there is no filter that can be trusted
	Maybe                    // the filter lets the key pass
	Absent                   // the key has no row
)

func (a Answer) String() string {
	switch a {
	case Absent:
		return "absent"
	case Maybe:
		return "maybe"
	default:
		return "unfiltered"
	}
}

// MarshalText implements encoding.TextMarshaler.
func (a Answer) MarshalText() ([]byte, error) { return []byte(a.String()), nil }

// batchSize is the most keys in one command, so that none holds Redis up.
const batchSize = 500

// Reader asks one keyspace's filter about keys. It is safe for concurrent use.
type Reader struct {
	// Down, if it is set before the first use, reports whether a key's server is not to be asked. Keys
	// whose part is there are Unfiltered.
	Down func(key string) bool

	rdb         redis.UniversalClient
	label       keyspace.Label
	root, added string
	layout      atomic.Pointer[Layout] // as last seen
	usesReplica bool
	ignoreSeal  bool
}

// NewReader returns a reader. It does not talk to Redis.
func NewReader(rdb redis.UniversalClient, label keyspace.Label) *Reader {
	r := &Reader{rdb: rdb, label: label, root: label.Bloom(), added: label.Added()}
	cluster, ok := rdb.(*redis.ClusterClient)
	r.usesReplica = ok && cluster.Options().ReadOnly
	r.layout.Store(&Layout{})
	return r
}

// NewInspector returns a reader that answers whether or not the filter is sealed. Its Absent means that
// the filter lacks a key, and says nothing of the row.
func NewInspector(rdb redis.UniversalClient, label keyspace.Label) *Reader {
	r := NewReader(rdb, label)
	r.ignoreSeal = true
	return r
}

// Test returns an answer for each key, in one round trip for every 500 keys and one more when the
// filter's layout is new to the reader. With an error, the keys that it left open are Unfiltered.
func (r *Reader) Test(ctx context.Context, keys ...string) ([]Answer, error) {
	answers := make([]Answer, len(keys))
	rest := answers
	for batch := range slices.Chunk(keys, batchSize) {
		changed, err := r.ask(ctx, batch, rest)
		if changed {
			_, err = r.ask(ctx, batch, rest)
		}
		if err != nil {
			return answers, fmt.Errorf("reading the filter %s: %w", r.root, err)
		}
		rest = rest[len(batch):]
	}
	return answers, nil
}

// partRead is what one command asks of one bitmap.
type partRead struct {
	keys    []int // their places in the batch
	offsets []uint64
	reply   *redis.IntSliceCmd // nil if it was not sent
}

// byPart sorts keys into the parts that have their bits.
func byPart(l Layout, keys []string) map[int]*partRead {
	reads := map[int]*partRead{}
	if l.Parts == 0 {
		return reads
	}
	for i, key := range keys {
		part, offsets := l.Locate([]byte(key))
		read := reads[part]
		if read == nil {
			reads[part] = &partRead{keys: []int{i}, offsets: offsets}
			continue
		}
		read.keys, read.offsets = append(read.keys, i), append(read.offsets, offsets...)
	}
	return reads
}

// ask fills in the answers, unless the filter cannot be trusted or has not the layout that was assumed. A
// part that cannot be read costs only the answers for its own keys.
func (r *Reader) ask(ctx context.Context, keys []string, answers []Answer) (changed bool, err error) {
	assumed := *r.layout.Load()
	reads := byPart(assumed, keys)
	set, root, err := r.send(ctx, assumed, keys, reads)
	if set.Err() != nil || len(set.Val()) == 0 {
		return false, err
	}
	added := set.Val()
	actual, _ := splitBits(root)
	sealed := added[0] || r.ignoreSeal
	if !sealed || actual == (Layout{}) {
		return false, err
	}
	if actual != assumed {
		r.layout.Store(new(actual))
		return true, nil
	}
	for _, read := range reads {
		if read.reply == nil {
			continue
		}
		part, bits := splitBits(read.reply)
		if part != (Layout{M: actual.M, K: actual.K, Parts: 1}) { // it was not read, was lost, or has just been replaced
			continue
		}
		for _, i := range read.keys {
			answers[i] = Maybe
			if !added[1+i] && slices.Contains(bits[:actual.K], 0) {
				answers[i] = Absent
			}
			bits = bits[actual.K:]
		}
	}
	return false, err
}

// send makes the reads. It returns the replies of the added set and of the filter's key, and the first error of any read.
func (r *Reader) send(ctx context.Context, assumed Layout, keys []string, reads map[int]*partRead) (set *redis.BoolSliceCmd, root *redis.IntSliceCmd, err error) {
	members := append(make([]any, 0, 1+len(keys)), Seal)
	for _, key := range keys {
		members = append(members, key)
	}
	parts := r.rdb.Pipeline()
	home := parts
	if r.usesReplica {
		// Only the primary has the latest adds, and a transaction goes there. Other clients do without,
		// since a Redis that is full refuses transactions. A part is the same wherever it is read.
		home = r.rdb.TxPipeline()
	}

	// The set is read first, or else: we read the old bitmap or manifest, a rebuild swaps it and takes a
	// key out of the set, we read the set, and find the key in neither.
	set = home.SMIsMember(ctx, r.added, members...)
	if assumed.Parts == 1 {
		root = readBits(ctx, home, r.root, reads[0].offsets)
		reads[0].reply = root
	} else {
		root = readBits(ctx, home, r.root, nil)
		for part, read := range reads {
			key := assumed.Key(r.label, part)
			if r.Down == nil || !r.Down(key) {
				read.reply = readBits(ctx, parts, key, read.offsets)
			}
		}
	}
	_, err = home.Exec(ctx)
	if err == nil && r.usesReplica {
		_, err = parts.Exec(ctx)
	}
	return set, root, err
}
