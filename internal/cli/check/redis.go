package check

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/cache-stoker/stoker/internal/config"
	"github.com/cache-stoker/stoker/internal/display"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/redisconn"
)

// cache is a deployment, and those of its primaries that answered.
type cache struct {
	*redisconn.Store
	primaries []primary
}

type primary struct {
	addr string
	info redisconn.Info
}

func (p primary) atLeast(major, minor int) bool {
	have := make([]int, 2)
	_, _ = fmt.Sscanf(p.info["redis_version"], "%d.%d", &have[0], &have[1]) // no version counts as old
	return slices.Compare(have, []int{major, minor}) >= 0
}

func (p primary) product() string {
	if version := p.info["valkey_version"]; version != "" {
		return "Valkey " + version
	}
	return "Redis " + p.info["redis_version"]
}

// connectRedis checks each primary. It returns nil unless they all answer.
func (r *Report) connectRedis(ctx context.Context, cfg *config.Config) *cache {
	t := r.on("redis")
	st, err := redisconn.Connect(ctx, cfg.Redis)
	if err != nil {
		t.redisFailed(err)
		return nil
	}
	c := &cache{Store: st}
	for _, sh := range st.Shards() {
		info, err := st.Probe(ctx, sh)
		if err != nil {
			t.add(Problem, strings.TrimPrefix(oneLine(err), "redis "), redisCure(err))
			continue
		}
		p := primary{sh.Addr, info}
		c.primaries = append(c.primaries, p)
		t.ok("%s at %s (%s)", p.product(), p.addr, st.Topology)
	}
	if skew := st.Skew().Abs(); skew > time.Second && len(cfg.Keyspaces) > 0 {
		t.add(Warning, fmt.Sprintf("its clock and this machine's differ by %s, and apps judge an envelope's expiry by their own", skew.Round(time.Second)),
			"run NTP on every machine")
	}
	for _, p := range c.primaries {
		r.version(p, cfg.Keyspaces)
		r.access(ctx, st, p, cfg)
		r.eviction(p, cfg.Keyspaces)
		r.sweeps(p, cfg)
		r.restoreBuffer(ctx, st, p, cfg)
	}
	if len(c.primaries) < len(st.Shards()) {
		st.Close()
		return nil
	}
	r.idle(ctx, c, cfg.Keyspaces)
	return c
}

func (t topic) redisFailed(err error) { t.add(Problem, oneLine(err), redisCure(err)) }

func redisCure(err error) string {
	_, badCertificate := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case redis.IsAuthError(err):
		return "correct redis.username and redis.password, and see that the user is on"
	case redis.IsPermissionError(err):
		return "give the user the ACL in docs/access.md"
	case badCertificate:
		return "set ca_file or server_name in the redis block's tls block"
	default:
		return "see that Redis is up, and that the redis block has its address, its database, and a tls block if it expects TLS"
	}
}

func (r *Report) version(p primary, swept keyspace.Set) {
	switch t, policy := r.on("version"), p.info["maxmemory_policy"]; {
	case !p.atLeast(6, 2):
		t.add(Problem, p.product()+" lacks commands that Stoker needs", "upgrade to Redis 6.2 or later")
	case len(swept) > 0 && !p.atLeast(7, 2) && p.info.Int("maxmemory") > 0 && (strings.HasSuffix(policy, "lru") || strings.HasSuffix(policy, "lfu")):
		t.add(Warning, fmt.Sprintf("%s counts each sweep as a use of every entry, so %s tells cold keys from hot ones less well", p.product(), policy),
			"upgrade to Redis 7.2 or later")
	}
}

func (r *Report) eviction(p primary, keyspaces keyspace.Set) {
	best := "lfu"
	if slices.ContainsFunc(keyspaces, stopsIdle) { // LFU keeps no idle times
		best = "lru"
	}
	useBest := "set maxmemory-policy to allkeys-" + best + ", if this Redis holds only a cache"
	t, policy := r.on("eviction"), p.info["maxmemory_policy"]
	switch {
	case p.info.Int("maxmemory") == 0:
		t.add(Warning, "there is no maxmemory, so Redis grows until its machine runs out", "set maxmemory, and "+useBest)
		return
	case policy == "noeviction":
		t.add(Warning, "with noeviction, a full Redis refuses every write, the apps' too", useBest)
		return
	case !strings.HasSuffix(policy, "-lfu") && !strings.HasSuffix(policy, best):
		t.add(Warning, fmt.Sprintf("with %s, a prewarm or a crawler can push out the keys that are read most", policy), useBest)
	}
	lasting := func(ks *keyspace.Keyspace) bool {
		return strings.HasPrefix(policy, "volatile-") && ks.Logical && ks.Timing.MaxStale == 0 && !ks.Keys.Single()
	}
	for _, ks := range keyspaces {
		if lasting(ks) {
			t.of(ks).add(Warning, fmt.Sprintf("its envelopes have no TTL, so %s can never evict them", policy), "set max_stale, or "+useBest)
		}
	}
	if strings.HasSuffix(policy, "-lfu") && !slices.ContainsFunc(keyspaces, lasting) {
		t.ok("%s at %s", policy, display.Bytes(p.info.Int("maxmemory")))
	}
}

// restoreBuffer looks for a Redis so small that the one stream which Stoker cannot do without could fill it.
func (r *Report) restoreBuffer(ctx context.Context, st *redisconn.Store, p primary, cfg *config.Config) {
	if !slices.ContainsFunc(cfg.Keyspaces, restores) || p.info.CanBuffer(redisconn.StreamLimit) {
		return
	}
	limit := int64(redisconn.StreamLimit) // unless this user may read the settings, and they say otherwise
	settings := st.Node(p.addr).ConfigGet(ctx, "*client*").Val()
	_, pubsub, _ := strings.Cut(settings["client-output-buffer-limit"], "pubsub ")
	_, _ = fmt.Sscan(pubsub, &limit)
	if all := settings["maxmemory-clients"]; all != "" && all != "0" || limit > 0 && p.info.CanBuffer(limit) {
		return
	}
	maxmemory := p.info.Int("maxmemory")
	r.on("restore").add(Warning,
		fmt.Sprintf("if the daemon freezes, what Redis buffers for it can take over half of its %s", display.Bytes(maxmemory)),
		fmt.Sprintf("CONFIG SET client-output-buffer-limit 'pubsub %d 0 0'", maxmemory/4))
}
