package redisconn

import (
	"testing"
	"time"

	"github.com/cache-stoker/stoker/internal/keyspace"
)

var Slot = slot

func (c *Clock) SetSkew(d time.Duration) { c.skew.Store(int64(d)) }

func Unconnected(opts Options) *Store { return &Store{opts: opts} }

// OpenUnreadFeed opens a feed that nobody reads, until the test ends.
func (s *Store) OpenUnreadFeed(t *testing.T, keyspaces keyspace.Set) error {
	f, err := s.openFeed(t.Context(), s.Shards()[0], prefixes(keyspaces), false)
	if err == nil {
		t.Cleanup(f.close)
	}
	return err
}
