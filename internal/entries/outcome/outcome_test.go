package outcome

import (
	"encoding/json"
	"testing"
)

func TestCountsAddUpAndReadAsWords(t *testing.T) {
	var c Counts
	if got := c.String(); got != "no keys" {
		t.Errorf("empty counts read %q", got)
	}
	c.Add(Counts{Filled: 990, StuckLock: 2})
	c.Add(Counts{Filled: 8})
	if got := c.String(); got != "998 filled, 2 stuck lock" || c.Total() != 1000 {
		t.Errorf("got %q, %d in all", got, c.Total())
	}
}

func TestEveryOutcomeKeepsItsNameInJSON(t *testing.T) {
	const want = `{"changed":11,"deleted":18,"demoted":5,"dropped":15,"failed":16,"filled":2,"foreign_id":12,"held":17,"idle":20,"locked":9,"no_row":8,` +
		`"not_due":7,"nulled":3,"present":6,"promoted":4,"refreshed":1,"shortened":19,"stuck_lock":10,"unfit":13,"unreadable":14}`
	c := Counts{
		Refreshed: 1, Filled: 2, Nulled: 3, Promoted: 4, Demoted: 5, Present: 6, NotDue: 7, NoRow: 8, Locked: 9,
		StuckLock: 10, Changed: 11, ForeignID: 12, Unfit: 13, Unreadable: 14, Dropped: 15, Failed: 16, Held: 17, Deleted: 18, Shortened: 19, Idle: 20,
	}
	if got, err := json.Marshal(c); err != nil || string(got) != want {
		t.Errorf("got %s (error %v)", got, err)
	}
	var back Counts
	if err := json.Unmarshal([]byte(`{"from_a_later_version":1,`+want[1:]), &back); err != nil || back != c {
		t.Errorf("read back %v (error %v)", back, err)
	}
}
