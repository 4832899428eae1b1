package filter

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/redis/go-redis/v9"

	"github.com/cache-stoker/stoker/internal/keyspace"
)

// Answer is what the filter says of a key. Absent is a reason to skip the database, and Unlikely is one under a flood.
type Answer uint8

// The answers.
const (
	Unfiltered Answer = iota // there is no filter that can be trusted
	Maybe                    // the filter lets the key pass
	Absent                   // the key has no row
	Unlikely                 // the filter lacks the key, but is not complete
)

// Lacks reports whether the filter does not have the key, be it complete or not.
func (a Answer) Lacks() bool { return a == Absent || a == Unlikely }

func (a Answer) String() string {
	switch a {
	case Absent:
		return "absent"
	case Unlikely:
		return "unlikely"
	case Maybe:
		return "maybe"
	default:
		return "unfiltered"
	}
}

// MarshalText implements encoding.TextMarshaler.
func (a Answer) MarshalText() ([]byte, error) { return []byte(a.String()), nil }

// keysPerCommand is the most keys in one command, so that none holds Redis up.
const keysPerCommand = 500

// Reader asks one keyspace's filter about keys. It is safe for concurrent use.
type Reader struct {
	// Down, if it is set before the first use, reports whether a key's server is not to be asked. Keys
	// whose part is there are Unfiltered.
	Down func(key string) bool
	// Fold, if it is set before the first use, gives the key to ask for when the filter lacks one as it is spelt.
	Fold func(key string) (folded string, differs bool)

	rdb         redis.UniversalClient
	label       keyspace.Label
	root, added string
	layout      atomic.Pointer[Layout] // as last seen
	usesReplica bool
}

// NewReader returns a reader. It does not talk to Redis.
func NewReader(rdb redis.UniversalClient, label keyspace.Label) *Reader {
	r := &Reader{rdb: rdb, label: label, root: label.Bloom(), added: label.Added()}
	cluster, ok := rdb.(*redis.ClusterClient)
	r.usesReplica = ok && cluster.Options().ReadOnly
	r.layout.Store(&Layout{})
	return r
}

// Test returns an answer for each key, in one round trip for every 500 keys and one more when the
// filter's layout is new to the reader, or it lacks a key that can be folded. With an error, the keys that it left open are Unfiltered.
func (r *Reader) Test(ctx context.Context, keys ...string) ([]Answer, error) {
	answers, err := r.test(ctx, keys)
	var folded []string
	var places []int
	for i := 0; i < len(keys) && r.Fold != nil; i++ {
		if key, differs := r.Fold(keys[i]); differs && answers[i].Lacks() {
			folded, places = append(folded, key), append(places, i)
		}
	}
	again, foldedErr := r.test(ctx, folded)
	for n, i := range places {
		answers[i] = again[n]
	}
	return answers, cmp.Or(err, foldedErr)
}

func (r *Reader) test(ctx context.Context, keys []string) ([]Answer, error) {
	answers := make([]Answer, len(keys))
	rest := answers
	for chunk := range slices.Chunk(keys, keysPerCommand) {
		changed, err := r.ask(ctx, chunk, rest)
		if changed {
			_, err = r.ask(ctx, chunk, rest)
		}
		if err != nil {
			return answers, fmt.Errorf("reading the filter %s: %w", r.root, err)
		}
		rest = rest[len(chunk):]
	}
	return answers, nil
}

// partRead is what one command asks of one bitmap.
type partRead struct {
	keys    []int // their places among the keys asked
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
	if set.Err() != nil || len(set.Val()) < 2 {
		return false, err
	}
	sealed, unsure, added := set.Val()[0], set.Val()[1], set.Val()[2:]
	actual, _ := splitBits(root)
	if !sealed && !unsure || actual == (Layout{}) {
		return false, err
	}
	if actual != assumed {
		r.layout.Store(new(actual))
		return true, nil
	}
	lacking := Absent
	if unsure {
		lacking = Unlikely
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
			if !added[i] && slices.Contains(bits[:actual.K], 0) {
				answers[i] = lacking
			}
			bits = bits[actual.K:]
		}
	}
	return false, err
}

// send makes the reads. It returns the replies of the added set and of the filter's key, and the first error of any read.
func (r *Reader) send(ctx context.Context, assumed Layout, keys []string, reads map[int]*partRead) (set *redis.BoolSliceCmd, root *redis.IntSliceCmd, err error) {
	members := append(make([]any, 0, 2+len(keys)), Seal, Unsure)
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
