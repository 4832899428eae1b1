package infer

import (
	"fmt"
	"slices"
	"strings"

	"github.com/cache-stoker/stoker/internal/config"
	"github.com/cache-stoker/stoker/internal/display"
	"github.com/cache-stoker/stoker/internal/keyspace"
)

// combine writes one configuration for the drafted groups. Of two that cannot stand together, the one with more keys stays.
func combine(blank *draft, groups []*group, coverage string) Discovery {
	sortBySize(groups)
	var found Discovery
	var blocks []string
	for _, g := range groups {
		if g.drafted == nil {
			continue
		}
		g.drafted.Name = freeName(g.drafted, found.Drafted)
		rival := clash(blank, g.drafted, found.Drafted)
		if rival != nil {
			g.drafted, g.reason = nil, fmt.Sprintf("its keys or locks could also be keys of the keyspace %q", rival.Name)
			continue
		}
		found.Drafted = append(found.Drafted, *g.drafted)
		blocks = append(blocks, g.heading()+g.drafted.block())
	}
	for _, g := range groups {
		if g.drafted == nil && !slices.ContainsFunc(found.Drafted, g.isWithin) {
			found.LeftOut = append(found.LeftOut, LeftOut{Pattern: g.name, Keys: len(g.Keys), Reason: g.reason, Try: g.hints})
		}
	}
	if len(blocks) > 0 {
		found.Config = "# Drafted by `stoker init`. " + coverage + "\n" + nextSteps + blank.serverBlocks(withoutSecrets) + strings.Join(blocks, "\n")
	}
	return found
}

const nextSteps = `#
# 1. Settle each line marked UNSURE, and check each ttl and lock against the app.
# 2. Run "stoker check" and "stoker audit". Neither writes anything.
# 3. Uncomment follow where it is a comment. Uncomment prewarm where Redis has room for every row, and the app
#    would cache any of them: a row that the app hides, such as an unpublished one, needs a WHERE in the query.
# 4. Run "stoker run".

`

func (d *Drafted) block() string { return keyspaceBlock(d.Name, d.body) }

func (g *group) heading() string {
	verdict := "The sampled entries: " + describeAudit(g.drafted.Audit) + "."
	if g.drafted.Unwritable != "" {
		verdict = "Stoker cannot write them, so it deletes a key when its row changes: " + g.drafted.Unwritable + "."
	}
	return "# " + display.Line(fmt.Sprintf("The values agree with %q in %s.", g.drafted.Table, names(g.evidence))) + "\n# " + display.Line(verdict) + "\n"
}

// isWithin reports whether a keyspace has all of a group's keys.
func (g *group) isWithin(d Drafted) bool {
	return !slices.ContainsFunc(g.Keys, func(key string) bool {
		_, claimed := d.keyspace.ID(key)
		return !claimed
	})
}

// freeName names a keyspace after its table or, if that name is taken, after its key.
func freeName(d *Drafted, others []Drafted) string {
	isFree := func(name string) bool {
		_, err := keyspace.ParseLabel(name)
		return err == nil && !slices.ContainsFunc(others, func(other Drafted) bool { return other.Name == name })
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

// clash returns a keyspace beside which the configuration refuses another; nil if there is none.
func clash(blank *draft, d *Drafted, others []Drafted) *Drafted {
	for i, other := range others {
		if !mayShareKeys(d.keyspace, other.keyspace) {
			continue
		}
		_, err := config.Parse("draft", []byte(blank.serverBlocks(withSecrets)+other.block()+d.block()))
		if err != nil {
			return &others[i]
		}
	}
	return nil
}

// mayShareKeys saves loading each pair of hundreds of keyspaces.
func mayShareKeys(a, b *keyspace.Keyspace) bool {
	_, entries := a.Keys.Overlap(b.Keys)
	_, locksOfA := a.Locks().Overlap(b.Keys)
	_, locksOfB := b.Locks().Overlap(a.Keys)
	return entries || locksOfA || locksOfB
}
