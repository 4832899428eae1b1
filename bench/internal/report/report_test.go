package report

import (
	"encoding/xml"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
)

func sample(name string, speed float64) Result {
	return Result{
		Name: name, Work: "Move <keys>", Rounds: 3, Machine: "a machine", Columns: []string{"Speed", "MB"}, Charted: "Speed",
		Contenders: []Contender{
			{Name: "Stoker", Note: "as it comes", Figures: map[string]float64{"Speed": speed, "MB": 12.34}},
			{Name: "a | b", Figures: map[string]float64{"Speed": speed / 4}},
		},
		Targets: []Target{{"Ratio", AtLeast, 4, []float64{5, 3, 4}}, {"Share", Under, 2, []float64{2}}},
	}
}

func TestARunReplacesOnlyItsOwnResults(t *testing.T) {
	path, names := filepath.Join(t.TempDir(), "results.json"), []string{"first", "second", "third"}
	for _, r := range []Result{sample("second", 1), sample("retired", 2), sample("first", 3), sample("second", 4)} {
		results, err := Load(path)
		if err == nil {
			err = Save(path, Merge(names, append(results, r)...))
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	if got, err := Load(path); err != nil || !reflect.DeepEqual(got, []Result{sample("first", 3), sample("second", 4)}) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestANoteIsNotRepeated(t *testing.T) {
	var page strings.Builder
	writeMarkdown(&page, []Result{sample("first", 1), sample("second", 2)})
	if n := strings.Count(page.String(), "as it comes"); n != 1 {
		t.Errorf("the note stands %d times in:\n%s", n, &page)
	}
}

func TestPublishRewritesOnlyWhatIsBetweenTheMarkers(t *testing.T) {
	dir := t.TempDir()
	page := filepath.Join(dir, "page.md")
	if err := os.WriteFile(page, []byte("above\n"+beginMarker+"\nold\n"+endMarker+"\nbelow\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	if err := Publish(page, []Result{sample("move", 40000)}); err != nil {
		t.Fatal(err)
	}
	want := "above\n" + beginMarker + `

![Stoker's throughput beside its baselines](page.svg)

Measured on a machine.

### move

Move <keys>. Medians of 3 rounds.

|  | Speed | MB |
|---|--:|--:|
| Stoker | 40,000 | 12.3 |
| a \| b | 10,000 |  |

- Stoker: as it comes.
- **Missed:** Share: 2, not under 2.

` + endMarker + "\nbelow\n"
	if got, _ := os.ReadFile(page); string(got) != want {
		t.Errorf("got:\n%s", got)
	}

	var svg struct {
		Bars []struct {
			Width float64 `xml:"width,attr"`
		} `xml:"rect"`
	}
	drawn, _ := os.ReadFile(filepath.Join(dir, "page.svg"))
	if err := xml.Unmarshal(drawn, &svg); err != nil || len(svg.Bars) != 2 || svg.Bars[0].Width != 4*svg.Bars[1].Width {
		t.Errorf("%v in:\n%s", err, drawn)
	}
}

func TestAPageWithoutMarkersIsLeftAlone(t *testing.T) {
	page := filepath.Join(t.TempDir(), "page.md")
	if err := os.WriteFile(page, []byte(beginMarker+"\nprose\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	err := Publish(page, nil)
	if got, _ := os.ReadFile(page); err == nil || !strings.HasSuffix(string(got), "prose\n") {
		t.Errorf("got %v and %q", err, got)
	}
}

func TestNumber(t *testing.T) {
	for x, want := range map[float64]string{
		0: "0", 7: "7", 0.002137: "0.00214", -1.234: "-1.23", 27.64: "27.6", 100: "100", -123.4: "-123", 1234567.8: "1,234,568",
		99.04: "99.04", 99.9886: "99.989", 99.99951: "99.99951",
	} {
		if got := Number(x); got != want {
			t.Errorf("Number(%v) = %s, want %s", x, got, want)
		}
	}
}

func TestAPlainMeasurementIsNeitherMetNorMissed(t *testing.T) {
	r := Result{Targets: []Target{{"Saved", None, 0, []float64{33}}}}
	if got, want := r.verdicts()[1], []string{"Saved", Number(33), "none", ""}; !reflect.DeepEqual(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
