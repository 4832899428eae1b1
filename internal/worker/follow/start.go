package follow

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/loop"
	"github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/internal/source"
)

// startAll starts several keyspaces at once, so that hundreds do not wait for each other's round trips.
func (s *session) startAll(ctx context.Context) ([]*track, error) {
	const atOnce = 16
	fresh := sync.OnceValues(func() (source.Position, error) { return s.opts.Changes.Start(ctx, s.state.End) })
	tracks := make([]*track, len(s.opts.Keyspaces))
	group, unfailed := errgroup.WithContext(ctx)
	group.SetLimit(atOnce)
	for i, ks := range s.opts.Keyspaces {
		group.Go(func() error {
			return loop.Guard(s.opts.Log, func() (err error) {
				tracks[i], err = s.start(unfailed, ks, fresh)
				return err
			})
		})
	}
	return tracks, group.Wait()
}

// start decides where a keyspace goes on from, and asks for a resync if changes may have been missed. fresh gives
// the position for one that cannot go on.
func (s *session) start(ctx context.Context, ks *keyspace.Keyspace, fresh func() (source.Position, error)) (t *track, err error) {
	coverage := s.state.Coverage[ks]
	t = newTrack(s, ks, Record{Position: s.state.End, Settings: settingsOf(ks, coverage), Values: s.opts.Values(ks), Complete: coverage.Complete, IDs: coverage.IDs})
	old, err := Load(ctx, s.opts.Store.Client, ks.Label)
	if err != nil {
		return nil, err
	}
	r := &t.record
	r.Since, r.KnowsFamilies = s.opts.Store.Now(), !old.KeepsStar(ks)
	t.isFamily = ks.Keys.Family() && r.KnowsFamilies
	if s.opts.DryRun {
		return t, nil
	}
	var lost string
	if old != nil {
		r.Current, r.Events, r.Keys, r.Resyncs, r.Nodes = old.Current, old.Events, old.Keys, old.Resyncs, old.Nodes
		r.IDs, r.Latencies, r.Since = cmp.Or(r.IDs, old.IDs), old.Latencies, cmp.Or(old.Since, r.Since)
		lost = whyLost(old, s.state, r.Settings)
		if lost == "" {
			r.Position = old.Position
			if old.Values != r.Values && old.Values != "" && !ks.DeletesChanged() {
				err = t.resync(ctx, "the query or the format has changed")
			}
			return t, err
		}
	}
	r.Position, err = fresh()
	switch {
	case err != nil:
		return nil, err
	case old == nil:
		return t, s.startAfresh(ctx, t)
	default:
		return t, t.resync(ctx, lost)
	}
}

// whyLost says why there is no going on from a saved record, or returns "".
func whyLost(old *Record, log source.LogState, settings string) string {
	switch {
	case old.Lost != "":
		return old.Lost
	case !old.Position.SameLog(log.End):
		return log.Break
	case old.Position.Compare(log.End) > 0:
		return log.Name + " ends before the saved position"
	case old.Settings != settings:
		return "the key or the tables to follow have changed"
	default:
		return ""
	}
}

// startAfresh begins at the log's end. The first time, that needs no resync: the audit's first pass compares the entries.
func (s *session) startAfresh(ctx context.Context, t *track) error {
	followed := s.expected.Load()
	for _, sh := range s.opts.Store.Shards() {
		// A shard that is down fails the saving of the record, or has the keyspace resynced when it is back.
		followed = followed || s.opts.Store.Client.SIsMember(ctx, followedKey(sh), string(t.ks.Label)).Val()
	}
	if followed {
		return t.resync(ctx, "the saved position was lost")
	}
	if t.ks.Bloom == nil {
		return nil
	}
	return s.opts.Unseal(ctx, t.ks, "it was built before "+s.state.Name+" was followed")
}

// followedKey names the set of the keyspaces that have had a record. Every shard has one.
func followedKey(sh redisconn.Shard) string { return sh.Key("followed") }

// Forget takes a keyspace off the sets of those that have had a record, so that following it again is a first start.
func Forget(ctx context.Context, s *redisconn.Store, l keyspace.Label) error {
	for _, sh := range s.Shards() {
		err := s.Client.SRem(ctx, followedKey(sh), string(l)).Err()
		if err != nil {
			return err
		}
	}
	return nil
}

func settingsOf(ks *keyspace.Keyspace, c source.Coverage) string {
	tables := make([]string, len(c.Tables))
	for i, t := range c.Tables {
		tables[i] = fmt.Sprintf("%q %q %q %q", t.Schema, t.Name, strings.Join(t.Columns, "\x00"), t.IDs)
		if t.Except != nil || t.Watch != nil { // without them, the digest stays as it is stored
			tables[i] += fmt.Sprintf(" %q %q", t.Except, t.Watch)
		}
	}
	slices.Sort(tables)
	return fmt.Sprintf("%.8x", sha256.Sum256(fmt.Appendf(nil, "%q %q%s", ks.Keys, tables, ks.Origin())))
}

// checkNodes resyncs the keyspaces whose writes went to a Redis that has restarted or been replaced since,
// and so may have lost some. It passes over a primary that is down.
func (s *session) checkNodes(ctx context.Context) error {
	var nodes []string
	whole := true
	for _, sh := range s.opts.Store.Shards() {
		if s.opts.Store.Down(followedKey(sh)) {
			whole = false
			continue
		}
		info, err := redisconn.ReadInfo(ctx, s.opts.Store.Node(sh.Addr), "server")
		if err != nil {
			whole = false
			continue
		}
		nodes = append(nodes, info["run_id"])
	}
	var failure error
	for _, t := range s.tracks {
		known := t.snapshot().Nodes
		fresh := slices.DeleteFunc(slices.Clone(nodes), func(id string) bool { return slices.Contains(known, id) })
		if len(known) > 0 && len(fresh) > 0 {
			if err := t.resync(ctx, "Redis restarted or failed over, and may have lost writes"); err != nil {
				failure = cmp.Or(failure, err)
				continue
			}
		}
		t.update(func(r *Record) {
			r.Nodes = nodes
			if !whole {
				r.Nodes = slices.Concat(known, fresh)
			}
		})
	}
	return failure
}
