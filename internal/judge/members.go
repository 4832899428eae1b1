package judge

import (
	"slices"
	"strings"

	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/entries"
	"github.com/cache-stoker/stoker/internal/entries/outcome"
	"github.com/cache-stoker/stoker/internal/problem"
)

// ExpiringMember is the likeness of a family's member that has a TTL. Nothing else is known of one.
var ExpiringMember = Likeness{Structure: "member", Expires: true}

// SomeExpire reports whether any of the keyspace's entries has been seen with a TTL.
func (v Evidence) SomeExpire() bool {
	return slices.ContainsFunc(v.Known, func(l Likeness) bool { return l.Expires })
}

// hyperLogLog starts the string in which PFADD counts.
const hyperLogLog = "HYLL"

const narrowOrState = "narrow the key pattern, or set counters = [] if every key that fits it is a copy"

var (
	untimedAmongTimed = problem.New("it has no TTL and others that fit the pattern have, so it may be a counter or other data of the app's; " + narrowOrState)
	untimedData       = problem.New("it has no TTL and is a number or no string, so it may be a counter or other data of the app's; " + narrowOrState)
)

// member decides for a key that a change covers without naming it, such as one of a family.
// The app has to cope with the going of a key that expires. One that does not is a copy only where none does.
func (g *Gate) member(e entries.Entry) Decision {
	allAreCopies := g.ks.Counters != nil && len(g.ks.Counters) == 0
	switch {
	case e.Form == codec.Missing:
		return leave(outcome.NotDue)
	case e.Expires(), allAreCopies:
	case g.Evidence.SomeExpire():
		return Decision{Outcome: outcome.Held, Refusal: untimedAmongTimed}
	case e.Type != "string" || codec.IsNumber(e.Raw) || strings.HasPrefix(e.Raw, hyperLogLog):
		return Decision{Outcome: outcome.Held, Refusal: untimedData}
	}
	return Decision{Action: Delete, Outcome: outcome.Deleted}
}
