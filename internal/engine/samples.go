package engine

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/loop"
)

// samples lets jobs share the scans that draw their samples. A scan for one keyspace costs Redis as much as one for all.
type samples struct {
	scanning sync.Mutex

	mu       sync.Mutex
	waiting  map[*sampleRequest]bool
	expected map[*keyspace.Keyspace]time.Time // when each was last sampled ahead of its turn; zero if never
}

type sampleRequest struct{ ks *keyspace.Keyspace }

// Expect says that a command is about to work on some keyspaces in turn, so that they are sampled together.
func (e *Engine) Expect(keyspaces ...*keyspace.Keyspace) {
	e.samples.mu.Lock()
	defer e.samples.mu.Unlock()
	for _, ks := range keyspaces {
		e.samples.expected[ks] = time.Time{}
	}
}

func newSamples() *samples {
	return &samples{waiting: map[*sampleRequest]bool{}, expected: map[*keyspace.Keyspace]time.Time{}}
}

// draw gives a keyspace a sample from a scan that begins after the call. If the keyspace was expected, a scan of the
// last second will do: it gives only the keys' names, and a review reads their entries anew.
func (s *samples) draw(ks *keyspace.Keyspace, scan func(keyspace.Set) error) error {
	own := s.join(ks)
	s.scanning.Lock()
	defer s.scanning.Unlock()
	requests, keyspaces := s.wanted(own)
	if requests == nil {
		return nil
	}
	err := scan(keyspaces)

	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.waiting, own)
	if err != nil { // which may be this job's alone, so the others go on waiting
		return err
	}
	for _, r := range requests {
		delete(s.waiting, r)
	}
	for _, ks := range keyspaces {
		if _, expected := s.expected[ks]; expected {
			s.expected[ks] = time.Now()
		}
	}
	return nil
}

func (s *samples) join(ks *keyspace.Keyspace) *sampleRequest {
	s.mu.Lock()
	defer s.mu.Unlock()
	request := &sampleRequest{ks}
	if time.Since(s.expected[ks]) > loop.Tick {
		s.waiting[request] = true
	}
	delete(s.expected, ks)
	return request
}

// wanted returns the requests that a scan which begins now would serve, and the keyspaces that it has to cover. It
// returns neither if the caller's own request has been served already.
func (s *samples) wanted(own *sampleRequest) ([]*sampleRequest, keyspace.Set) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.waiting[own] {
		return nil, nil
	}
	covered := maps.Clone(s.expected)
	for r := range s.waiting {
		covered[r.ks] = time.Time{}
	}
	return slices.Collect(maps.Keys(s.waiting)), slices.Collect(maps.Keys(covered))
}
