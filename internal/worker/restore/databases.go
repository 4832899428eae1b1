package restore

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/cache-stoker/stoker/internal/entries"
	"github.com/cache-stoker/stoker/internal/loop"
	"github.com/cache-stoker/stoker/internal/redisconn"
)

const (
	// scanDuty is the share of the time that a scan spends waiting on Redis.
	scanDuty = 0.05
	// rescanAfter is the least time between two scans.
	rescanAfter = time.Minute
)

// databases tells a key that went from our database from one that changed in another, since Redis names both alike.
//
// A missing key is another database's if its name has been seen there, and never here. Having been seen here is not
// required: a key may be written and deleted before it is looked up. Names are learnt from the keys that Redis
// reports, and from one scan for those that were there before.
type databases struct {
	Options
	shard redisconn.Shard

	here, elsewhere nameSet
	// blind says that another database has had keys, and that we may not look into it. Any name may be there.
	blind atomic.Bool

	scanned atomic.Bool   // the first scan has ended
	doubted atomic.Bool   // before that, a key was taken for another database's
	rescan  chan struct{} // has room for one request
}

func newDatabases(sh redisconn.Shard, opts Options) *databases {
	return &databases{Options: opts, shard: sh, rescan: make(chan struct{}, 1)}
}

// ours takes keys that Redis has named, and those of them that are missing here. It returns the missing ones
// that are not another database's.
func (d *databases) ours(ctx context.Context, named, missing []string) ([]string, error) {
	notePresent(&d.here, named, missing)
	unknown := slices.DeleteFunc(slices.Clone(missing), func(key string) bool { return d.here.has(key) || d.elsewhere.has(key) })
	if len(unknown) > 0 {
		err := d.eachOther(ctx, func(database int) error {
			absent, err := entries.New(d.Store.NodeIn(d.shard.Addr, database), d.Store.Now).Missing(ctx, unknown)
			if err == nil {
				notePresent(&d.elsewhere, unknown, absent)
			}
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	ours := slices.DeleteFunc(slices.Clone(missing), func(key string) bool {
		return !d.here.has(key) && (d.blind.Load() || d.elsewhere.has(key))
	})
	if len(ours) < len(missing) && !d.scanned.Load() {
		d.doubted.Store(true)
	}
	return ours, nil
}

func notePresent(set *nameSet, keys, missing []string) {
	absent := make(map[string]bool, len(missing))
	for _, key := range missing {
		absent[key] = true
	}
	for _, key := range keys {
		if !absent[key] {
			set.add(key)
		}
	}
}

// eachOther visits the other databases that have keys, unless the user may not select them.
func (d *databases) eachOther(ctx context.Context, visit func(database int) error) error {
	if d.blind.Load() {
		return nil
	}
	info, err := redisconn.ReadInfo(ctx, d.Store.Node(d.shard.Addr), "keyspace")
	if err != nil {
		return err
	}
	for _, database := range info.DatabasesBut(d.Store.Database()) {
		err := visit(database)
		if redisconn.Denied(err) {
			d.blind.Store(true)
			return nil
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// missedSome asks for another scan, because some keys that Redis named were not looked up.
func (d *databases) missedSome() {
	select {
	case d.rescan <- struct{}{}:
	default:
	}
}

// learn scans the databases, and again after each missedSome, until ctx ends.
func (d *databases) learn(ctx context.Context) {
	for ctx.Err() == nil {
		err := d.scan(ctx, d.Store.Database(), &d.here)
		if err == nil {
			err = d.eachOther(ctx, func(database int) error { return d.scan(ctx, database, &d.elsewhere) })
		}
		if err != nil { // the shard's probe reports a Redis that fails
			_ = loop.Sleep(ctx, loop.Tick)
			continue
		}
		// A name that both databases had may have been deleted here before the scan came to it.
		if d.scanned.Store(true); d.doubted.Swap(false) {
			for _, ks := range d.Keyspaces {
				d.Missed(ks, errDeaf)
			}
		}
		_ = loop.Sleep(ctx, rescanAfter)
		select {
		case <-ctx.Done():
		case <-d.rescan:
		}
	}
}

func (d *databases) scan(ctx context.Context, database int, into *nameSet) error {
	pace := loop.Pacer{Duty: scanDuty}
	for page, err := range entries.Scan(ctx, d.Store.NodeIn(d.shard.Addr, database), entries.Pattern(d.Keyspaces), 0) {
		for _, key := range page.Keys {
			if ks, _ := d.Keyspaces.Owner(key); ks != nil {
				into.add(key)
			}
		}
		if err != nil || page.Next == 0 {
			return err
		}
		if err := pace.Rest(ctx, page.Took); err != nil {
			return err
		}
	}
	return nil
}
