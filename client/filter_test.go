package client_test

import (
	"testing"
	"time"

	"github.com/cache-stoker/stoker/client"
	"github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/internal/testenv"
)

func TestAFilterInPartsNeedsNoOptionAndOutlastsADeadShard(t *testing.T) {
	t.Parallel()
	block := keyspaceBlock("ttl = \"1h\"\nbloom {\nparts = 16\nfalse_positive_rate = 1e-9\n}")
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
