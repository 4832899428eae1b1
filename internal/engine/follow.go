package engine

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/cache-stoker/stoker/bloomsync"
	"github.com/cache-stoker/stoker/internal/config"
	"github.com/cache-stoker/stoker/internal/coord/jobs"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/loop"
	"github.com/cache-stoker/stoker/internal/source"
	"github.com/cache-stoker/stoker/internal/source/budget"
	"github.com/cache-stoker/stoker/internal/worker/follow"
)

func (e *Engine) newFollowers(src config.Source) (followers []*follow.Follower) {
	followed, log := e.Config.FollowedOn(src.Name), e.Log.Named("follow")
	if src.Name != "" {
		log = e.Log.Named("follow " + src.Name)
	}
	found, values := e.newFinders(followed, log), followedValues{e}
	e.finders[src.Name] = found
	opts := follow.Options{
		Store: e.Store, Log: log,
		Budget: e.servers[src.Name].Budget(), DryRun: e.DryRun, Families: families{found.families}, Spellings: found.spellings.Others,
		Cache: e.refresher, Values: e.evidence.Settings, CanJudgeValues: func(ks *keyspace.Keyspace) bool { return e.evidence.Gate(ks).CanJudgeValues() },
		AddToFilter: e.addToFilter, Unseal: e.unsealFilter, Resync: values.Resync,
	}
	for i, group := range followed.ByFeed() {
		opts.Keyspaces, opts.Changes = group, e.servers[src.Name].Changes(group, values)
		if i > 0 { // their problems are told apart by their loggers
			opts.Log = log.Named("poll")
		}
		followers = append(followers, follow.New(opts))
	}
	return followers
}

// followedValues implements binlog.Values.
type followedValues struct{ *Engine }

func (v followedValues) MadeByQuery(ks *keyspace.Keyspace) bool {
	return v.evidence.Of(ks).MadeByQuery(ks)
}

func (v followedValues) Resync(ctx context.Context, ks *keyspace.Keyspace, reason string) error {
	return v.request(ctx, ks, jobs.Resync, reason)
}

// Follow is FollowSource for every source that is followed.
func (e *Engine) Follow(ctx context.Context) {
	var wg sync.WaitGroup
	for name := range e.followers {
		wg.Go(func() { e.FollowSource(ctx, name) })
	}
	wg.Wait()
}

// FollowSource is the work of whoever holds the lease of a source's follower, until ctx ends. It stops during a
// pause, and then goes on from where it was.
func (e *Engine) FollowSource(ctx context.Context, name string) {
	defer loop.Background(ctx, e.finders[name].families.Run)()
	defer loop.Background(ctx, e.finders[name].spellings.Run)()
	for ctx.Err() == nil {
		working, done := e.pause.interrupt(ctx)
		var wg sync.WaitGroup
		for _, f := range e.followers[name] {
			if working.Err() == nil {
				wg.Go(func() { f.Run(working) })
			}
		}
		wg.Wait()
		done()
		_ = loop.Sleep(ctx, loop.Tick/4)
	}
}

// NoteOtherFollower says that another instance holds the lease of a source's follower.
func (e *Engine) NoteOtherFollower(name string) {
	for _, f := range e.followers[name] {
		f.NoteOther()
	}
}

func (e *Engine) addToFilter(ctx context.Context, ks *keyspace.Keyspace, ids []string) error {
	if e.DryRun {
		return nil
	}
	err := e.spaces[ks].filter.Add(ctx, ids)
	if errors.Is(err, bloomsync.ErrBuilding) {
		return e.request(ctx, ks, jobs.Bloom, err.Error())
	}
	return err
}

func (e *Engine) unsealFilter(ctx context.Context, ks *keyspace.Keyspace, reason string) error {
	if e.DryRun {
		return nil
	}
	return e.spaces[ks].filter.Unseal(ctx, reason)
}

// followerOf returns what tells a keyspace's filter how its follower is doing; nil if it has none.
func (e *Engine) followerOf(ks *keyspace.Keyspace) func(context.Context) (bloomsync.Follower, error) {
	if ks.Follow == nil {
		return nil
	}
	return func(ctx context.Context) (bloomsync.Follower, error) {
		r, err := follow.Load(ctx, e.Store.Client, ks.Label)
		return bloomsync.Follower{Behind: r.Behind(e.Store.Now()), Complete: r != nil && r.Complete}, err
	}
}

// rowsOf returns what tells which of a followed keyspace's ids have rows, or nil if nothing can.
func (e *Engine) rowsOf(ctx context.Context, ks *keyspace.Keyspace) (rows source.Source) {
	if ks.Query != "" {
		return e.table(ks)
	}
	server, known := e.servers[ks.Source], &e.spaces[ks].followedIDs
	known.Lock()
	defer known.Unlock()
	if time.Since(known.found) < time.Minute {
		return known.rows
	}
	defer func() {
		if ctx.Err() == nil { // or nothing was learnt
			known.rows, known.found = rows, time.Now()
		}
	}()
	if ks.Keys.Family() {
		if record, err := follow.Load(ctx, e.Store.Client, ks.Label); err != nil || record.KeepsStar(ks) {
			return nil // so that the audit deletes no member either
		}
	}
	// The resync can do without, and the follower reports whatever fails here.
	_ = server.Budget().Do(ctx, budget.Bulk, func(t *budget.Ticket) error {
		table, err := server.FollowedIDs(ctx, t, ks)
		if table != nil {
			rows = table
		}
		return err
	})
	return rows
}
