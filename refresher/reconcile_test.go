package refresher

import (
	"testing"
	"time"

	"github.com/cache-stoker/stoker/internal/entries/intent"
	"github.com/cache-stoker/stoker/internal/entries/outcome"
	"github.com/cache-stoker/stoker/internal/judge"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/testenv"
)

// proven is Evidence of a format that the app's entries have shown, and that nobody has stated.
type proven struct{ Evidence }

func (p proven) Gate(ks *keyspace.Keyspace) judge.Gate {
	gate := p.Evidence.Gate(ks)
	const every = ^judge.ValueKinds(0)
	gate.Evidence.State, gate.Evidence.Kinds = judge.Proven, map[string]judge.ValueKinds{"id": every, "name": every}
	return gate
}

func TestChecksThatBeginAgainDoNotTakeTheAppsNewValueForTheOldRow(t *testing.T) {
	w := newWorld(t, "follow {}")
	w.describeToGate()
	w.opts.Evidence = proven{w.opts.Evidence}
	checks := []outcome.Check{{Key: key(1), Rechecked: true}} // its recheck was refused
	for _, turn := range []outcome.Turn{outcome.First, outcome.Recheck} {
		w.set(key(1), row(1, "masked"), time.Hour)
		checks[0].Turn = turn
		_, err := w.Submit(w.ctx, intent.Work{Keyspace: w.Keyspace, Why: intent.Committed, Checks: checks})
		testenv.Must(t, err)
		if got := w.App.Get(w.ctx, key(1)).Val(); got != "" {
			t.Errorf("after turn %d the key holds %s, and should be deleted", turn, got)
		}
	}
}
