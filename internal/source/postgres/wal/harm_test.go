package wal

import "testing"

func TestTheStreamIsSynchronousByAStarOrByItsName(t *testing.T) {
	for standbys, want := range map[string]bool{
		"": false, "a, stoker_2": false, `FIRST 1 ("a, stoker", "a*", "x""stoker")`: false,
		"*": true, "ANY 2(a,*)": true, `"*"`: true, "a,Stoker": true, `1 ("stoker")`: true,
	} {
		if got := (synchronous{standbys, "stoker"}).includesStream(); got != want {
			t.Errorf("%q: got %v", standbys, got)
		}
	}
}
