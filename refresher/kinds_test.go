package refresher

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"net/http"
	"path"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/entries/intent"
	"github.com/cache-stoker/stoker/internal/entries/outcome"
	"github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/internal/source/budget"
	"github.com/cache-stoker/stoker/internal/testenv"
)

// A kind is one way to keep the names of testenv.Products. URL in its settings stands for the app's address.
type kind struct {
	settings string
	id       func(n int) string // nil for the number itself
}

const loaded = "key = \"k:<id>\"\nloader {\nurl = \"URL/<id>\"\nmax_requests_per_second = 100000\n}\n"

var kinds = map[string]kind{
	"JSON rows":        {settings: `key = "k:<id>"` + "\n" + `query = "SELECT id, name FROM product"`},
	"hashes":           {settings: `key = "k:<id>"` + "\n" + `query = "SELECT id, name FROM product"` + "\n" + `shape = "hash"`},
	"a loader's bytes": {settings: loaded + "format { null_marker = \"-\" }"},
	"a loader's JSON":  {settings: strings.Replace(loaded, "<id>\"\nmax", "<id>?json\"\nmax", 1) + logical},
	"keys of two parts": {
		settings: `key = "k:<shop>:<id>"` + "\n" + `query = "SELECT 'main' AS shop, id, name FROM product"`,
		id:       func(n int) string { return fmt.Sprint("main:", n) },
	},
	"hashes with binary ids": {
		settings: `key = "k:<id>"` + "\n" + `query = "SELECT CAST(UNHEX(LPAD(HEX(id), 32, '0')) AS BINARY(16)) AS id, name FROM product"` +
			"\n" + `id_format = "uuid"` + "\n" + `shape = "hash"`,
		id: func(n int) string { return fmt.Sprintf("00000000-0000-0000-0000-%012x", n) },
	},
}

// race is a world in which an app and Stoker write keys of one kind.
type race struct {
	*world
	kind
}

func TestRacesWithAnAppForEachKindOfSourceAndStorage(t *testing.T) {
	t.Parallel()
	for _, topology := range []redisconn.Topology{redisconn.Standalone, redisconn.Cluster} {
		t.Run(string(topology), func(t *testing.T) {
			t.Parallel()
			r, site := testenv.On(t, topology, products("")), testenv.NewSite(t)
			site.Handle(func(w http.ResponseWriter, req *http.Request) {
				var name string
				switch err := r.DB.Get(&name, "SELECT name FROM product WHERE id = ?", path.Base(req.URL.Path)); {
				case err != nil:
					http.NotFound(w, req)
				case req.URL.RawQuery == "json":
					fmt.Fprintf(w, "{\"name\":%q}\n", name)
				default:
					fmt.Fprintf(w, "\x80\xff\"%s\"", name)
				}
			})
			for name, k := range kinds {
				r.Configure("keyspace \"k\" {\nttl = \"1h\"\n" + strings.Replace(k.settings, "URL", site.URL, 1) + "\n}")
				for what, test := range map[string]func(race){
					"a held refresh": race.heldRefresh, "a held fill": race.heldFill, "writers at random": race.atRandom,
				} {
					t.Run(name+"/"+what, func(t *testing.T) {
						r.DB.Do("DROP TABLE IF EXISTS product")
						r.Products(8)
						for _, sh := range r.Store.Shards() {
							testenv.Must(t, r.Store.Node(sh.Addr).FlushAll(t.Context()).Err())
						}
						test(race{on(t, r), k})
					})
				}
			}
		})
	}
}

func (r race) key(n int) string {
	if r.id == nil {
		return r.Keyspace.Key(strconv.Itoa(n))
	}
	return r.Keyspace.Key(r.id(n))
}

// change is an app's write: it changes the row, then deletes the key.
func (r race) change(n int, name string) {
	r.DB.Do("UPDATE product SET name = ? WHERE id = ?", name, n)
	testenv.Must(r.t, r.App.Del(r.ctx, r.key(n)).Err())
}

// store is an app that writes a name itself. In a hash it changes only that field.
func (r race) store(n int, name string) {
	if r.Keyspace.Format.Storage == codec.Hash {
		testenv.Must(r.t, r.App.HSet(r.ctx, r.key(n), "name", name).Err())
	} else {
		r.set(r.key(n), fmt.Sprintf(`{"name":%q}`, name), time.Hour)
	}
}

// name returns the name that a key holds, "-" for a null marker, or "" if the key is absent.
func (r race) name(n int) string {
	e, err := r.cache.ReadOne(r.ctx, &r.Keyspace.Format, r.key(n))
	testenv.Must(r.t, err)
	switch {
	case e.Form == codec.Missing:
		return ""
	case e.Form == codec.Marker:
		return "-"
	case r.Keyspace.Format.Storage == codec.Hash:
		return r.App.HGet(r.ctx, r.key(n), "name").Val()
	}
	quoted := strings.Split(e.Value, `"`)
	return quoted[len(quoted)-2]
}

func (r race) expect(n int, name string) {
	r.t.Helper()
	if got := r.name(n); got != name {
		r.t.Errorf("%s holds %q, want %q", r.key(n), got, name)
	}
}

// gone is what the key of a row that does not exist holds, once it has been asked for.
func (r race) gone() string {
	if r.Keyspace.Format.NoNullMarker {
		return ""
	}
	return "-"
}

func (r race) write(why intent.Reason, ns ...int) (counts outcome.Counts, failure error) {
	keys := make([]string, len(ns))
	for i, n := range ns {
		keys[i] = r.key(n)
	}
	failure = r.opts.Sources[r.Keyspace].Budget().Do(r.ctx, budget.Refresh, func(t *budget.Ticket) (err error) {
		counts, err = r.Submit(r.ctx, intent.Work{Keyspace: r.Keyspace, Why: why, Keys: keys, Ticket: t})
		return err
	})
	return counts, failure
}

func (r race) heldRefresh() {
	r.gives(outcome.Counts{outcome.Filled: 4})(r.write(intent.Prewarm, 1, 2, 3, 4))

	r.duringLoad(func() { r.change(1, "new") })
	r.gives(outcome.Counts{outcome.Changed: 1})(r.write(intent.Asked, 1))
	r.expect(1, "")

	r.duringLoad(func() {
		r.DB.Do("UPDATE product SET name = 'new' WHERE id = 2")
		r.store(2, "new")
	})
	r.gives(outcome.Counts{outcome.Changed: 1})(r.write(intent.Asked, 2))
	r.expect(2, "new")

	r.DB.Do("UPDATE product SET name = 'new' WHERE id = 3")
	r.DB.Do("DELETE FROM product WHERE id = 4")
	r.gives(outcome.Counts{outcome.Refreshed: 1, outcome.Nulled: 1})(r.write(intent.Asked, 3, 4))
	r.expect(3, "new")
	r.expect(4, r.gone())
}

func (r race) heldFill() {
	r.gives(outcome.Counts{outcome.Filled: 1})(r.write(intent.Prewarm, 8))

	r.duringLoad(func() { r.change(1, "new") })
	r.gives(outcome.Counts{outcome.Filled: 1})(r.write(intent.Prewarm, 1))
	r.expect(1, "new")

	r.duringLoad(func() { r.DB.Do("DELETE FROM product WHERE id = 2") })
	r.gives(outcome.Counts{outcome.NoRow: 1})(r.write(intent.Prewarm, 2))
	r.expect(2, "")

	r.duringLoad(func() {
		r.change(3, "new")
		r.store(3, "new")
	})
	r.gives(outcome.Counts{outcome.Present: 1})(r.write(intent.Prewarm, 3))
	r.expect(3, "new")

	r.afterQueries(func(n int) { // once before the first write, and once before its correction
		if n <= 2 {
			r.change(4, fmt.Sprint("new", n))
		}
	})
	r.gives(outcome.Counts{outcome.Changed: 1})(r.write(intent.Prewarm, 4))
	r.expect(4, "")
}

// atRandom has an app change rows while two of Stoker's writers fill and refresh their keys.
func (r race) atRandom() {
	random := rand.New(rand.NewPCG(1, 2))
	for round := range 15 {
		var wg sync.WaitGroup
		for _, why := range []intent.Reason{intent.Prewarm, intent.Asked} {
			wg.Go(func() {
				if _, err := r.write(why, 1, 2, 3); err != nil {
					r.t.Error(err)
				}
			})
		}
		name := fmt.Sprint("round", round)
		for _, i := range random.Perm(3) {
			r.change(i+1, name)
		}
		wg.Wait()
		for n := 1; n <= 3; n++ {
			if got := r.name(n); cmp.Or(got, name) != name {
				r.t.Fatalf("%s holds %q after the app's change to %q", r.key(n), got, name)
			}
		}
	}
}
