package members

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/loop"
	"github.com/cache-stoker/stoker/internal/redisconn"
)

// Emptying a large family at once would send all its readers to the database together. So one of over atOnce members is
// handed over in parts: perSecond members a second, or faster if that would take more than longestSpread.
const (
	atOnce        = 1000
	perSecond     = 5000
	longestSpread = 3 * time.Second // which leaves the follower short of being behind
)

// ErrScanning says that there may be more members than were found, since the index is still being filled.
var ErrScanning = errors.New("the keys of families are still being scanned")

// Known returns the members of some ids that are known now, without asking Redis. It leaves out large families, and
// reports whether there can be no others than those whose writes are still on their way.
func (f *Finder) Known(ks *keyspace.Keyspace, ids []string) (keys []string, all bool) {
	if !f.mayDelete(ks) {
		return nil, false
	}
	all = f.complete(f.opts.Store.Shards()) == nil
	for _, id := range ids {
		members, small := f.index.members(ks, id, 4*atOnce) // other families share its bucket
		if small = small && len(members) <= atOnce; small {
			keys = append(keys, members...)
		}
		all = all && small
	}
	return distinct(keys), all
}

// Each passes visit every member that some ids had when it was called, a part at a time. If it fails, it has still
// passed on those that it could find.
func (f *Finder) Each(ctx context.Context, ks *keyspace.Keyspace, ids []string, visit func(keys []string) error) error {
	var scans bool
	f.locked(func() { scans = f.fallback != nil })
	if scans {
		return f.eachByScan(ctx, ks, ids, visit)
	}
	if !f.mayDelete(ks) {
		return ErrScanning
	}
	shards := f.opts.Store.Shards()
	failure := f.complete(shards)
	if failure == nil {
		failure = f.catchUp(ctx, shards)
	}
	var small, large []string
	for _, id := range ids {
		if members, _ := f.index.members(ks, id, math.MaxInt); len(members) <= atOnce {
			small = append(small, members...)
		} else {
			large = append(large, members...)
		}
	}
	failure = cmp.Or(f.complete(shards), failure) // again, since the index may have been emptied meanwhile
	for part := range slices.Chunk(distinct(small), atOnce) {
		failure = cmp.Or(visit(part), failure)
	}
	return cmp.Or(spread(ctx, distinct(large), visit), failure)
}

func distinct(keys []string) []string {
	slices.Sort(keys)
	return slices.Compact(keys)
}

// spread hands over the members of large families.
func spread(ctx context.Context, keys []string, visit func([]string) error) (failure error) {
	began, done := time.Now(), 0
	whole := min(time.Duration(len(keys))*time.Second/perSecond, longestSpread)
	for part := range slices.Chunk(keys, pageSize) {
		due := began.Add(whole * time.Duration(done) / time.Duration(len(keys)))
		if err := loop.Sleep(ctx, time.Until(due)); err != nil {
			return err
		}
		failure, done = cmp.Or(failure, visit(part)), done+len(part)
	}
	return failure
}

// mayDelete reports whether the gate can tell a keyspace's copies from its other keys yet.
func (f *Finder) mayDelete(ks *keyspace.Keyspace) (surveyed bool) {
	f.locked(func() { surveyed = f.surveyed })
	return surveyed || f.opts.SomeExpire(ks)
}

// complete returns why the index may lack some keys, or nil.
func (f *Finder) complete(shards []redisconn.Shard) (failure error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, sh := range shards {
		err, watched := f.watched[sh]
		if !watched || f.index.isFull() {
			return ErrScanning
		}
		failure = cmp.Or(failure, err)
	}
	return failure
}

// catchUp waits until every write so far has been heard. Otherwise a feed that has stalled would look like a quiet one:
//  1. the app caches a member, and the message is held up;
//  2. the row changes, and all its checks find no member;
//  3. the feed breaks, and the next scan finds the member too late.
func (f *Finder) catchUp(ctx context.Context, shards []redisconn.Shard) (failure error) {
	for _, sh := range shards {
		failure = cmp.Or(failure, f.opts.Store.AwaitHeard(ctx, sh))
	}
	return failure
}

// sharedScan has one scan serve all who ask while the one before it runs.
type sharedScan struct {
	running sync.Mutex

	mu      sync.Mutex
	waiting []*request
}

// request is some families whose members a scan is to find.
type request struct {
	ks     *keyspace.Keyspace
	byStem map[string][]func(key string) bool
	visit  func([]string) error

	served  bool
	failure error
}

func (r *request) wants(key string) bool {
	return r.ks.Covers(key) && slices.ContainsFunc(r.ks.Keys.Stems(key), func(stem string) bool {
		return slices.ContainsFunc(r.byStem[stem], func(isMember func(string) bool) bool { return isMember(key) })
	})
}

// eachByScan is Each with no index. The scan's own pace spreads the members of a large family.
func (f *Finder) eachByScan(ctx context.Context, ks *keyspace.Keyspace, ids []string, visit func([]string) error) error {
	own, s := &request{ks: ks, byStem: map[string][]func(string) bool{}, visit: visit}, &f.scans
	for _, id := range ids {
		stem := ks.Keys.Stem(id)
		own.byStem[stem] = append(own.byStem[stem], ks.Keys.Members(id))
	}
	s.mu.Lock()
	s.waiting = append(s.waiting, own)
	s.mu.Unlock()

	s.running.Lock()
	defer s.running.Unlock()
	if !own.served {
		s.mu.Lock()
		all := s.waiting
		s.waiting = nil
		s.mu.Unlock()
		f.serve(ctx, all)
	}
	return own.failure
}

func (f *Finder) serve(ctx context.Context, all []*request) {
	var failure error
	if slices.ContainsFunc(all, func(r *request) bool { return !f.mayDelete(r.ks) }) {
		failure = f.opts.Scan(ctx, f.match, func(keys []string) error { return f.survey(ctx, keys) })
		f.locked(func() { f.surveyed = f.surveyed || failure == nil })
	}
	if failure == nil {
		failure = f.opts.Scan(ctx, f.match, func(keys []string) error {
			err := f.survey(ctx, keys)
			for _, r := range all {
				members := slices.DeleteFunc(slices.Clone(keys), func(key string) bool { return !r.wants(key) })
				if len(members) > 0 && err == nil {
					r.failure = cmp.Or(r.failure, r.visit(distinct(members)))
				}
			}
			return err
		})
	}
	for _, r := range all {
		r.served, r.failure = true, cmp.Or(r.failure, failure)
	}
}

// State is how the members of a keyspace's families are found. It is stored in Redis, and appears in --json.
type State struct {
	// By is "index", "scan", or "starting" while the index is being filled.
	By      string `json:"by"`
	Indexed int    `json:"indexed"` // how many names the index has
}

// State returns that of one keyspace.
func (f *Finder) State(ks *keyspace.Keyspace) State {
	s := State{By: "index", Indexed: f.index.count(ks)}
	if errors.Is(f.complete(f.opts.Store.Shards()), ErrScanning) {
		s.By = "starting"
	}
	f.locked(func() {
		if f.fallback != nil {
			s = State{By: "scan"}
		}
	})
	return s
}
