package page

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/cache-stoker/stoker/internal/display"
	"github.com/cache-stoker/stoker/internal/observe/status"
)

// Charts are drawn in a box of 100 by 100, which the style sheet stretches.

// ceiling returns a round number for the top of an axis.
func ceiling(highest float64) float64 {
	unit := math.Pow(10, math.Floor(math.Log10(max(highest, 1))))
	for _, step := range []float64{2, 4, 6, 8} {
		if highest <= step*unit {
			return step * unit
		}
	}
	return 10 * unit
}

// axes labels a chart.
type axes struct{ Top, Half, Left, Right string }

func newAxes(top float64, left, right string) axes {
	return axes{display.Rate(top), display.Rate(top / 2), left, right}
}

// trend is a rate over the last minutes.
type trend struct {
	axes
	Title      string
	Peak       string
	Line, Area string // SVG points
}

func newTrend(title string, past []status.Slice, count func(status.Slice) int) trend {
	if len(past) == 0 {
		return trend{Title: title, Peak: "0", axes: newAxes(ceiling(0), "", "now")}
	}
	rate := func(s status.Slice) float64 { return float64(count(s)) / s.Ended.Sub(s.Began).Seconds() }
	var peak float64
	for _, s := range past {
		peak = max(peak, rate(s))
	}
	top, end := ceiling(peak), past[len(past)-1].Ended
	span := max(end.Sub(past[0].Began), 30*time.Second)
	x := func(t time.Time) float64 { return 100 - 100*end.Sub(t).Seconds()/span.Seconds() }
	var line strings.Builder
	for _, s := range past {
		y := 100 - 100*rate(s)/top
		fmt.Fprintf(&line, "%.2f,%.2f %.2f,%.2f ", x(s.Began), y, x(s.Ended), y)
	}
	return trend{
		axes: newAxes(top, display.Seconds(span.Seconds())+" ago", "now"), Title: title, Peak: display.Rate(peak),
		Line: line.String(), Area: fmt.Sprintf("%.2f,100 %s100,100", x(past[0].Began), &line),
	}
}

// histogram is a keyspace's coming expiries.
type histogram struct {
	axes
	Bucket string
	Bars   []bar
}

type bar struct {
	X, Y, Width, Height float64
	Label               string
	Avalanche           bool
}

func newHistogram(ks status.Keyspace, now time.Time) histogram {
	c := ks.Stats
	width := c.BucketSeconds
	first, last := now.Unix()-now.Unix()%width, now.Unix()+int64(ks.SpanSeconds())
	var highest float64
	for start, n := range c.Expiries {
		if start >= first {
			last, highest = max(last, start), max(highest, float64(n))
		}
	}
	top, step := ceiling(highest), 100/float64((last-first)/width+1)
	h := histogram{axes: newAxes(top, "now", "in "+display.Seconds(float64(last-now.Unix()))), Bucket: display.Seconds(float64(width))}
	for _, start := range slices.Sorted(maps.Keys(c.Expiries)) {
		if n := c.Expiries[start]; start >= first {
			height := max(100*float64(n)/top, 1)
			h.Bars = append(h.Bars, bar{
				X: (float64((start-first)/width) + 0.1) * step, Width: 0.8 * step, Y: 100 - height, Height: height,
				Label:     display.Plural(n, "entry", "entries") + " " + display.Relative(time.Unix(max(start, now.Unix()), 0), now),
				Avalanche: ks.Avalanche() && start <= c.PeakAt && c.PeakAt < start+width,
			})
		}
	}
	return h
}
