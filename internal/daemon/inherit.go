package daemon

import "slices"

// inherit takes over what the shift before held in memory alone: its timers and, unless Redis is now
// another one, what has to be written back if Redis loses its data.
func (s *shift) inherit(old *shift) {
	s.scanner.Inherit(old.scanner)
	if was, is := old.Config.Redis, s.Config.Redis; was.Database != is.Database || was.SentinelMaster != is.SentinelMaster ||
		!slices.ContainsFunc(was.Addresses, func(addr string) bool { return slices.Contains(is.Addresses, addr) }) {
		return
	}

	old.pause.mu.Lock()
	s.pause.inForce, s.pause.epoch = old.pause.inForce, old.pause.epoch
	old.pause.mu.Unlock()
	s.Source.Budget().SetPaused(s.pause.inForce != nil)

	for was, remembered := range old.hot {
		for ks := range s.hot {
			if ks.Label == was.Label {
				s.hot[ks] = remembered
			}
		}
	}
}
