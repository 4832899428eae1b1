//go:build soak

package soak

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

// entry is what a key holds, beside its row.
type entry struct {
	app   *app
	id    int
	value string
	ttl   time.Duration // negative if it has none
	views int
	row   string // the row's name; empty if there is no row
}

func (e entry) String() string {
	return fmt.Sprintf("%s holds %q (TTL %s), and its row's name is %q", e.app.key(e.id), e.value, max(e.ttl, 0), e.row)
}

func (e entry) isWrong() bool {
	if e.row == "" {
		return e.value != e.app.marker
	}
	return e.value != e.app.encode(e.id, e.row)
}

// isOnItsWayOut reports whether a resync has cut the TTL, which is all that it can do for a value that it cannot compare.
func (e entry) isOnItsWayOut() bool { return e.app.opaque && e.ttl > 0 && e.ttl <= 5*time.Minute }

// compare reads the database and all of Redis, and returns the entries that are wrong. It fails the test if anything
// of the apps' is lost, which may not happen even for a moment.
func (w *world) compare() (wrong []entry, err error) {
	w.mu.Lock()
	counted := w.counted // before Redis is read, which so has to have them all
	w.mu.Unlock()
	names, err := w.readRows()
	if err != nil {
		return nil, err
	}
	cached, err := w.readEntries()
	if err != nil {
		return nil, err
	}
	var lost []error
	for _, a := range apps {
		for id := 1; id <= rows; id++ {
			e, exists := cached[a.key(id)]
			e.row = names[a.key(id)]
			switch {
			case !exists && a.permanent:
				lost = append(lost, fmt.Errorf("%s had no TTL, and is gone", a.key(id)))
			case !exists:
			case a.permanent && e.ttl >= 0:
				lost = append(lost, fmt.Errorf("an entry was given a TTL: %s", e))
			case a.counts && e.views < counted[id]:
				lost = append(lost, fmt.Errorf("%s was counted up to %d, and is back at %d", a.key(id), counted[id], e.views))
			case a.opaque && !strings.HasPrefix(e.value, javaMagic):
				lost = append(lost, fmt.Errorf("the app cannot read an entry: %s", e))
			case e.isWrong():
				wrong = append(wrong, e)
			}
		}
	}
	if len(lost) > 0 && !w.t.Failed() {
		w.t.Error(firstFew(lost))
	}
	return wrong, nil
}

// readRows returns the name in each row, by its key.
func (w *world) readRows() (map[string]string, error) {
	names := map[string]string{}
	for _, a := range apps {
		var found []struct {
			ID   int
			Name string
		}
		if err := w.DB.Select(&found, "SELECT id, name FROM "+a.name); err != nil {
			return nil, err
		}
		for _, row := range found {
			names[a.key(row.ID)] = row.Name
		}
	}
	return names, nil
}

// dump returns the key, the TTL in milliseconds, the value and the views of everything but Stoker's records and locks.
var dump = redis.NewScript(`
	local all = {}
	for _, key in ipairs(redis.call('KEYS', '*')) do
		if not key:find('^stoker:') and not key:find(':updating$') then
			local isHash = redis.call('TYPE', key).ok == 'hash'
			local held = isHash and redis.call('HMGET', key, 'name', 'views') or {redis.call('GET', key)}
			for _, text in ipairs({key, tostring(redis.call('PTTL', key)), held[1] or '', held[2] or '0'}) do
				table.insert(all, text)
			end
		end
	end
	return all`)

// readEntries returns all entries as they are at one moment, by their keys.
func (w *world) readEntries() (map[string]entry, error) {
	texts, err := dump.Run(w.ctx, w.App, nil).StringSlice()
	cached := map[string]entry{}
	for fields := range slices.Chunk(texts, 4) {
		name, idText, _ := strings.Cut(fields[0], ":")
		owner := slices.IndexFunc(apps, func(a *app) bool { return a.name == name })
		id, idErr := strconv.Atoi(idText)
		ttl, ttlErr := time.ParseDuration(fields[1] + "ms")
		views, viewsErr := strconv.Atoi(fields[3])
		if owner < 0 || id < 1 || id > rows || errors.Join(idErr, ttlErr, viewsErr) != nil {
			w.t.Errorf("no app has written %q", fields)
			continue
		}
		cached[fields[0]] = entry{app: apps[owner], id: id, value: fields[2], ttl: ttl, views: views}
	}
	return cached, err
}

// isRight is for when the apps are still.
func (w *world) isRight() error {
	wrong, err := w.compare()
	var errs []error
	for _, e := range slices.DeleteFunc(wrong, entry.isOnItsWayOut) {
		errs = append(errs, errors.New(e.String()))
	}
	return errors.Join(err, firstFew(errs))
}

func firstFew(errs []error) error { return errors.Join(errs[:min(len(errs), 10)]...) }
