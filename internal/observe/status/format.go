package status

import (
	"cmp"
	"slices"

	"github.com/cache-stoker/stoker/internal/coord/jobs"
	"github.com/cache-stoker/stoker/internal/judge"
	"github.com/cache-stoker/stoker/internal/problem"
)

// takeFormat puts what the daemons say of a keyspace's format in place of the record's. If they differ, as they may
// for a few seconds, the one that allows least stands.
func (k *Keyspace) takeFormat(instances []Instance) {
	order := []judge.State{judge.Stated, judge.Proven, judge.Unknown, judge.Contradicted}
	var said *judge.Format
	for _, in := range instances {
		format, tends := in.Formats[k.Name]
		if cause, held := in.Held[k.Name]; held {
			format, tends = judge.Format{State: judge.Contradicted, Evidence: problem.Problem{Cause: cause}}, true
		}
		if tends && (said == nil || slices.Index(order, format.State) > slices.Index(order, said.State)) {
			said = &format
		}
	}
	k.Format = cmp.Or(said, k.Format)
	if k.Format == nil {
		return
	}
	if k.Format.State == judge.Contradicted {
		k.Held = k.Format.Evidence.Error()
	}
	for i, j := range k.Jobs {
		k.Jobs[i].held = j.Kind == jobs.Prewarm && !k.Format.Writable()
	}
}

// FormatUnknown reports whether the keyspace's format is neither stated, proven nor contradicted.
func (k Keyspace) FormatUnknown() bool { return k.Format != nil && k.Format.State == judge.Unknown }

func (k Keyspace) formatProblems(add func(string, ...any)) {
	// An empty cache that Stoker is not asked to fill is as it should be.
	switch {
	case k.Held != "":
		add("held, so no value is written: %s", k.Held)
	case k.FormatUnknown() && (k.awaitsFormat || k.Format.Differing > 0):
		add("its format is unknown, so no key is filled, and a changed one is deleted rather than refreshed: %s", k.Format.Evidence)
	}
}
