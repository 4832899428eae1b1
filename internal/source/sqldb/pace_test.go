package sqldb

import (
	"testing"
	"time"
)

func TestBatchesFollowTheCostOfAnID(t *testing.T) {
	const ms = time.Millisecond
	p := newPace(5 * time.Second)
	for _, c := range []struct {
		name        string
		fixed, each time.Duration
		bytes       int
		least, most int
	}{
		{"quick", ms, ms / 100, 200, 500, 500},
		{"20 ms a row", ms, 20 * ms, 200, 20, 50},
		{"quick again", ms, ms / 100, 200, 500, 500},
		{"a scan that fewer ids do not shorten", 2000 * ms, 0, 200, 500, 500},
		{"1 MB a row", ms, ms, 1 << 20, 4, 4},
	} {
		for range 20 {
			n := p.batchSize()
			p.learn(statementCost{ids: n, bytes: n * c.bytes, took: c.fixed + time.Duration(n)*c.each})
		}
		if n := p.batchSize(); n < c.least || n > c.most {
			t.Errorf("%s: %d ids", c.name, n)
		}
	}
}

func TestStridesFollowTheServersSpeed(t *testing.T) {
	const aim = 500 * time.Millisecond
	for _, c := range []struct {
		stride int
		took   time.Duration
		want   int
	}{
		{1000, time.Millisecond, 4000},
		{64_000, time.Millisecond, 100_000},
		{16_000, aim, 16_000},
		{16_000, 5 * aim, 3200},
		{1000, 5 * aim, 1000},
	} {
		p := newWalkPace(10 * aim)
		p.size = c.stride
		p.learn(statementCost{ids: c.stride, took: c.took})
		if got := p.batchSize(); got != c.want {
			t.Errorf("after %d ids in %v: got %d, want %d", c.stride, c.took, got, c.want)
		}
	}
}
