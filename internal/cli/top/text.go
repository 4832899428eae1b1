package top

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/rivo/uniseg"

	"github.com/cache-stoker/stoker/internal/display"
)

// roughBelow is the number of reads seen below which chance alone can put a rate off by more than a fifth.
const roughBelow = 100

// columns writes the cells before a name. Names come last, so that no width of theirs can disturb the rest.
func columns(width int, flag, reads, share, kind, size, ttl, count string) string {
	const narrow = 72
	if width < narrow {
		return fmt.Sprintf("%1s %7s %-7s %7s ", flag, reads, kind, ttl)
	}
	return fmt.Sprintf("%1s %8s %6s  %-7s %7s %8s %7s  ", flag, reads, share, kind, size, ttl, count)
}

// line is one line of text. The live view emphasizes headings and flagged keys.
type line struct {
	text               string
	isHeading, isAlarm bool
}

// String returns the whole report, with no name cut short.
func (r Report) String() string {
	var text strings.Builder
	for _, l := range r.lines(math.MaxInt, math.MaxInt) {
		text.WriteString(l.text + "\n")
	}
	return text.String()
}

// lines lays the report out for a window.
func (r Report) lines(width, height int) []line {
	lines := []line{
		{text: fmt.Sprintf("About %s reads/s on %s (%s) over %s", rate(r.ReadsPerSecond), display.Plural(r.Servers, "server", "servers"), r.Topology, display.Seconds(r.Seconds))},
		{text: fmt.Sprintf("Estimated from %s, seen in %s of that time; ~ is rough, ? too few", display.Plural(r.SampledReads, "read", "reads"), display.Percent(significant(r.SampledShare, 2)))},
	}
	for i, warning := range r.Warnings {
		if len(lines) >= height/4 && i > 0 {
			lines = append(lines, line{text: "and " + display.Plural(len(r.Warnings)-i, "more warning", "more warnings"), isAlarm: true})
			break
		}
		for _, text := range wrap("Warning: "+warning, width) {
			lines = append(lines, line{text: text, isAlarm: true})
		}
	}
	if len(r.Keys) == 0 {
		return append(lines, line{}, line{text: "No reads were seen. A key read only a few times a second is easily missed."})
	}

	// The two tables share the rows that are left, and the keys get the larger part.
	notes := r.notes()
	rows := max(height-len(lines)-len(notes)-4, 0)
	patterns := min(len(r.Patterns), max(rows*2/5, rows-len(r.Keys)))
	keys := min(len(r.Keys), rows-patterns)

	lines = append(lines, line{}, heading("SEEN", "KEY", width))
	for _, k := range r.Keys[:keys] {
		lines = append(lines, k.row(k.Expiring || k.isMissed(), k.SampledReads, k.Key, "", width))
	}
	lines = append(append(lines, notes...), line{}, heading("KEYS", "PATTERN", width))
	for _, p := range r.Patterns[:patterns] {
		var note string
		if p.KeysMissing > 0 && p.KeysSeen > 1 {
			note = fmt.Sprintf(" (%d of %d missing)", p.KeysMissing, p.KeysChecked)
		}
		lines = append(lines, p.row(false, p.KeysSeen, p.Pattern, note, width))
	}
	return lines
}

// isMissed reports whether a key is read steadily though it does not exist.
func (k Key) isMissed() bool { return k.Missing && k.ReadsPerSecond != nil }

// notes explains the flags.
func (r Report) notes() (notes []line) {
	count := func(is func(Key) bool) int {
		return len(slices.DeleteFunc(slices.Clone(r.Keys), func(k Key) bool { return !is(k) }))
	}
	if n := count(func(k Key) bool { return k.Expiring }); n > 0 {
		notes = append(notes, line{text: fmt.Sprintf("! %s within %s: readers then miss all at once",
			display.Plural(n, "hot key expires", "hot keys expire"), display.Seconds(expiresSoon.Seconds()))})
	}
	if n := count(Key.isMissed); n > 0 {
		notes = append(notes, line{text: fmt.Sprintf("! %s not exist: every read is a miss", display.Plural(n, "hot key does", "hot keys do"))})
	}
	return notes
}

func heading(count, name string, width int) line {
	return line{text: columns(width, "", "READS/S", "SHARE", "TYPE", "SIZE", "TTL", count) + name, isHeading: true}
}

func (u Usage) row(isFlagged bool, count int, name display.Text, note string, width int) line {
	flag, reads, share, kind, size, ttl := "", "?", "?", cmp.Or(display.Line(u.Type), "?"), "-", "none"
	if isFlagged {
		flag = "!"
	}
	if u.ReadsPerSecond != nil {
		reads, share = rate(*u.ReadsPerSecond), fmt.Sprintf("%.1f%%", 100*u.Share)
		if u.SampledReads < roughBelow {
			reads = "~" + reads
		}
	}
	if u.Bytes > 0 {
		size = display.Bytes(u.Bytes)
	}
	switch {
	case u.Type == missing:
		kind, ttl = "missing", "-"
	case u.Type == "":
		ttl = "-"
	case u.TTLSeconds != nil:
		ttl = display.Seconds(*u.TTLSeconds)
	}
	if u.Database != 0 {
		note += fmt.Sprintf(" (db %d)", u.Database)
	}
	text := columns(width, flag, reads, share, clip(kind, 7), size, ttl, display.Number(count))
	word, room := display.Word(string(name)), width-uniseg.StringWidth(text)
	return line{text: text + shorten(word, max(room-len(note), room*2/3)) + note, isAlarm: isFlagged}
}

func rate(x float64) string { return display.Rate(significant(x, 2)) }

// shorten takes the middle out of a text that needs more than some cells, since keys differ at either end.
func shorten(text string, cells int) string {
	total := uniseg.StringWidth(text)
	if total <= cells {
		return text
	}
	head := clip(text, cells/2)
	tail := text[len(head):]
	for over := total - cells + 1; over > 0 && tail != ""; {
		var width int
		_, tail, width, _ = uniseg.FirstGraphemeClusterInString(tail, -1)
		over -= width
	}
	return head + "…" + tail
}

// clip returns as much of the start of a text as fits in some cells.
func clip(text string, cells int) string {
	for rest := text; rest != ""; {
		_, after, width, _ := uniseg.FirstGraphemeClusterInString(rest, -1)
		if cells -= width; cells < 0 {
			return text[:len(text)-len(rest)]
		}
		rest = after
	}
	return text
}

// wrap breaks a message between words.
func wrap(text string, cells int) (lines []string) {
	for word := range strings.FieldsSeq(text) {
		last := len(lines) - 1
		if last >= 0 && uniseg.StringWidth(lines[last]+word) < cells {
			lines[last] += " " + word
		} else {
			lines = append(lines, word)
		}
	}
	return lines
}
