package hotkey

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/cache-stoker/stoker/internal/hotset"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/redisconn"
)

const (
	// minHold carries a hot key through a reload, a Watch and another reload, however short cool_down is.
	minHold = 5 * time.Second
	// maxChanges bounds the keys that one Watch admits, and the rates that it rewrites.
	maxChanges = 1000
)

// verdict is how one shard's part of a keyspace's record should change.
type verdict struct {
	newcomers []hotset.Rate // the most read first
	rerated   []hotset.Rate
	extended  []string
	until     time.Time // for the newcomers and the extended
}

// judge compares the estimates with the record, for the keys that mine accepts.
func judge(tr *traffic, coolDown time.Duration, record hotset.Snapshot, now time.Time, mine func(key string) bool) verdict {
	// The slack means that a key which stays hot is written once in a tenth of cool_down.
	hold := now.Add(max(coolDown, minHold+2*record.Life()))
	v := verdict{until: hold.Add(coolDown / 10)}
	for key, rate := range tr.proven() {
		if !record.IsHot(key, now) && mine(key) {
			v.newcomers = append(v.newcomers, hotset.Rate{Key: key, QPS: rate})
		}
	}
	slices.SortFunc(v.newcomers, func(a, b hotset.Rate) int { return cmp.Compare(b.QPS, a.QPS) })
	v.newcomers = v.newcomers[:min(len(v.newcomers), maxChanges)]

	for key, m := range record.Hot {
		if !m.Until.After(now) || !mine(key) {
			continue
		}
		if m.Until.Before(hold) && tr.warm(key) {
			v.extended = append(v.extended, key)
		}
		// Just after a start, a key that no window has caught yet must not look easy to displace.
		rate := tr.rate(key)
		if math.Abs(rate-m.Rate) > m.Rate/4 && (rate > m.Rate || tr.settled()) && len(v.rerated) < maxChanges {
			v.rerated = append(v.rerated, hotset.Rate{Key: key, QPS: rate})
		}
	}
	return v
}

// decide updates a keyspace's record and returns how many keys became hot. tr is nil if the keyspace
// has no hotkey block; its record then needs only pruning of the pins that have ended.
func (t *Tracker) decide(ctx context.Context, sh redisconn.Shard, ks *keyspace.Keyspace, tr *traffic) (admitted int, err error) {
	record, now, rdb := t.opts.Hot.Of(ks), t.opts.Store.Now(), t.opts.Store.Client
	v, limit := verdict{until: now}, math.MaxInt32
	if tr != nil {
		v = judge(tr, ks.Hotkey.CoolDown, record, now, func(key string) bool {
			return t.opts.Store.ShardOf(key).Tag == sh.Tag
		})
		if record.Loaded.Equal(tr.judged) {
			v.rerated, v.extended = nil, nil // this snapshot does not show what was written on its account
		}
		tr.judged, limit = record.Loaded, ks.Hotkey.MaxKeys
	}
	if t.opts.DryRun {
		t.announce(ks, tr, v.newcomers)
		return 0, nil
	}

	err = hotset.Update(ctx, rdb, ks.Label, v.rerated, v.extended, v.until)
	if err == nil && (len(v.newcomers) > 0 || record.NeedsPruning(limit, now)) {
		admitted, err = hotset.Admit(ctx, rdb, ks.Label, limit, record.ColdPins(now), now, v.until, v.newcomers)
	}
	if err != nil {
		return 0, fmt.Errorf("recording the hot keys of %s: %w", ks.Label, err)
	}
	if admitted > 0 {
		top := v.newcomers[0]
		t.opts.Log.Info("keys became hot", "keyspace", ks.Label, "keys", admitted, "hottest", hclog.Quote(top.Key), "qps", int64(top.QPS))
		_, err = t.opts.Hot.Reload(ctx, ks)
	}
	return admitted, err
}

// announce logs each key once for as long as it would stay hot.
func (t *Tracker) announce(ks *keyspace.Keyspace, tr *traffic, newcomers []hotset.Rate) {
	for _, r := range newcomers {
		if !tr.announced[r.Key] && len(tr.announced) < ks.Hotkey.MaxKeys {
			tr.announced[r.Key] = true
			t.opts.Log.Info("a key would become hot", "keyspace", ks.Label, "key", hclog.Quote(r.Key), "qps", int64(r.QPS))
		}
	}
}
