package refresher

import (
	"math"
	"slices"
	"sync"
	"time"

	"github.com/cache-stoker/stoker/internal/delay"
	"github.com/cache-stoker/stoker/internal/entries/intent"
	"github.com/cache-stoker/stoker/internal/entries/outcome"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/source"
)

// laneLimit bounds the keys that wait in one lane.
const laneLimit = 50_000

// class is one kind of queued work.
type class struct {
	why intent.Reason
	hot bool
	// wait is how long a key waits for others to share its query.
	wait time.Duration
	// exact says that no key may go before its time, not even to fill a batch.
	exact bool
}

var (
	hotMissing = class{why: intent.Deleted, hot: true}
	hotDue     = class{why: intent.Due, hot: true}
	missing    = class{why: intent.Deleted}
	due        = class{why: intent.Due, wait: 100 * time.Millisecond}
	rechecks   = class{why: intent.Restored, exact: true}
	// The keys that an app fills: after the follower has deleted them, and after anyone else has. An app may
	// delete a key before it commits, and what it caches if asked in between cannot be rechecked.
	requests     = class{why: intent.Prewarm}
	lateRequests = class{why: intent.Prewarm, wait: 4 * time.Second, exact: true}
)

// item is a key that waits.
type item struct {
	outcome.Check
	stage int // of a recheck: which of recheckWaits it is at
}

func keysOf(items []item) []string {
	keys := make([]string, len(items))
	for i := range items {
		keys[i] = items[i].Key
	}
	return keys
}

// lane holds one keyspace's keys of one class.
type lane struct {
	ks    *keyspace.Keyspace
	class class
	items delay.Queue[item]
	has   map[string]struct{} // not of rechecks: a key that is deleted twice needs them after each
}

func (l *lane) readyAt() time.Time {
	if l.items.Len() >= source.MaxBatch && !l.class.exact {
		return time.Time{}
	}
	return l.items.Next()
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
	l := q.lane(ks, c)
	var added []item
	for ; len(keys) > 0; keys = keys[1:] {
		if _, queued := l.has[keys[0]]; queued {
			continue
		}
		if len(l.has) == laneLimit {
			break
		}
		l.has[keys[0]] = struct{}{}
		added = append(added, item{Check: outcome.Check{Key: keys[0]}})
	}
	if added != nil {
		l.items.Put(delay.Wait{Least: c.wait}, added...)
		q.signal()
	}
	return keys
}

// offerRechecks queues items for the waits of their stages, and returns how many found no room.
func (q *queue) offerRechecks(ks *keyspace.Keyspace, items []item) (dropped int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(items) == 0 || q.closed {
		return 0
	}
	l := q.lane(ks, rechecks)
	room := min(len(items), laneLimit-l.items.Len())
	for _, it := range items[:room] {
		l.items.Put(delay.Wait{Least: recheckWaits[it.stage], Grid: recheckGrid}, it)
	}
	q.signal()
	return len(items) - room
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
	most := size(l.ks)
	if !l.class.exact {
		by = time.Now().Add(l.class.wait)
	}
	items = make([]item, 0, min(most, l.items.Len()))
	l.items.Take(by, func(it item) bool {
		if len(items) == most || taken[it.Key] {
			return false
		}
		if l.class == rechecks {
			taken[it.Key] = true
		}
		items = append(items, it)
		delete(l.has, it.Key)
		return true
	})
	q.lanes = slices.Delete(q.lanes, i, i+1)
	if l.items.Len() > 0 {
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
		length += l.items.Len()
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
