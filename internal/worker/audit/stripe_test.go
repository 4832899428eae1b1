package audit

import (
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/entries"
)

func TestSweepsThatOutrunTheAuditGiveItEveryKeyOnceInBoundedMemory(t *testing.T) {
	const keys = 20_000
	entry := entries.Entry{Entry: codec.Entry{Raw: strings.Repeat("x", 4000)}}
	s, times, sweeps := &stripe{shared: &usage{}, ready: make(chan struct{}, 1)}, map[string]int{}, 0
	for from := uint64(0); from < allKeys; sweeps++ {
		s.want(from, allKeys)
		s.sweepBegins()
		for id := range keys {
			s.offer("product:"+strconv.Itoa(id), entry)
			if held := s.shared.bytes.Load(); held > room+2*int64(len(entry.Raw)) {
				t.Fatalf("it holds %d bytes", held)
			}
		}
		s.sweepEnded(true)
		for _, c := range s.take(keys) {
			times[c.key]++
		}
		_, _, from = s.state()
	}
	for id := range keys {
		if n := times["product:"+strconv.Itoa(id)]; n != 1 {
			t.Fatalf("key %d came %d times", id, n)
		}
	}
	if fewest := keys * len(entry.Raw) / room; sweeps > 3*fewest || s.shared.bytes.Load() != 0 {
		t.Errorf("it took %d sweeps where %d could do, and %d bytes are still counted", sweeps, fewest, s.shared.bytes.Load())
	}
}

func TestAStripeJoinsASweepAndEndsOnlyWithAWholeOne(t *testing.T) {
	s := &stripe{shared: &usage{}, ready: make(chan struct{}, 1)}
	s.sweepBegins()
	s.want(0, allKeys)
	s.offer("product:1", entries.Entry{})
	s.sweepEnded(true)
	if waiting, over, _ := s.state(); waiting != 1 || over {
		t.Errorf("it took %d entries from a sweep that had begun before it, and over is %t", waiting, over)
	}
	s.sweepBegins()
	s.sweepEnded(false)
	if _, over, upTo := s.state(); !over || upTo != 0 {
		t.Errorf("after a sweep that failed: over is %t, up to %d", over, upTo)
	}
}

func TestAuditsOfOneSourceRestForEachOthersLoads(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, began, ends := &share{turn: make(chan struct{}, 1)}, time.Now(), make(chan time.Duration)
		for range 4 {
			go func() {
				_ = s.do(t.Context(), func() time.Duration { return time.Second })
				ends <- time.Since(began)
			}()
		}
		for want := range 4 {
			if got := <-ends; got != time.Duration(want)*time.Second {
				t.Errorf("load %d came after %v", want, got)
			}
		}
	})
}

func TestFullPaceLastsUntilAPassFindsNothingAndBacksOffIfEachDoes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := &passes{audit: begin(Options{withRows: &withRows{}}), hurries: firstHurries}
		pass := func(unexplained int) (nextIsHurried bool, wait time.Duration) {
			p.hurried, p.record.Current.Unexplained = true, unexplained
			p.endPass(time.Now())
			return p.hurried, max(p.hurries.Left(time.Now()), 0)
		}
		if again, _ := pass(5); !again {
			t.Error("no pass at full pace checks the first")
		}
		for _, want := range []time.Duration{2 * followedEvery, 4 * followedEvery} {
			if again, wait := pass(5); again || wait != want {
				t.Errorf("hurried again: %t; the wait is %v, want %v", again, wait, want)
			}
		}
		if again, wait := pass(0); again || wait != 0 {
			t.Errorf("after a clean pass, hurried again: %t; the wait is %v", again, wait)
		}
	})
}
