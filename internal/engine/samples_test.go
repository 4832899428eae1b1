package engine

import (
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/loop"
)

// scans records which keyspaces each scan covered, as in "a bc".
type scans struct{ covered []string }

func (s *scans) scan(keyspaces keyspace.Set) error {
	var labels []string
	for _, ks := range keyspaces {
		labels = append(labels, string(ks.Label))
	}
	slices.Sort(labels)
	s.covered = append(s.covered, strings.Join(labels, ""))
	return nil
}

func (s *scans) String() string { return strings.Join(s.covered, " ") }

func TestJobsThatWaitShareTheNextScanAndNotTheOneUnderWay(t *testing.T) {
	a, b, c := &keyspace.Keyspace{Label: "a"}, &keyspace.Keyspace{Label: "b"}, &keyspace.Keyspace{Label: "c"}
	s, made := newSamples(), &scans{}
	var others sync.WaitGroup
	cancelled := errors.New("the first job was cancelled")
	err := s.draw(a, func(keyspaces keyspace.Set) error {
		for _, ks := range []*keyspace.Keyspace{a, b, c} {
			others.Go(func() { _ = s.draw(ks, made.scan) })
		}
		for waiting := 0; waiting < 4; time.Sleep(time.Millisecond) {
			s.mu.Lock()
			waiting = len(s.waiting)
			s.mu.Unlock()
		}
		return made.scan(keyspaces)
	})
	others.Wait()
	if err != nil || made.String() != "a abc" {
		t.Errorf("scanned %q, with the error %v", made, err)
	}
	if err := s.draw(b, func(keyspace.Set) error { return cancelled }); !errors.Is(err, cancelled) || len(s.waiting) > 0 {
		t.Errorf("a failed scan gave %v, and left %d requests", err, len(s.waiting))
	}
}

func TestACommandsScanServesEachKeyspaceOnceAndOnlyWhileItIsNew(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b, c, d := &keyspace.Keyspace{Label: "a"}, &keyspace.Keyspace{Label: "b"}, &keyspace.Keyspace{Label: "c"}, &keyspace.Keyspace{Label: "d"}
		e, made := &Engine{samples: newSamples()}, &scans{}
		draw := func(keyspaces ...*keyspace.Keyspace) {
			for _, ks := range keyspaces {
				_ = e.samples.draw(ks, made.scan)
			}
		}
		e.Expect(a, b, c, d)
		draw(a, b)
		time.Sleep(2 * loop.Tick)
		draw(c, d, d)
		if want := "abcd cd d"; made.String() != want {
			t.Errorf("scanned %q, want %q", made, want)
		}
	})
}
