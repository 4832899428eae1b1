package wal

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/cache-stoker/stoker/internal/loop"
	"github.com/cache-stoker/stoker/internal/source"
	"github.com/cache-stoker/stoker/internal/source/budget"
	"github.com/cache-stoker/stoker/internal/timing"
)

// Await implements source.Log. A commit is sent once it is in the log, and shows only when any synchronous standby has
// it too. One that waits for no standby can overtake it, so each earlier commit is looked for as well.
func (l *Log) Await(ctx context.Context, c source.Commit) (sure bool, err error) {
	retry := timing.Backoff{First: 250 * time.Microsecond, Longest: 100 * time.Millisecond}
	for asked := false; l.commits.anyUpTo(c.From); asked = true {
		if asked {
			if err := loop.Sleep(ctx, retry.Fail(time.Now())); err != nil {
				return false, err
			}
		}
		var snapshots []string
		if err := l.server.Ask(ctx, budget.Refresh, &snapshots, "SELECT pg_current_snapshot()::text"); err != nil {
			return false, fmt.Errorf("waiting for a commit to show: %w", err)
		}
		l.commits.dropVisible(snapshots[0])
	}
	return true, nil
}

// unseenCommits is those that have been handed over, and that no snapshot has shown yet, in the log's order.
type unseenCommits struct {
	mu  sync.Mutex
	all []commit
}

type commit struct {
	at  source.Position
	xid uint32
}

func (u *unseenCommits) add(at source.Position, xid uint32) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if len(u.all) == 0 || u.all[len(u.all)-1].xid != xid {
		u.all = append(u.all, commit{at, xid})
	}
}

func (u *unseenCommits) forget() {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.all = nil
}

func (u *unseenCommits) anyUpTo(at source.Position) bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	return len(u.all) > 0 && u.all[0].at.Compare(at) <= 0
}

// dropVisible takes "oldest:next:running,running". Those have 64 bits, and the stream's wrap round at 32.
func (u *unseenCommits) dropVisible(snapshot string) {
	var xids []uint32
	for _, text := range strings.FieldsFunc(snapshot, func(r rune) bool { return r == ':' || r == ',' }) {
		xid, _ := strconv.ParseUint(text, 10, 64)
		xids = append(xids, uint32(xid))
	}
	next, running := xids[1], xids[2:]
	u.mu.Lock()
	defer u.mu.Unlock()
	u.all = slices.DeleteFunc(u.all, func(c commit) bool { return int32(c.xid-next) < 0 && !slices.Contains(running, c.xid) })
}
