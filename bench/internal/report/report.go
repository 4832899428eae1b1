// Package report keeps the benchmarks' results, and renders them as text and as a chart.
package report

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
)

// Result is one benchmark. Each figure is a median over its rounds.
type Result struct {
	Name    string `json:"name"`
	Work    string `json:"work"`
	Rounds  int    `json:"rounds"`
	Machine string `json:"machine"`

	Columns    []string    `json:"columns"`
	Charted    string      `json:"charted,omitempty"` // a column, in which more is better
	Contenders []Contender `json:"contenders"`
	Targets    []Target    `json:"targets"`
}

// Contender is one way of doing a benchmark's work.
type Contender struct {
	Name    string             `json:"name"`
	Note    string             `json:"note,omitempty"` // its settings, and anything else that its figures depend on
	Figures map[string]float64 `json:"figures"`        // by column
}

// Bound says on which side of its limit a figure must be.
type Bound string

// The bounds.
const (
	AtLeast Bound = "at least"
	Above   Bound = "above"
	AtMost  Bound = "at most"
	Under   Bound = "under"
	None    Bound = "none" // a plain measurement, which is neither met nor missed
)

// Target is a figure, worked out in each round, and what it should be.
type Target struct {
	What   string    `json:"what"`
	Bound  Bound     `json:"bound"`
	Limit  float64   `json:"limit"`
	Rounds []float64 `json:"rounds"`
}

// Met reports whether the median of the rounds is within the bound.
func (t Target) Met() bool {
	figure := Median(t.Rounds)
	return map[Bound]bool{AtLeast: figure >= t.Limit, Above: figure > t.Limit, AtMost: figure <= t.Limit, Under: figure < t.Limit}[t.Bound]
}

// Median returns the middle value, or the mean of the middle two.
func Median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// Load reads a file of results, which need not exist.
func Load(path string) (results []Result, err error) {
	encoded, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	if err := json.Unmarshal(encoded, &results); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return results, nil
}

// Merge returns the last result for each of the names that has one, in the order of the names.
func Merge(names []string, results ...Result) (merged []Result) {
	latest := map[string]Result{}
	for _, r := range results {
		latest[r.Name] = r
	}
	for _, name := range names {
		if r, ok := latest[name]; ok {
			merged = append(merged, r)
		}
	}
	return merged
}

// Save writes a file of results.
func Save(path string, results []Result) error {
	encoded, err := json.MarshalIndent(results, "", "  ")
	if err != nil {
		return err
	}
	return os.WriteFile(path, append(encoded, '\n'), 0o644)
}
