package bloomsync

import (
	"context"
	"errors"
	"fmt"

	"github.com/cache-stoker/stoker/internal/bloom/filter"
)

// Follower is the state of whatever adds a keyspace's new rows as its source logs them.
type Follower struct {
	Behind   string // why it may not have added them all; "" if it has
	Complete bool   // the log shows every new row, so there is no need to poll for them
}

func (f Follower) hasEveryRow() bool { return f.Behind == "" && f.Complete }

// follower returns the zero Follower if the keyspace has none.
func (f *Filter) follower(ctx context.Context) (Follower, error) {
	if f.opts.Follower == nil {
		return Follower{}, nil
	}
	return f.opts.Follower(ctx)
}

// target is the filter that new ids go to, of either layout.
type target struct {
	add  func(ids []string) error
	test func(ctx context.Context, keys ...string) ([]filter.Answer, error)
}

func (f *Filter) ownTarget(ctx context.Context) target {
	add := func(ids []string) error {
		return filter.Add(ctx, f.opts.Store.Client, f.ks.Label, f.ks.Keys.WithFolded(f.keys(ids))...)
	}
	return target{add, f.testWithFolded}
}

// testWithFolded lets a key pass only if its folded key does too, which is what readers ask for in place of any other spelling.
func (f *Filter) testWithFolded(ctx context.Context, keys ...string) ([]filter.Answer, error) {
	answers, err := f.reader.Test(ctx, f.ks.Keys.WithFolded(keys)...)
	ofFolded := answers[len(keys):]
	for i, key := range keys {
		if _, differs := f.ks.Keys.FoldKey(key); differs {
			if answers[i] == filter.Maybe {
				answers[i] = ofFolded[0]
			}
			ofFolded = ofFolded[1:]
		}
	}
	return answers[:len(keys)], err
}

// ErrBuilding says that ids could not be added, and that the build which is under way may lack them.
var ErrBuilding = errors.New("rows were added while the app's filter was being created")

// Add sees that the filter has the ids of some rows. It is to be called after their commit is visible, and
// may be before.
//
// Most changed rows are not new, so ids that pass the filter are left out, except during a build. Otherwise:
//  1. the build walks past the place of an id;
//  2. its row is inserted, and the id passes the old bitmap by chance;
//  3. the new bitmap, which lacks it, is swapped in.
func (f *Filter) Add(ctx context.Context, ids []string) error {
	building, err := f.building(ctx)
	if err != nil {
		return err
	}
	to := f.ownTarget(ctx)
	if f.app != nil {
		live, err := f.app.snapshot(ctx)
		switch {
		case err != nil:
			return err
		case !live.Config.Exists() && building:
			return ErrBuilding
		case !live.Config.Exists(): // the build that follows its creation finds these rows
			return nil
		}
		to = f.appTarget(ctx, live.Config)
	}
	if building {
		return to.add(ids)
	}
	answers, err := to.test(ctx, f.keys(ids)...)
	if err != nil { // a part's shard may be down, and the added set is on another
		return to.add(ids)
	}
	var lacking []string
	for i, answer := range answers {
		if answer != filter.Maybe {
			lacking = append(lacking, ids[i])
		}
	}
	return to.add(lacking)
}

// Unseal says that the filter may lack some rows. It then refuses nothing until it is rebuilt, which Tend
// asks for. An app's filter goes on refusing.
func (f *Filter) Unseal(ctx context.Context, reason string) error {
	return f.mayUnseal(ctx, "unseal", reason)
}

func (f *Filter) building(ctx context.Context) (bool, error) {
	builders, err := f.opts.Store.Client.Exists(ctx, f.ks.Label.Key("lease:bloom")).Result()
	if err != nil {
		return false, fmt.Errorf("checking the filter: %w", err)
	}
	return builders > 0, nil
}
