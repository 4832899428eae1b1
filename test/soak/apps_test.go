//go:build soak

package soak

import (
	"database/sql"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/redis/go-redis/v9"
)

// app is one way to use a cache. Its name is also that of its table and its keyspace.
type app struct {
	name     string
	settings string // of its keyspace
	workers  int
	step     func(*world, *app, *rand.Rand) error
	// encode returns what it caches for a row; for a hash, the field "name".
	encode func(id int, name string) string

	marker    string // what it caches for a missing row, if anything
	permanent bool   // its entries have no TTL, and its rows are never deleted
	counts    bool   // its entries are hashes, whose views are ahead of the rows'
	opaque    bool   // Stoker cannot make its values, so only the log can show that one is old
}

var apps = []*app{
	{
		name: "aside", workers: 2, step: cacheAside, encode: asJSON,
		settings: `query = "SELECT id, name FROM aside"
			restore = true`,
	},
	{
		name: "slow", workers: 4, step: readSlowly, encode: asJSON, marker: "NULL_OBJECT",
		settings: `query = "SELECT id, name FROM slow"
			format { preset = "stoker" }`,
	},
	{
		name: "through", workers: 1, step: writeThrough, encode: asJSON, permanent: true,
		settings: `query = "SELECT id, name FROM through"
			format { preset = "plain" }`,
	},
	{
		name: "counter", workers: 2, step: count, encode: asText, permanent: true, counts: true,
		settings: `query = "SELECT id, name, views FROM counter"
			shape = "hash"
			counters = ["views"]`,
	},
	{
		name: "java", workers: 1, step: cacheAside, encode: asJava, opaque: true,
		settings: `query = "SELECT id, name FROM java"
			restore = true`,
	},
}

const javaMagic = "\xac\xed\x00\x05"

func asJSON(id int, name string) string { return fmt.Sprintf(`{"id":%d,"name":%q}`, id, name) }
func asJava(id int, name string) string { return fmt.Sprint(javaMagic, id, name) }
func asText(_ int, name string) string  { return name }

func anyID(r *rand.Rand) int { return 1 + r.IntN(rows) }

// newName never repeats, so an entry that has become old cannot be right again by chance.
func newName(r *rand.Rand) string { return fmt.Sprintf("n%x", r.Uint64()) }

func (a *app) key(id int) string { return fmt.Sprint(a.name, ":", id) }

func (a *app) write(db writer, id int, name string) error { return db.upsert(a.name, id, name) }

// load returns no name if there is no row.
func (a *app) load(w *world, id int) (name string, err error) {
	err = w.DB.Get(&name, w.DB.Rebind("SELECT name FROM "+a.name+" WHERE id = ?"), id)
	if errors.Is(err, sql.ErrNoRows) {
		return "", nil
	}
	return name, err
}

// cache writes an entry with no guard. Its TTL is too long to put anything right.
func (a *app) cache(w *world, id int, name string) error {
	const ttl = 24 * time.Hour
	switch {
	case a.counts:
		return w.App.HSet(w.ctx, a.key(id), "id", id, "name", name, "views", 0).Err()
	case a.permanent:
		return w.App.Set(w.ctx, a.key(id), a.encode(id, name), 0).Err()
	case name != "":
		return w.App.Set(w.ctx, a.key(id), a.encode(id, name), ttl).Err()
	case a.marker != "":
		return w.App.Set(w.ctx, a.key(id), a.marker, ttl).Err()
	}
	return nil
}

// cacheAside fills a key that it misses, and now and then commits and deletes one.
func cacheAside(w *world, a *app, r *rand.Rand) error {
	id, name := anyID(r), newName(r)
	if r.IntN(10) == 0 {
		return errors.Join(a.write(w.logged, id, name), w.App.Del(w.ctx, a.key(id)).Err())
	}
	if err := w.App.Get(w.ctx, a.key(id)).Err(); !errors.Is(err, redis.Nil) {
		return err
	}
	name, err := a.load(w, id)
	if err != nil {
		return err
	}
	return a.cache(w, id, name)
}

// readSlowly misses a key, and sets it so late that its row has often changed, and the follower may be done with it.
func readSlowly(w *world, a *app, r *rand.Rand) error {
	id, next, overtaken, delay := anyID(r), newName(r), r.IntN(2) == 0, upTo(r, 7*time.Second)
	name, err := a.load(w, id)
	if err = errors.Join(err, w.App.Del(w.ctx, a.key(id)).Err()); err != nil {
		return err
	}
	if overtaken {
		err = a.write(w.logged, id, next)
	}
	time.Sleep(delay)
	return errors.Join(err, a.cache(w, id, name))
}

// writeThrough commits and then sets. It never fills a key, so one that goes is gone for good.
func writeThrough(w *world, a *app, r *rand.Rand) error {
	id, name := anyID(r), newName(r)
	if r.IntN(5) > 0 {
		return w.App.Get(w.ctx, a.key(id)).Err()
	}
	if err := a.write(w.logged, id, name); err != nil {
		return err
	}
	return a.cache(w, id, name)
}

// count counts a view in Redis, and now and then saves a count to its row.
func count(w *world, a *app, r *rand.Rand) error {
	id, saves := anyID(r), r.IntN(10) == 0
	views, err := w.App.HIncrBy(w.ctx, a.key(id), "views", 1).Result()
	if err != nil {
		return err
	}
	w.mu.Lock()
	w.counted[id]++
	w.mu.Unlock()
	if saves {
		err = w.logged.exec(w.logged.update(a.name, "views = ?", "id = ?"), views, id)
	}
	return err
}
