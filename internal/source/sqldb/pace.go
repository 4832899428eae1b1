package sqldb

import (
	"sync"
	"time"

	"github.com/cache-stoker/stoker/internal/source"
)

const (
	// loadBytes is the most that one load or page holds, give or take one value.
	loadBytes = 8 << 20
	// batchBytes is what a batch aims for, which leaves room for values that are larger than the last ones.
	batchBytes = loadBytes / 2
)

// aim is how long a statement should take, which leaves room for a server that slows down.
func aim(limit time.Duration) time.Duration { return limit / 10 }

// allowance is the aim of a statement that takes some time however little it asks for.
func allowance(aim, fixed time.Duration) time.Duration { return max(aim, min(2*fixed, 6*aim)) }

// statementCost is what one statement read, and how long that took.
type statementCost struct {
	ids, bytes int
	took       time.Duration
}

// pace learns how many ids one statement should ask for. It is safe for concurrent use.
type pace struct {
	aim         time.Duration
	least, most int

	mu    sync.Mutex
	size  int
	last  statementCost
	fixed time.Duration // what a statement takes however few ids it asks for
}

// newPace is for the batches of a load or a page.
func newPace(limit time.Duration) *pace {
	return &pace{aim: aim(limit), least: 1, most: source.MaxBatch, size: source.MaxBatch}
}

// newWalkPace is for the strides of a walk, which reads only ids.
func newWalkPace(limit time.Duration) *pace {
	return &pace{aim: aim(limit), least: shortestStride, most: longestStride, size: shortestStride}
}

func (p *pace) batchSize() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.size
}

// ranOut shrinks the batches after a statement ran out of time. One id alone says nothing of the others.
func (p *pace) ranOut(ids int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if ids > 1 {
		p.size = max(p.least, min(p.size, ids/10))
	}
}

func (p *pace) learn(s statementCost) {
	p.mu.Lock()
	defer p.mu.Unlock()
	// A query that scans its table takes as long for one id as for all. Smaller batches would only multiply the scans.
	if few, many := min(s.ids, p.last.ids), max(s.ids, p.last.ids); few > 0 && many >= 2*few {
		each := (s.took - p.last.took) / time.Duration(s.ids-p.last.ids)
		p.fixed = max(0, min(s.took-each*time.Duration(s.ids), s.took, p.last.took))
	}
	p.last = s

	// used is the share of a batch's allowance that the statement took.
	used := max(float64(s.took)/float64(allowance(p.aim, p.fixed)), float64(s.bytes)/batchBytes, 1e-6)
	fitting := int(float64(s.ids) / used)
	switch {
	case p.size == 1 && s.took < 4*p.aim && s.bytes < batchBytes/2: // only a second size can show the fixed part
		p.size = min(max(fitting, 2), 4)
	case used > 2 || s.bytes > batchBytes:
		p.size = max(p.least, min(fitting, p.size))
	case fitting > p.size:
		p.size = min(fitting, 4*p.size, p.most)
	}
}
