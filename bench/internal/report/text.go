package report

import (
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/cache-stoker/stoker/internal/display"
)

const (
	beginMarker = "<!-- results: written by `make bench` -->"
	endMarker   = "<!-- end of results -->"
)

// Print writes a result for a terminal.
func Print(w io.Writer, r Result) {
	fmt.Fprintf(w, "\n%s: %s\n", r.Name, r.heading())
	for _, table := range [][][]string{r.figures(), r.verdicts()} {
		fmt.Fprintln(w)
		aligned := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
		for _, row := range table {
			fmt.Fprintln(aligned, "  "+strings.Join(row, "\t"))
		}
		_ = aligned.Flush()
	}
	fmt.Fprintln(w)
	for _, c := range r.Contenders {
		if c.Note != "" {
			fmt.Fprintf(w, "  %s: %s.\n", c.Name, c.Note)
		}
	}
}

// Publish writes results between the markers of a Markdown page, and their chart beside that page.
func Publish(page string, results []Result) error {
	text, err := os.ReadFile(page)
	if err != nil {
		return err
	}
	before, rest, _ := strings.Cut(string(text), beginMarker)
	_, after, ok := strings.Cut(rest, endMarker)
	if !ok {
		return fmt.Errorf("%s needs the line %s and, below it, %s", page, beginMarker, endMarker)
	}
	var out strings.Builder
	out.WriteString(before + beginMarker + "\n\n")
	if svg := chart(results); svg != "" {
		path := strings.TrimSuffix(page, ".md") + ".svg"
		if err := os.WriteFile(path, []byte(svg), 0o644); err != nil {
			return err
		}
		fmt.Fprintf(&out, "![%s](%s)\n\n", chartTitle, filepath.Base(path))
	}
	writeMarkdown(&out, results)
	return os.WriteFile(page, []byte(out.String()+endMarker+after), 0o644)
}

func writeMarkdown(w io.Writer, results []Result) {
	var machines []string
	namesOn := map[string][]string{}
	for _, r := range results {
		if namesOn[r.Machine] == nil {
			machines = append(machines, r.Machine)
		}
		namesOn[r.Machine] = append(namesOn[r.Machine], r.Name)
	}
	for _, machine := range machines {
		if len(machines) > 1 {
			machine += " (" + strings.Join(namesOn[machine], ", ") + ")"
		}
		fmt.Fprintf(w, "Measured on %s.\n\n", machine)
	}
	given := map[string]bool{}
	for _, r := range results {
		fmt.Fprintf(w, "### %s\n\n%s\n\n", r.Name, r.heading())
		writeTable(w, r.figures())
		if items := append(r.notes(given), r.unmet()...); len(items) > 0 {
			fmt.Fprintf(w, "- %s\n\n", strings.Join(items, "\n- "))
		}
	}
}

// defaultSettings goes without saying on the page.
var defaultSettings = regexp.MustCompile(`^default settings(, but for |, with |; |$)`)

// notes returns those of the contenders' notes that have not been given yet.
func (r Result) notes(given map[string]bool) (items []string) {
	for _, c := range r.Contenders {
		note := defaultSettings.ReplaceAllString(c.Note, "")
		if item := c.Name + ": " + note + "."; note != "" && !given[item] {
			items, given[item] = append(items, item), true
		}
	}
	return items
}

// unmet has a sentence for each target that is missed, and for each figure that has no target. The rest mostly repeat
// the table, and stay in the file of results.
func (r Result) unmet() (items []string) {
	for _, t := range r.Targets {
		switch {
		case t.Bound == None:
			items = append(items, fmt.Sprintf("%s: %s.", t.What, t.measured()))
		case !t.Met():
			items = append(items, fmt.Sprintf("**Missed:** %s: %s, not %s %v.", t.What, t.measured(), t.Bound, t.Limit))
		}
	}
	return items
}

// measured gives the median of the rounds, and their range.
func (t Target) measured() string {
	if len(t.Rounds) == 1 {
		return Number(t.Rounds[0])
	}
	return fmt.Sprintf("%s (%s to %s)", Number(Median(t.Rounds)), Number(slices.Min(t.Rounds)), Number(slices.Max(t.Rounds)))
}

func writeTable(w io.Writer, rows [][]string) {
	for i, row := range rows {
		for _, cell := range row {
			fmt.Fprintf(w, "| %s ", strings.ReplaceAll(cell, "|", `\|`))
		}
		fmt.Fprintln(w, "|")
		if i == 0 {
			fmt.Fprintln(w, "|---|"+strings.Repeat("--:|", len(row)-1))
		}
	}
	fmt.Fprintln(w)
}

func (r Result) heading() string {
	if r.Rounds == 1 {
		return r.Work + ". One round."
	}
	return fmt.Sprintf("%s. Medians of %d rounds.", r.Work, r.Rounds)
}

func (r Result) figures() [][]string {
	rows := [][]string{append([]string{""}, r.Columns...)}
	for _, c := range r.Contenders {
		row := []string{c.Name}
		for _, column := range r.Columns {
			if figure, ok := c.Figures[column]; ok {
				row = append(row, Number(figure))
			} else {
				row = append(row, "")
			}
		}
		rows = append(rows, row)
	}
	return rows
}

func (r Result) verdicts() [][]string {
	rows := [][]string{{"Figure", "Measured", "Target", ""}}
	for _, t := range r.Targets {
		target, verdict := fmt.Sprint(t.Bound, " ", t.Limit), "missed"
		switch {
		case t.Bound == None:
			target, verdict = string(None), ""
		case t.Met():
			verdict = "met"
		}
		rows = append(rows, []string{t.What, t.measured(), target, verdict})
	}
	return rows
}

// Number gives three significant digits, or every whole one. A percentage just short of 100 gets as many
// as show the shortfall.
func Number(x float64) string {
	size := math.Abs(x)
	switch {
	case size >= 100 || x == math.Trunc(x):
		return display.Number(int64(math.Round(x)))
	case x > 99:
		return strconv.FormatFloat(x, 'f', 1-int(math.Floor(math.Log10(100-x))), 64)
	default:
		return strconv.FormatFloat(x, 'f', 2-int(math.Floor(math.Log10(size))), 64)
	}
}
