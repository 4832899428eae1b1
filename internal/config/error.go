package config

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/agext/levenshtein"
	"github.com/hashicorp/hcl/v2"

	"github.com/cache-stoker/stoker/internal/problem"
)

// Error is everything that is wrong with a configuration. It never holds a password or a DSN.
type Error struct {
	file     string
	problems []fault
}

// fault is a problem, and where it is.
type fault struct {
	at      hcl.Pos // zero for the file as a whole
	setting string
	problem.Problem
}

func newError(file string, problems []fault) *Error {
	slices.SortStableFunc(problems, func(a, b fault) int { return cmp.Compare(a.at.Byte, b.at.Byte) })
	return &Error{file, slices.Compact(problems)}
}

// Problems returns them in file order. Each cause begins with its place, as "file:line: setting: ".
func (e *Error) Problems() []problem.Problem {
	all := make([]problem.Problem, len(e.problems))
	for i, p := range e.problems {
		place := e.file
		if p.at.Line > 0 {
			place = fmt.Sprintf("%s:%d: %s", e.file, p.at.Line, p.setting)
		}
		all[i] = problem.Problem{Cause: strings.Map(printable, place+": "+p.Cause), Cure: strings.Map(printable, p.Cure)}
	}
	return all
}

// Error gives a line for each problem.
func (e *Error) Error() string {
	var lines []string
	for _, p := range e.Problems() {
		lines = append(lines, p.Error())
	}
	return strings.Join(lines, "\n")
}

func printable(r rune) rune {
	if unicode.IsPrint(r) {
		return r
	}
	return unicode.ReplacementChar
}

// show quotes a value for a message, unless it looks like a URL or DSN put in the wrong setting.
func show(value string) string {
	if strings.Contains(value, "://") || strings.Contains(value, ":") && strings.Contains(value, "@") {
		return "(not shown, as it may hold a password)"
	}
	if runes := []rune(value); len(runes) > 80 {
		value = string(runes[:80]) + "…"
	}
	return strconv.Quote(value)
}

// suggest is the cure for a word that is not among the known ones.
func suggest(word string, known []string) string {
	const longest = 100 // no known word is like a longer one
	word = word[:min(len(word), longest)]
	best, bestScore := "", 0.6
	for _, name := range known {
		if score := levenshtein.Match(strings.ToLower(word), name, nil); score > bestScore {
			best, bestScore = name, score
		}
	}
	if best == "" {
		return "use one of: " + strings.Join(known, ", ")
	}
	return fmt.Sprintf("did you mean %q?", best)
}
