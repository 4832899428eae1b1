package follow

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/cache-stoker/stoker/internal/entries/outcome"
	"github.com/cache-stoker/stoker/internal/source"
)

func TestAWaitingBatchKeepsItsChecksInAThirdOfTheMemory(t *testing.T) {
	checks := make([]outcome.Check, 1000)
	for i := range checks {
		checks[i] = outcome.Check{Key: fmt.Sprint("item:", 100_000+i), Rechecked: i%2 == 0}
	}
	checks[1].Known, checks[2].Replaced = 2, 3
	checks[3].SetTransitions([]source.Transition{{Column: "stock", From: "1"}})
	checks[4].Key += strings.Repeat("\xff", 300)

	b := &batch{checks: slices.Clone(checks)}
	b.measure()
	whole := b.bytes
	b.pack()
	if b.measure(); b.size != len(checks) || b.bytes > whole/3 {
		t.Errorf("%d checks take %d bytes of %d", b.size, b.bytes, whole)
	}
	b.unpack()
	slices.SortFunc(b.checks, func(a, b outcome.Check) int { return strings.Compare(a.Key, b.Key) })
	if !reflect.DeepEqual(b.checks, checks) {
		t.Errorf("the checks came back as %v", b.checks[:5])
	}
}
