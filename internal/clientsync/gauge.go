package clientsync

import (
	"slices"
	"time"
)

// gaugeWindow is long enough that one report more or less, at its edge, moves a rate by a tenth.
const gaugeWindow = 10 * Every

// Gauge turns reported reads into a rate.
type Gauge struct{ recent []arrival }

type arrival struct {
	at    time.Time
	reads int64
}

// Add takes the reads that were reported since the last call, and returns the reads a second of late.
func (g *Gauge) Add(now time.Time, reads int64) float64 {
	g.recent = slices.DeleteFunc(append(g.recent, arrival{now, reads}), func(a arrival) bool {
		return now.Sub(a.at) > gaugeWindow-Every/2
	})
	var sum float64
	for _, a := range g.recent {
		sum += float64(a.reads)
	}
	return sum / gaugeWindow.Seconds()
}
