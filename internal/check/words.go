package check

import (
	"fmt"
	"strings"

	"github.com/cache-stoker/stoker/internal/terminal"
)

func counted[N int | int64](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	if stem, ok := strings.CutSuffix(noun, "ry"); ok {
		return fmt.Sprintf("%d %sries", n, stem)
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

func size(bytes int64) string {
	switch n := float64(bytes); {
	case n >= 1<<30:
		return fmt.Sprintf("%.1f GiB", n/(1<<30))
	case n >= 1<<20:
		return fmt.Sprintf("%.1f MiB", n/(1<<20))
	case n >= 1<<10:
		return fmt.Sprintf("%.1f KiB", n/(1<<10))
	default:
		return counted(bytes, "byte")
	}
}

// listed joins the first few of some users' words.
func listed(words []string) string {
	const most = 20
	var shown []string
	for _, word := range words[:min(len(words), most)] {
		shown = append(shown, terminal.Word(fmt.Sprintf("%.80s", word)))
	}
	if len(words) > most {
		shown = append(shown, fmt.Sprintf("and %d more", len(words)-most))
	}
	return strings.Join(shown, ", ")
}

// oneLine gives errors that were joined as one sentence.
func oneLine(err error) string { return strings.ReplaceAll(err.Error(), "\n", "; ") }
