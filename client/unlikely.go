package client

import (
	"context"
	"time"

	"github.com/cache-stoker/stoker/internal/bloom/filter"
	"github.com/cache-stoker/stoker/internal/codec"
)

// unlikelyPerSecond is how many ids a second are loaded although a filter that is not complete lacks them.
// More than that is a flood.
const unlikelyPerSecond = 20

// allowance is a token bucket for those loads, which holds a second's worth. Unlike a rate.Limiter it takes
// a token back, so that ids which turn out to have rows do not count towards a flood.
type allowance struct {
	spent float64
	asOf  time.Time
}

func (a *allowance) take(now time.Time) bool {
	a.spent = max(a.spent-unlikelyPerSecond*now.Sub(a.asOf).Seconds(), 0)
	a.asOf = now
	if a.spent+1 > unlikelyPerSecond {
		return false
	}
	a.spent++
	return true
}

func (a *allowance) refund() { a.spent-- }

// foundNewRow reports whether a flight has ended with a row that the filter lacked.
func (f *flight) foundNewRow() bool {
	return f.unlikely && f.err == nil && f.entry.Form != codec.Marker
}

// announceNewRows adds such rows to the filter, so that no flood has them refused.
func (c *core) announceNewRows(ctx context.Context, ended []*flight) {
	var keys []string
	for _, f := range ended {
		if f.foundNewRow() {
			keys = append(keys, f.key)
		}
	}
	c.warn(filter.Add(ctx, c.rdb, c.ks.Label, c.ks.Keys.WithFolded(keys)...))
}
