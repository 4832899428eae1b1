package top

import (
	"encoding/json"
	"strconv"
	"strings"
	"testing"

	"github.com/rivo/uniseg"

	"github.com/cache-stoker/stoker/internal/display"
	"github.com/cache-stoker/stoker/internal/testenv"
)

func hostileReport() (r Report) {
	for _, name := range []string{"\x1b[2J\u009b\x7f", "a\r\n\tb\"\\", "\u202eabc\U000e0041", strings.Repeat("商品", 90) + ":end", "\xff"} {
		usage := Usage{Database: 2, SampledReads: 9, ReadsPerSecond: new(22.5), Type: "string"}
		r.Keys = append(r.Keys, Key{Key: display.Text(name), Usage: usage, Expiring: true})
		r.Patterns = append(r.Patterns, Pattern{Pattern: display.Text(name), Usage: usage})
	}
	return r
}

func TestKeyNamesStayText(t *testing.T) {
	r := hostileReport()
	encoded, err := json.Marshal(r)
	testenv.Must(t, err)
	for _, text := range []string{r.String(), string(encoded)} {
		if strings.ContainsFunc(text, func(c rune) bool { return c != '\n' && !strconv.IsPrint(c) }) || strings.Contains(text, "a\n") {
			t.Errorf("got %q", text)
		}
	}
	var decoded Report
	testenv.Must(t, json.Unmarshal(encoded, &decoded))
	for i, k := range r.Keys {
		if got := decoded.Keys[i].Key; string(got) != strings.ToValidUTF8(string(k.Key), "\ufffd") {
			t.Errorf("%q came back as %q", k.Key, got)
		}
	}
}

func TestAFrameFitsAnyWindow(t *testing.T) {
	r := hostileReport()
	r.Warnings = []string{strings.Repeat("long ", 20), "second", "third"}
	styles := strings.NewReplacer(home, "", clearLine, "", bold, "", reverse, "", plain, "")
	for _, size := range [][2]int{{1, 1}, {30, 5}, {50, 24}, {80, 24}, {81, 18}, {200, 60}} {
		width, height := size[0], size[1]
		text := styles.Replace(frame(r.lines(width, height), width, height))
		rows := strings.Split(text, "\r\n")
		for _, row := range rows {
			if uniseg.StringWidth(row) > width || len(rows) != height {
				t.Fatalf("at %dx%d:\n%s", width, height, text)
			}
		}
		if height >= 24 && (!strings.Contains(text, ":end (db 2)") || !strings.Contains(text, "PATTERN")) {
			t.Errorf("at %dx%d:\n%s", width, height, text)
		}
	}
}
