package members

import (
	"hash/maphash"
	"iter"
	"sync"

	"github.com/cache-stoker/stoker/internal/keyspace"
)

const (
	// buckets is how many sets a keyspace's names are filed in, by the hash of their ids. A set for each id would take
	// three times the memory where families are small.
	buckets = 1 << 14
	// What a name costs besides its bytes: once it is filed, and while it waits to be verified.
	filedOverhead      = 8
	unverifiedOverhead = 56
)

// index holds the names of some keyspaces' keys, and finds them by id. It does no I/O, and is safe for concurrent use.
//
// It may have names that no key has, but must lack none. Redis names a key in the same way whether it was written or
// deleted, so every name that is heard is added, and later verified. One is dropped only if it was not heard again
// meanwhile. Otherwise:
//  1. we ask for a key, and it is absent;
//  2. the app writes it, and we hear of that;
//  3. we drop its name.
type index struct {
	maxBytes int

	mu         sync.Mutex
	filed      map[bucket]*set // without their keyspace's prefix
	unverified map[name]struct{}
	counts     map[*keyspace.Keyspace]int
	bytes      int
	full       bool // it has refused a name
}

type name struct {
	ks  *keyspace.Keyspace
	key string
}

type bucket struct {
	ks   *keyspace.Keyspace
	hash uint64
}

var seed = maphash.MakeSeed()

func bucketOf(ks *keyspace.Keyspace, stem string) bucket {
	return bucket{ks, maphash.String(seed, stem) % buckets}
}

func (n name) tail() string { return n.key[len(n.ks.Keys.Prefix()):] }

func newIndex(maxBytes int) *index {
	x := &index{maxBytes: maxBytes}
	x.clear()
	return x
}

func (x *index) clear() {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.filed, x.unverified, x.counts = map[bucket]*set{}, map[name]struct{}{}, map[*keyspace.Keyspace]int{}
	x.bytes, x.full = 0, false
}

// add files the name of a key that a scan has found.
func (x *index) add(n name) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.file(n)
}

// heard files the name of a key that may have been written, or may have gone.
func (x *index) heard(n name) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.file(n)
	if _, known := x.unverified[n]; !known && x.spend(len(n.key)+unverifiedOverhead) {
		x.unverified[n] = struct{}{}
	}
}

func (x *index) file(n name) {
	for i, stem := range n.ks.Keys.Stems(n.key) {
		b, tail := bucketOf(n.ks, stem), n.tail()
		if x.filed[b] == nil {
			x.filed[b] = &set{}
		}
		if x.filed[b].has(tail) || !x.spend(len(tail)+filedOverhead) {
			continue
		}
		x.filed[b].add(tail)
		if i == 0 {
			x.counts[n.ks]++
		}
	}
}

// spend reports whether there is room for some more bytes, and takes it.
func (x *index) spend(bytes int) bool {
	x.full = x.full || x.bytes+bytes > x.maxBytes
	if !x.full {
		x.bytes += bytes
	}
	return !x.full
}

// toVerify returns some of the names that have been heard since it last returned them. The caller is to drop those that are absent.
func (x *index) toVerify(most int) (names []name) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for n := range x.unverified {
		if len(names) == most {
			return names
		}
		names = append(names, n)
		delete(x.unverified, n)
		x.bytes -= len(n.key) + unverifiedOverhead
	}
	if len(names) > 0 { // a map keeps the memory that it once needed
		x.unverified = map[name]struct{}{}
	}
	return names
}

// drop removes a name from toVerify whose key was absent, unless it has been heard since.
func (x *index) drop(n name) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if _, heard := x.unverified[n]; heard {
		return
	}
	for i, stem := range n.ks.Keys.Stems(n.key) {
		b, tail := bucketOf(n.ks, stem), n.tail()
		if x.filed[b] == nil || !x.filed[b].remove(tail) {
			continue
		}
		if x.filed[b].size == 0 {
			delete(x.filed, b)
		}
		x.bytes -= len(tail) + filedOverhead
		if i == 0 {
			x.counts[n.ks]--
		}
	}
}

// members returns the keys of an id. It reports false, and returns none, if it would have to go through more than most.
func (x *index) members(ks *keyspace.Keyspace, id string, most int) (keys []string, ok bool) {
	tails, ok := x.tails(bucketOf(ks, ks.Keys.Stem(id)), most)
	isMember := ks.Keys.Members(id)
	for tail := range tails { // with no lock held, since the feed must not wait
		if key := ks.Keys.Prefix() + tail; isMember(key) {
			keys = append(keys, key)
		}
	}
	return keys, ok
}

func (x *index) tails(b bucket, most int) (iter.Seq[string], bool) {
	x.mu.Lock()
	defer x.mu.Unlock()
	names := x.filed[b]
	if names == nil || names.size > most {
		return new(set).all(), names == nil
	}
	return names.all(), true
}

// count returns how many of a keyspace's names are filed.
func (x *index) count(ks *keyspace.Keyspace) int {
	x.mu.Lock()
	defer x.mu.Unlock()
	return x.counts[ks]
}

func (x *index) isFull() bool {
	x.mu.Lock()
	defer x.mu.Unlock()
	return x.full
}
