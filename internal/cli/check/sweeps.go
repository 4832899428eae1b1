package check

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/cache-stoker/stoker/internal/config"
	"github.com/cache-stoker/stoker/internal/display"
	"github.com/cache-stoker/stoker/internal/entries/idle"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/problem"
	"github.com/cache-stoker/stoker/scanner"
)

// manyKeys is how many keys a primary must have for sweeps at full pace to be a cost worth naming.
const manyKeys = 50_000

// sweeps warns of an interval that keeps a large cache from resting.
func (r *Report) sweeps(p primary, cfg *config.Config) {
	keys, _ := strconv.Atoi(p.info.Part("db"+strconv.Itoa(cfg.Redis.Database), "keys")) // an empty database has no line
	if cfg.Scan.Fixed && len(cfg.Keyspaces) > 0 && keys >= manyKeys && cfg.Scan.Interval < scanner.RestCycle(int64(keys)) {
		r.on("scan").add(Warning, fmt.Sprintf("with scan.interval set, all %s keys of %s are swept at full pace even when nothing is due", display.Number(keys), p.addr),
			"remove scan.interval, and sweeps slow down at rest")
	}
}

// idle checks that Redis can tell which entries are read, for stop_after_idle.
func (r *Report) idle(ctx context.Context, c *cache, keyspaces keyspace.Set) {
	signals := idle.NewReader(c.Store)
	replicated := slices.ContainsFunc(c.primaries, func(p primary) bool { return p.info.Int("connected_slaves") > 0 })
	for _, ks := range keyspaces {
		t := r.on("idle").of(ks)
		switch refusal := signals.Refusal(ctx, ks, c.Shards()...); {
		case ks.StopAfterIdle == 0:
		case refusal != nil:
			t.addProblem(Problem, problem.New("stop_after_idle is refused: %v", refusal), "")
		case replicated:
			t.add(Warning, "only reads on a primary keep an entry fresh, and this Redis has replicas",
				"remove stop_after_idle if apps read from replicas and do not refresh an expired entry themselves")
		default:
			t.ok("an entry is no longer refreshed once it has gone unread for %s", display.Seconds(ks.StopAfterIdle.Seconds()))
		}
	}
}

func stopsIdle(ks *keyspace.Keyspace) bool { return ks.StopAfterIdle > 0 }
