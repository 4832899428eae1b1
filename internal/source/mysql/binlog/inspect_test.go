package binlog

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/cache-stoker/stoker/internal/testenv"
)

func TestOnlyTheFirstInspectionCoversKeyspacesSideBySide(t *testing.T) {
	t.Parallel()
	var hcl string
	for i := range 20 {
		hcl += strings.ReplaceAll(items, "item", fmt.Sprintf("t%02d", i)) + "\n"
	}
	rig := testenv.New(t, hcl)
	for _, ks := range rig.Config.All {
		rig.DB.Do("CREATE TABLE " + string(ks.Label) + " (id INT PRIMARY KEY)")
	}
	var overlapped atomic.Bool
	rig.AfterQuery(func() {
		if rig.MySQL.Budget().State().InUse > 1 {
			overlapped.Store(true)
		}
	})
	log := New(rig.MySQL, rig.Config.Database, rig.Config.All)
	for _, first := range []bool{true, false} {
		state, err := log.Inspect(t.Context())
		testenv.Must(t, err)
		if got := overlapped.Swap(false); got != first {
			t.Errorf("first: %t; queries overlapped: %t", first, got)
		}
		for _, ks := range rig.Config.All {
			if tables := state.Coverage[ks].Tables; len(tables) != 1 || tables[0].Name != string(ks.Label) {
				t.Errorf("%s follows %v", ks.Label, tables)
			}
		}
	}
}
