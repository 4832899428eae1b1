//go:build faults

package faults

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/coord/jobs"
	"github.com/cache-stoker/stoker/internal/hotset"
	"github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/internal/testenv"
)

func TestFlushAll(t *testing.T) {
	each(t, topologies, func(t *testing.T, topology redisconn.Topology) {
		w, d := start(t, setup{topology: topology, rows: 3000})
		w.do(w.primaryOf(w.product.Label.Bloom()), "FLUSHALL")
		w.check()
		await(t, w.isWarm)
		if n := d.Logged("prewarm: done", "new or was emptied"); n > 0 {
			t.Error("a prewarm was repeated for the loss that it had made good")
		}
	})
}

func TestFlushAllFillsHotKeysFirst(t *testing.T) {
	t.Parallel()
	w, d := start(t, setup{proxied: true, rows: 2000})
	hot := []string{"product:98", "product:99"}
	await(t, func() error { return w.pin(w.product, hot...) })
	// That it fills them shows that the daemon has learnt of them.
	await(t, w.comesBack(w.product, hot[0], patience))
	await(t, w.comesBack(w.product, hot[1], patience))

	var mu sync.Mutex
	var filled []string
	set := regexp.MustCompile(`\nset\r\n\$\d+\r\n(product:\d+)\r`)
	stop := d.redis.on(`\nset\r\n\$\d+\r\nproduct:.*`, func(_ *link, match []string) {
		mu.Lock()
		defer mu.Unlock()
		for _, m := range set.FindAllStringSubmatch(match[0], -1) {
			filled = append(filled, m[1])
		}
	})
	w.do(w.nodes[0], "FLUSHALL")
	w.check()
	stop()

	mu.Lock()
	defer mu.Unlock()
	cold := slices.IndexFunc(filled, func(key string) bool { return !slices.Contains(hot, key) })
	if cold < 0 || !slices.Contains(filled[:cold], hot[0]) || !slices.Contains(filled[:cold], hot[1]) {
		t.Errorf("the fills began with %q", filled[:min(len(filled), 5)])
	}
	record, err := hotset.Load(w.ctx, w.app.rdb, w.product.Label)
	testenv.Must(t, cmp.Or(err, expect(record.IsHot(hot[0], w.now()), "the pin is lost")))
}

func TestKill9InAPrewarm(t *testing.T) {
	t.Parallel()
	w, d := start(t, setup{rows: 8000, rate: 6})
	held := d.sql.holdRequest(`SELECT \* .* > 7000 `)
	kept := w.app.excuseWrites() // the crash may part a fill from its second read
	w.do(w.nodes[0], "FLUSHALL")
	held.await()
	d.kill()
	kept()
	r, err := w.job(jobs.Prewarm).Load(w.ctx)
	testenv.Must(t, cmp.Or(err, expect(r.Unfinished != nil && r.Unfinished.Done > 0, "no progress is on record: %+v", r.Unfinished)))

	next := w.run()
	w.check()
	await(t, w.isWarm)
	pages := next.queries.matching(`^SELECT \* .*LIMIT 1001`)
	if after := regexp.MustCompile(`> (\d+)`).FindStringSubmatch(pages[0].text); after == nil || after[1] != strconv.FormatInt(r.Unfinished.Done, 10) {
		t.Errorf("after %d ids the prewarm went on with %s", r.Unfinished.Done, pages[0].text)
	}
}

// Two daemons stay paused although the pause itself is lost with everything else.
func TestPauseThroughFlushAll(t *testing.T) {
	t.Parallel()
	w, first := start(t, setup{topology: redisconn.Cluster})
	second := w.run()
	w.command("pause")
	sent := func() int { return len(first.queries.matching("")) + len(second.queries.matching("")) }
	first.Await("paused")
	second.Await("paused")
	await(t, func() error { // for the batches that had begun
		before := sent()
		endure(2 * time.Second)
		return expect(sent() == before, "queries go on")
	})

	before := sent()
	for _, node := range w.nodes {
		w.do(node, "FLUSHALL")
	}
	await(t, func() error { return w.plant(30) })
	endure(5 * time.Second)
	if err := w.holds(w.product, "product:30", codec.Envelope, row(30, 0)); err != nil || sent() != before {
		t.Fatal(cmp.Or(err, fmt.Errorf("%d queries were sent in the pause", sent()-before)))
	}
	w.command("resume")
	w.check()
	await(t, w.isWarm)
}
