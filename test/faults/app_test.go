//go:build faults

package faults

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/cache-stoker/stoker/internal/bloom/filter"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/loop"
)

// reservedIDs are the products that the app leaves to the tests.
const reservedIDs = 100

// app reads and writes as a user's would: it commits, then deletes or sets the key, and tells nobody.
// It never races with itself, and never repairs an entry, so a wrong one is the daemon's and stays.
// Where products are followed, it only commits.
type app struct {
	w      *world
	rdb    redis.UniversalClient
	filter *filter.Reader

	running atomic.Bool
	quiet   sync.RWMutex // write-locked to hold the app still
	busy    sync.Map     // the keys in use
	lastID  atomic.Int64
	races   atomic.Int64

	mu        sync.Mutex
	announced []string             // the keys of rows that it inserted
	written   map[string]time.Time // when it last began to change a key's row
	refused   map[string]bool      // real keys that the filter called absent
	excused   map[string]bool      // keys that a stated limit applies to
	losing    bool
}

func newApp(w *world) *app {
	a := &app{w: w, rdb: w.patientClient(), written: map[string]time.Time{}, refused: map[string]bool{}, excused: map[string]bool{}}
	a.filter = filter.NewReader(a.rdb, w.product.Label)
	a.lastID.Store(int64(w.rows))
	return a
}

func (a *app) start() {
	w := a.w
	await(w.t, func() error { return w.pin(w.stock, "stock:1") })
	a.running.Store(true)
	repeat := func(gap time.Duration, work func()) {
		go func() {
			for loop.Sleep(w.ctx, gap) == nil {
				a.quiet.RLock()
				work()
				a.quiet.RUnlock()
			}
		}()
	}
	repeat(25*time.Millisecond, func() { a.read(a.anyID()) })
	repeat(100*time.Millisecond, func() { a.write(w.product, a.anyID()) })
	repeat(700*time.Millisecond, func() { a.write(w.stock, 1) })
	repeat(200*time.Millisecond, a.insert)
}

func (a *app) anyID() int { return reservedIDs + 1 + rand.N(a.w.rows-reservedIDs) }

// raceLoads changes a row at the worst moment: after the daemon has read it and before it gets it.
func (a *app) raceLoads(sql *proxy) {
	const load = `SELECT \* FROM \(SELECT id, version FROM product\s*\).* (?:IN \(([\d,]+)\)|> (\d+)|IS NOT NULL)`
	sql.on(load, func(l *link, match []string) {
		id, _ := strconv.Atoi(match[2]) // the start of a page
		id += reservedIDs + 1 + rand.N(800)
		if ids := strings.Split(match[1], ","); match[1] != "" {
			id, _ = strconv.Atoi(ids[rand.N(len(ids))])
		}
		if !a.running.Load() || id <= reservedIDs || id > a.w.rows || rand.N(3) == 0 {
			return
		}
		l.onReply(func(reply []byte) []byte {
			done := make(chan struct{})
			go func() {
				defer close(done)
				if a.quiet.TryRLock() {
					defer a.quiet.RUnlock()
					a.write(a.w.product, id)
					a.races.Add(1)
				}
			}()
			select {
			case <-done:
			case <-time.After(200 * time.Millisecond): // the fault holds the app up, which must not hold up the daemon
			}
			return reply
		})
	})
}

// awaitRaces returns once a few more writes have raced the daemon's loads.
func (a *app) awaitRaces() {
	enough := a.races.Load() + 2
	await(a.w.t, func() error { return expect(a.races.Load() >= enough, "too few writes have raced a load") })
}

// alone runs work unless the app is at that key already.
func (a *app) alone(key string, work func()) {
	if _, taken := a.busy.LoadOrStore(key, true); !taken {
		defer a.busy.Delete(key)
		work()
	}
}

// read asks the filter, reads the entry, and fills it on a miss.
func (a *app) read(id int) {
	w, key := a.w, productKey(id)
	a.mu.Lock()
	keys := append([]string{key}, a.announced[max(0, len(a.announced)-5):]...)
	a.mu.Unlock()
	answers, _ := a.filter.Test(w.ctx, keys...)
	for i, answer := range answers {
		if answer.Lacks() {
			a.mu.Lock()
			a.refused[keys[i]] = true
			a.mu.Unlock()
		}
	}
	a.alone(key, func() {
		if errors.Is(a.rdb.Get(w.ctx, key).Err(), redis.Nil) {
			if version, err := a.version(w.product, id); err == nil {
				a.set(w.product, id, version)
			}
		}
		if w.follow {
			a.readPage(id)
		}
	})
}

func (a *app) write(ks *keyspace.Keyspace, id int) {
	w, key := a.w, ks.Key(strconv.Itoa(id))
	a.alone(key, func() {
		version, err := a.version(ks, id)
		raw, readErr := a.rdb.Get(w.ctx, key).Result()
		if err != nil || !errors.Is(readErr, redis.Nil) && ks.Format.Parse(raw).Value != row(id, version) {
			return
		}
		if ks.Follow == nil {
			a.note(key)
		}
		_, err = w.db.Exec(fmt.Sprintf("UPDATE %s SET version = %d WHERE id = %d", ks.Label, version+1, id))
		if ks.Follow != nil {
			return
		}
		if err == nil && (ks == w.stock || rand.N(2) == 0) {
			a.set(ks, id, version+1)
		} else {
			a.insist(func() error { return a.rdb.Del(w.ctx, key).Err() })
		}
	})
}

// set caches a row. A product expires at once, which keeps the daemon refreshing.
func (a *app) set(ks *keyspace.Keyspace, id, version int) {
	w, key := a.w, ks.Key(strconv.Itoa(id))
	value, ttl := row(id, version), time.Hour
	if ks.Logical {
		value, ttl = ks.Format.Wrap(value, w.now()), 0
	}
	if a.rdb.Set(w.ctx, key, value, ttl).Err() != nil {
		a.insist(func() error { return a.rdb.Del(w.ctx, key).Err() })
	}
}

func (a *app) insert() {
	key, err := a.insertUnannounced()
	if err != nil || a.w.follow {
		return
	}
	a.note(key)
	a.insist(func() error { return filter.Add(a.w.ctx, a.rdb, a.w.product.Label, key) })
	a.mu.Lock()
	defer a.mu.Unlock()
	a.announced = append(a.announced, key)
}

func (a *app) insertUnannounced() (key string, err error) {
	id := int(a.lastID.Add(1))
	_, err = a.w.db.Exec(fmt.Sprintf("INSERT INTO product VALUES (%d, 1)", id))
	return productKey(id), err
}

func (a *app) insist(work func() error) {
	for work() != nil && loop.Sleep(a.w.ctx, 50*time.Millisecond) == nil {
	}
}

func (a *app) version(ks *keyspace.Keyspace, id int) (version int, err error) {
	err = a.w.db.Get(&version, fmt.Sprintf("SELECT version FROM %s WHERE id = %d", ks.Label, id))
	return version, err
}

func (a *app) note(key string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.written[key] = time.Now()
	a.excused[key] = a.excused[key] || a.losing
}

// excuse allows a key to hold an old row until it next comes due.
func (a *app) excuse(key string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.excused[key] = true
}

// excuseWrites excuses the keys that are written from a few seconds ago until end is called.
func (a *app) excuseWrites() (end func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for key, at := range a.written {
		a.excused[key] = a.excused[key] || time.Since(at) < 5*time.Second
	}
	a.losing = true
	return func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.losing = false
	}
}

func productKey(id int) string   { return "product:" + strconv.Itoa(id) }
func row(id, version int) string { return fmt.Sprintf(`{"id":%d,"version":%d}`, id, version) }
