package hotkey

import (
	"context"
	"time"

	"github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/internal/redisconn/monitor"
)

// read is one read of a key, some time into a window.
type read struct {
	key   string
	hash  bool
	after time.Duration
}

// capture is what one window on one server showed of our database.
type capture struct {
	monitor.Window
	reads []read
}

// captureWindow opens one window on one server.
func captureWindow(ctx context.Context, s *redisconn.Store, addr string) (c capture, err error) {
	c.Window, err = monitor.Watch(ctx, s, addr, func(l monitor.Line, after time.Duration) {
		if l.Database == s.Database() {
			c.note(l, after)
		}
	})
	return c, err
}

// note keeps the keys of GET, HGET and their kin.
func (c *capture) note(l monitor.Line, after time.Duration) {
	var many, hash bool
	switch string(l.Name) {
	case "mget":
		many = true
	case "get", "getex":
	case "hget", "hmget", "hgetall", "hvals", "hgetex":
		hash = true
	default:
		return
	}
	for key := range l.Args() {
		c.reads = append(c.reads, read{key, hash, after})
		if !many {
			break
		}
	}
}
