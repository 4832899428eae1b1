package report

import (
	"fmt"
	"html"
	"strings"
)

const chartTitle = "Stoker's throughput beside its baselines"

// The chart has no background, so its colours stand out from both white and near black.
const (
	ink    = "#747c86"
	accent = "#e2590b"
)

// chart draws a panel of bars for each result that has a charted column, each on a linear scale of its
// own that starts at zero. It returns "" if there is none.
func chart(results []Result) string {
	const width, barStart, barRoom, rowHeight = 760, 250, 420, 24
	var body strings.Builder
	y := 0
	for _, r := range results {
		if r.Charted == "" {
			continue
		}
		y += rowHeight
		fmt.Fprintf(&body, `<text x="4" y="%d" font-weight="600">%s: %s</text>`+"\n", y, html.EscapeString(r.Work), html.EscapeString(strings.ToLower(r.Charted)))
		most := 0.0
		for _, c := range r.Contenders {
			most = max(most, c.Figures[r.Charted])
		}
		for _, c := range r.Contenders {
			y += rowHeight
			figure, colour := c.Figures[r.Charted], ink
			if strings.HasPrefix(c.Name, "Stoker") {
				colour = accent
			}
			length := max(1, barRoom*figure/most)
			fmt.Fprintf(&body, `<text x="%d" y="%d" text-anchor="end">%s</text>`+"\n", barStart-10, y, html.EscapeString(c.Name))
			fmt.Fprintf(&body, `<rect x="%d" y="%d" width="%.1f" height="16" rx="2" fill="%s"/>`+"\n", barStart, y-13, length, colour)
			fmt.Fprintf(&body, `<text x="%.1f" y="%d">%s</text>`+"\n", barStart+length+8, y, Number(figure))
		}
		y += rowHeight / 2
	}
	if y == 0 {
		return ""
	}
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="%[1]d" height="%[2]d" viewBox="0 0 %[1]d %[2]d" role="img"`+
		` font-family="system-ui, sans-serif" font-size="14" fill="%s">`+"\n<title>%s</title>\n%s</svg>\n", width, y, ink, chartTitle, &body)
}
