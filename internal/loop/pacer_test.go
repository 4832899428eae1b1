package loop

import (
	"math"
	"testing"
	"time"
)

func TestThePacerKeepsToItsDutyThoughTimersRunLate(t *testing.T) {
	for _, duty := range []float64{0.001, 0.1, 0.5, 0.9, 1} {
		for _, page := range []time.Duration{20 * time.Microsecond, 3 * time.Millisecond} {
			p := Pacer{Duty: duty}
			var busy, idle time.Duration
			for range 100_000 {
				busy += page
				if rest := p.worked(page); rest > 0 {
					rest += 700 * time.Microsecond
					p.rested(rest)
					idle += rest
				}
			}
			if got := float64(busy) / float64(busy+idle); math.Abs(got/duty-1) > 0.01 {
				t.Errorf("pages of %v took %.4f of the time, want %v", page, got, duty)
			}
		}
	}
}

func TestThePacerNeitherRepaysAStallNorBanksAnOversleep(t *testing.T) {
	p := Pacer{Duty: 0.1}
	if rest := p.worked(2 * time.Second); rest != longestRest {
		t.Errorf("a stall of 2s is followed by a rest of %v", rest)
	}
	p.rested(time.Hour)
	if rest := p.worked(time.Millisecond).Round(time.Millisecond); rest != 8*time.Millisecond {
		t.Errorf("after an oversleep, 1ms of work is followed by a rest of %v, want 8ms", rest)
	}
}
