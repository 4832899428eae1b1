package check

import (
	"context"
	"fmt"
	"slices"

	"github.com/cache-stoker/stoker/internal/entries"
	"github.com/cache-stoker/stoker/internal/entries/intent"
	"github.com/cache-stoker/stoker/internal/judge"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/problem"
	"github.com/cache-stoker/stoker/internal/source"
	"github.com/cache-stoker/stoker/internal/worker/follow"
)

// family shows what a pattern with a star covers, and which of those keys a change would leave.
func (s *census) family(ctx context.Context, t topic, c *cache, ks *keyspace.Keyspace) error {
	record, err := follow.Load(ctx, c.Client, ks.Label)
	if err != nil {
		return err
	}
	if record.KeepsStar(ks) {
		t.addProblem(Problem, follow.StarIsText, "")
	}
	if len(s.keys) == 0 {
		s.judgePattern(t)
		return nil
	}
	gate := judge.Gate{Judge: judge.New(ks, source.Schema{})}
	sampled := make([]entries.Entry, len(s.keys))
	err = entries.New(c.Client, c.Now).ReadToJudge(ctx, &ks.Format, s.keys, func(i int, e entries.Entry) bool {
		if sampled[i] = e; e.Expires() {
			gate.Evidence = gate.Evidence.WithKnown(judge.ExpiringMember)
		}
		return true
	})
	if err != nil {
		return err
	}
	var deleted, left []string
	var why problem.Problem
	for i, e := range sampled {
		if d := gate.Decide(judge.Case{Why: intent.Committed, Entry: e, Member: true}); d.Refusal.Exists() {
			left, why = append(left, s.keys[i]), d.Refusal
		} else {
			deleted = append(deleted, s.keys[i])
		}
	}
	if len(deleted) > 0 {
		t.ok("the pattern covers about %s, which changes delete, such as %s", counted(int(s.cached+0.5), "key"), listed(spreadOut(deleted, 5)))
	}
	if len(left) > 0 {
		t.add(Warning, fmt.Sprintf("changes leave %d of %s, such as %s: %s", len(left), counted(len(s.keys), "sampled key"), listed(left[len(left)-1:]), why.Cause), why.Cure)
	}
	return nil
}

// spreadOut picks a few keys that are far apart in their order, and so are likely to be of different kinds.
func spreadOut(keys []string, most int) (picked []string) {
	for part := range slices.Chunk(slices.Sorted(slices.Values(keys)), 1+(len(keys)-1)/most) {
		picked = append(picked, part[0])
	}
	return picked
}

func isFamily(ks *keyspace.Keyspace) bool { return ks.Keys.Family() }
