package status

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/cache-stoker/stoker/internal/worker/audit"
)

func TestWrongEntriesAreAProblemOnlyWhereTheFollowerShouldHavePreventedThem(t *testing.T) {
	now := time.Unix(1_800_000_000, 0)
	for name, c := range map[string]struct {
		followed       bool
		recent         audit.Tally
		problem, claim string
	}{
		"explained":    {true, audit.Tally{Wrong: 2}, "[]", "vouched for"},
		"not followed": {false, audit.Tally{Wrong: 2, Unexplained: 2}, "[]", "every entry compared"},
		"unexplained":  {true, audit.Tally{Wrong: 2, Unexplained: 2}, `2 wrong entries that no change explains, such as "a b\x1b"`, "every entry compared"},
		"left":         {true, audit.Tally{Wrong: 2, Left: 1}, `could not repair 1 wrong entry, such as "a b\x1b"`, "every entry compared"},
	} {
		c.recent.Example = "a b\x1b"
		p := &Proof{Proof: audit.Proof{Recent: c.recent, PassSeconds: 3, Since: now.Add(-time.Minute)}, followed: c.followed}
		p.allowForSweeps([]Primary{{SweepSeconds: 1}, {SweepSeconds: 2, RestSeconds: 240}})
		var problems []string
		Keyspace{Proof: p}.proofProblems(func(format string, args ...any) { problems = append(problems, fmt.Sprintf(format, args...)) })
		if got := fmt.Sprint(problems); len(problems) > 1 || !strings.Contains(got, c.problem) || strings.Contains(got, "\x1b") {
			t.Errorf("%s: the problems are %s", name, got)
		}
		if got := p.Coverage(now); got != c.claim+" since 1m ago; a pass takes up to 4m" {
			t.Errorf("%s: got %q", name, got)
		}
	}
}
