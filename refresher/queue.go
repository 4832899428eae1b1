package refresher

import (
	"math"
	"slices"
	"sync"
	"time"

	"github.com/cache-stoker/stoker/internal/entries/intent"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/source"
)

// laneLimit bounds the keys that wait in one lane.
const laneLimit = 50_000

// class is one kind of queued work.
type class struct {
	why intent.Reason
	hot bool
	// delay is how long a key waits for others to share its query.
	delay time.Duration
	// exact says that no key may go before its time, not even to fill a batch.
	exact bool
}

var (
	hotMissing = class{why: intent.Deleted, hot: true}
	hotDue     = class{why: intent.Due, hot: true}
	missing    = class{why: intent.Deleted}
	due        = class{why: intent.Due, delay: 100 * time.Millisecond}
	rechecks   = class{why: intent.Changed, exact: true}

	// The keys that an app fills: after the follower has deleted them, and after anyone else has. An app may
	// delete a key before it commits, and what it caches if asked in between cannot be rechecked.
	requests     = class{why: intent.Prewarm}
	lateRequests = class{why: intent.Prewarm, delay: 4 * time.Second, exact: true}
)

// item is a key that waits.
type item struct {
	key   string
	ready time.Time
	recheck
}

func keysOf(items []item) []string {
	keys := make([]string, len(items))
	for i := range items {
		keys[i] = items[i].key
	}
	return keys
}

// lane holds one keyspace's keys of one class, in the order in which they are ready.
type lane struct {
	ks    *keyspace.Keyspace
	class class
	items []item
	has   map[string]struct{} // not of rechecks: a key that is deleted twice needs them after each
}

func (l *lane) readyAt() time.Time {
	if len(l.items) >= source.MaxBatch && !l.class.exact {
		return time.Time{}
	}
	return l.items[0].ready
}

// queue serves hot lanes first and the others in turn, so that one keyspace's backlog delays no other.
type queue struct {
	perKeyspace int // how many batches of one keyspace may run at once

	mu      sync.Mutex
	lanes   []*lane
	running map[*keyspace.Keyspace]int
	closed  bool
	changed chan struct{} // closed and replaced whenever keys come or go
	moved   time.Time     // when a batch was last taken, or a lane opened
}

func newQueue() *queue {
	return &queue{perKeyspace: math.MaxInt, running: map[*keyspace.Keyspace]int{}, changed: make(chan struct{})}
}

func (q *queue) signal() {
	close(q.changed)
	q.changed = make(chan struct{})
}

// lane returns a lane, which the caller must not leave empty.
func (q *queue) lane(ks *keyspace.Keyspace, c class) *lane {
	i := slices.IndexFunc(q.lanes, func(l *lane) bool { return l.ks == ks && l.class == c })
	if i < 0 {
		i, q.lanes = len(q.lanes), append(q.lanes, &lane{ks: ks, class: c, has: map[string]struct{}{}})
		q.moved = time.Now() // a queue that was idle is not stuck
	}
	return q.lanes[i]
}

// offer queues keys while there is room, and returns the rest.
func (q *queue) offer(ks *keyspace.Keyspace, c class, keys []string) []string {
	if len(keys) == 0 {
		return nil
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	l, ready := q.lane(ks, c), time.Now().Add(c.delay)
	before := len(l.items)
	for ; len(keys) > 0; keys = keys[1:] {
		if _, queued := l.has[keys[0]]; queued {
			continue
		}
		if len(l.items) == laneLimit {
			break
		}
		l.has[keys[0]] = struct{}{}
		l.items = append(l.items, item{key: keys[0], ready: ready})
	}
	if len(l.items) > before {
		q.signal()
	}
	return keys
}

// offerRechecks queues items for the times that they give, and returns how many found no room.
func (q *queue) offerRechecks(ks *keyspace.Keyspace, items []item) (dropped int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(items) == 0 || q.closed {
		return 0
	}
	l := q.lane(ks, rechecks)
	room := min(len(items), laneLimit-len(l.items))
	dropped, items = len(items)-room, items[:room]
	byTime := func(a, b item) int { return a.ready.Compare(b.ready) }
	slices.SortFunc(items, byTime)
	for len(items) > 0 {
		same := 1
		for same < len(items) && items[same].ready.Equal(items[0].ready) {
			same++
		}
		at, _ := slices.BinarySearchFunc(l.items, items[0], byTime)
		l.items, items = slices.Insert(l.items, at, items[:same]...), items[same:]
	}
	q.signal()
	return dropped
}

// peek returns the class to serve if a lane is ready, else how long until one is; and what signals a change.
func (q *queue) peek() (c class, wait time.Duration, changed <-chan struct{}) {
	q.mu.Lock()
	defer q.mu.Unlock()
	i, wait := q.next(time.Now())
	if i >= 0 {
		c = q.lanes[i].class
	}
	return c, wait, q.changed
}

func (q *queue) next(now time.Time) (index int, wait time.Duration) {
	index, wait = -1, time.Hour
	for i, l := range q.lanes {
		switch at := l.readyAt(); {
		case q.running[l.ks] >= q.perKeyspace && !q.closed:
		case at.After(now):
			wait = min(wait, at.Sub(now))
		case index < 0 || l.class.hot && !q.lanes[index].class.hot:
			index, wait = i, 0
		}
	}
	return index, wait
}

// take removes the next batch that is ready by the given time, of no more keys than size gives for its
// keyspace. Its keys are distinct. The caller says when it is done.
func (q *queue) take(by time.Time, size func(*keyspace.Keyspace) int) (ks *keyspace.Keyspace, c class, items []item) {
	q.mu.Lock()
	defer q.mu.Unlock()
	i, _ := q.next(by)
	if i < 0 {
		return nil, class{}, nil
	}
	l, taken := q.lanes[i], map[string]bool{}
	first := l.items[:min(len(l.items), size(l.ks))]
	items = make([]item, 0, len(first))
	for _, it := range first {
		if l.class.exact {
			if it.ready.After(by) || taken[it.key] {
				break
			}
			taken[it.key] = true
		}
		items = append(items, it)
		delete(l.has, it.key)
	}
	q.lanes = slices.Delete(q.lanes, i, i+1)
	l.items = l.items[len(items):]
	if len(l.items) > 0 {
		q.lanes = append(q.lanes, l)
	}
	q.running[l.ks]++
	q.moved = time.Now()
	q.signal()
	return l.ks, l.class, items
}

// done ends a batch that take began.
func (q *queue) done(ks *keyspace.Keyspace) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.running[ks]--
	q.signal()
}

// state returns how many keys wait, when the queue last moved, and what signals a change.
func (q *queue) state() (length int, moved time.Time, changed <-chan struct{}) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, l := range q.lanes {
		length += len(l.items)
	}
	return length, q.moved, q.changed
}

// close drops the keys that the next sweep would find again anyway, and takes no further rechecks.
func (q *queue) close() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.closed = true
	q.lanes = slices.DeleteFunc(q.lanes, func(l *lane) bool { return l.class != rechecks })
}
