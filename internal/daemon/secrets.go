package daemon

import (
	"os"
	"sync/atomic"
	"time"
)

// secrets is the file from which systemd took this process's environment. Only root can read it, so no
// reload can apply a change to it, and the daemon can only see that there was one.
type secrets struct {
	path     string    // "" if there is none
	modified time.Time // as of the start
	changed  atomic.Bool
}

func (s *secrets) note(path string) {
	if info, err := os.Stat(path); err == nil {
		s.path, s.modified = path, info.ModTime()
	}
}

// check reports whether the file has changed since the start.
func (s *secrets) check() bool {
	info, err := os.Stat(s.path)
	s.changed.Store(err == nil && !info.ModTime().Equal(s.modified))
	return s.changed.Load()
}

func (s *secrets) problem() string {
	return s.path + " has changed, which a reload does not apply; run `systemctl restart stoker`"
}
