package client_test

import (
	"errors"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/cache-stoker/stoker/client"
	"github.com/cache-stoker/stoker/internal/bloom/filter"
	"github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/internal/testenv"
)

func TestAFilterInPartsNeedsNoOptionAndOutlastsADeadShard(t *testing.T) {
	t.Parallel()
	block := keyspaceBlock("ttl = \"1h\"\nbloom {\nparts = 16\nannounced = true\nfalse_positive_rate = 1e-9\n}")
	w := &world{t: t, Rig: testenv.On(t, redisconn.Cluster, block, "--cluster-require-full-coverage", "no")}
	w.Products(30)
	w.Run(0, "bloom", "rebuild")
	var told testenv.Buffer
	c := w.cache(complaints(&told), func(o *client.Options) { o.MaxWait, o.LoadTimeout = time.Minute, time.Minute })
	for _, id := range idsFrom(1000, 200) {
		w.wantError(c, id, client.ErrNotFound)
	}
	w.wantLoads(0)
	w.DB.Do("INSERT INTO product VALUES (-1, 'new')")
	testenv.Must(t, c.Added(t.Context(), "-1"))
	w.want(c, "-1", "new")

	dead := w.Nodes[0]
	if dead.Addr == w.Store.ShardOf(w.Keyspace.Label.Bloom()).Addr {
		dead = w.Nodes[1]
	}
	dead.Kill()
	rows, err := c.GetMany(t.Context(), append(idsFrom(1, 5), idsFrom(2000, 10)...))
	if err != nil || len(rows) != 5 || c.Stats().Rejections == 200 {
		t.Errorf("with a shard down: %d rows (%v), and %+v", len(rows), err, c.Stats())
	}
}

// unsureWorld has a filter that nothing keeps complete.
func unsureWorld(t *testing.T) (*world, *client.Cache[product]) {
	t.Parallel()
	w := worldOn(t, redisconn.Standalone, "ttl = \"1h\"\nbloom { false_positive_rate = 1e-9 }")
	w.Run(0, "bloom", "rebuild")
	return w, w.cache(func(o *client.Options) { o.MaxWait, o.LoadTimeout = time.Minute, time.Minute })
}

func TestAnUnsureFilterRefusesNoRealRowWithoutAFlood(t *testing.T) {
	w, c := unsureWorld(t)
	w.wantError(c, "0", client.ErrNotFound) // which must leave no marker
	w.DB.Do("INSERT INTO product VALUES (0, 'zero'), (-1, 'negative')")
	w.want(c, "0", "zero")

	var crowd sync.WaitGroup
	for range 200 {
		crowd.Go(func() {
			if _, err := c.Get(t.Context(), "-1"); err != nil {
				t.Errorf("one of a crowd that reads a new row: %v", err)
			}
		})
	}
	crowd.Wait()

	w.DB.Do("INSERT INTO product SELECT 5000 + id, name FROM product WHERE id BETWEEN 1 AND 100")
	imported := idsFrom(5001, 100)
	if rows, err := c.GetMany(t.Context(), imported); err != nil || len(rows) != 100 {
		t.Errorf("got %d of 100 new rows (%v)", len(rows), err)
	}
	reader := filter.NewReader(w.App, "product")
	testenv.Eventually(t, "the rows to be announced", func() bool {
		answers, err := reader.Test(t.Context(), "product:0", "product:-1", "product:5001", "product:5100")
		return err == nil && !slices.ContainsFunc(answers, func(a filter.Answer) bool { return a != filter.Maybe })
	})
}

func TestAnUnsureFilterStopsAFlood(t *testing.T) {
	w, c := unsureWorld(t)
	const bogus = 2000
	began := time.Now()
	for _, id := range idsFrom(1_000_000, bogus) {
		if _, err := c.Get(t.Context(), id); !errors.Is(err, client.ErrNotFound) {
			t.Fatal(err)
		}
	}
	allowed := int64(20 + 20*time.Since(began).Seconds())
	if s := c.Stats(); s.Loads < 20 || s.Loads > allowed || s.Rejections != bogus || s.FalsePositives != 0 {
		t.Errorf("%+v, where %d loads are allowed", s, allowed)
	}
	w.want(c, "1", "p1")

	w.DB.Do("INSERT INTO product VALUES (0, 'zero')")
	testenv.Eventually(t, "a new row to pass once the flood is over", func() bool {
		_, err := c.Get(t.Context(), "0")
		return err == nil
	})
}
