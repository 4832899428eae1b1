package infer

import (
	"fmt"
	"slices"
	"strings"

	"github.com/cache-stoker/stoker/internal/display"
	"github.com/cache-stoker/stoker/internal/keyspace"
)

// combine writes one configuration for the drafted groups. Of two that cannot stand together, the one with more keys stays.
func (s *session) combine() (found Discovery) {
	sortBySize(s.groups)
	for _, g := range only(s.groups, func(g *group) bool { return g.drafted != nil }) {
		g.drafted.Name = freeName(g.drafted, found.Drafted)
		if i := slices.IndexFunc(found.Drafted, func(other Result) bool { return s.clash(*g.drafted, other) }); i >= 0 {
			g.drafted, g.reason = nil, fmt.Sprintf("its keys or locks could also be keys of the keyspace %q", found.Drafted[i].Name)
			continue
		}
		found.Drafted = append(found.Drafted, *g.drafted)
	}
	for _, g := range only(s.groups, func(g *group) bool { return g.drafted == nil }) {
		found.LeftOut = append(found.LeftOut, LeftOut{Pattern: g.name, Keys: len(g.Keys), Reason: g.reason, Try: g.hints})
	}
	if len(found.Drafted) > 0 {
		found.Config = s.configuration(" "+s.coverage, found.Drafted)
	}
	return found
}

// configuration writes the whole file.
func (o Options) configuration(coverage string, keyspaces []Result) string {
	blocks := each(keyspaces, func(r Result) string {
		verdict := "Under these settings, the sampled entries are: " + describeAudit(r.Audit) + "."
		if r.Unwritable != "" {
			verdict = "Stoker leaves the values to the app, and deletes a key when its row changes: " + r.Unwritable + "."
		}
		return "# Evidence: " + display.Line(r.evidence) + ".\n# " + display.Line(verdict) + "\n" + r.block()
	})
	return "# Drafted by `stoker init`." + coverage + "\n" + nextSteps + o.serverBlocks(withoutSecrets) + strings.Join(blocks, "\n")
}

const nextSteps = `#
# 1. Settle each line marked UNSURE, which is a guess, and check each ttl and lock against the app.
# 2. Run "stoker check" and "stoker audit". Neither writes anything.
# 3. Uncomment follow where it is a comment. Uncomment prewarm where Redis has room for every row, and the app
#    would cache any of them: a row that the app hides, such as an unpublished one, needs a WHERE in the query.
# 4. Run "stoker run".

`

func (r Result) block() string { return keyspaceBlock(r.Name, r.body) }

// freeName names a keyspace after its table or, if that name is taken, after its key.
func freeName(d *Result, others []Result) string {
	isFree := func(name string) bool {
		_, err := keyspace.ParseLabel(name)
		return err == nil && !slices.ContainsFunc(others, func(other Result) bool { return other.Name == name })
	}
	name := string(d.keyspace.Label)
	if !isFree(name) {
		name = fmt.Sprintf("%.64s", strings.Trim(notInLabels.ReplaceAllString(literalText(d.keyspace.Keys), "_"), "_"))
	}
	for n := 2; !isFree(name); n++ {
		name = fmt.Sprintf("%.56s_%d", d.keyspace.Label, n)
	}
	return name
}

// clash reports whether the configuration refuses two keyspaces together.
func (o Options) clash(a, b Result) bool {
	if x, y := a.keyspace.Keys.Prefix(), b.keyspace.Keys.Prefix(); !strings.HasPrefix(x, y) && !strings.HasPrefix(y, x) {
		return false // which saves loading each pair of hundreds of keyspaces
	}
	_, err := o.load(a.block() + b.block())
	return err != nil
}
