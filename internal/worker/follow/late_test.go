package follow

import (
	"strconv"
	"testing"
	"time"

	"github.com/cache-stoker/stoker/internal/entries/outcome"
	"github.com/cache-stoker/stoker/internal/keyspace"
)

// write has Redis name a key, and reports whether it is checked within 100 ms.
func (s *rig) write(key string) bool {
	count := func() int {
		s.mu.Lock()
		defer s.mu.Unlock()
		return len(s.checks[key])
	}
	before, session := count(), s.track.session
	session.tracks = map[*keyspace.Keyspace]*track{s.track.ks: s.track}
	session.current.Store(session)
	session.Written(s.track.ks, key)
	time.Sleep(100 * ms)
	return count() > before
}

func TestAChangedKeyIsCheckedWhenItIsWrittenForTenMinutes(t *testing.T) {
	withRig(t, keyspace.Follow{}, func(s *rig) {
		s.commit(100, 1)
		time.Sleep(rememberFor)
		if changed, other := s.write("item:1"), s.write("item:2"); !changed || other {
			t.Errorf("the changed key was checked: %t; another: %t", changed, other)
		}
		time.Sleep(2 * rememberFor)
		if s.write("item:1") {
			t.Error("the key is never forgotten")
		}
	})
}

func TestTheLatestChangedKeysAreRememberedInBoundedMemory(t *testing.T) {
	var m changedKeys
	const all = 5*rememberAtLeast/2 + 1
	for id := range all {
		m.remember([]outcome.Check{{Key: strconv.Itoa(id)}})
	}
	if held := len(m.newer) + len(m.older); held > 2*rememberAtLeast || !m.update(strconv.Itoa(all-rememberAtLeast), func(*changedKey) {}) {
		t.Errorf("it holds %d keys, or lacks one of the latest", held)
	}
}
