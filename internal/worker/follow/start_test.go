package follow

import (
	"testing"

	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/source"
)

func TestTheDigestOfOneColumnIsAsStoredAndEachFurtherColumnCounts(t *testing.T) {
	keys, err := keyspace.ParseTemplate("product:<id>", false)
	if err != nil {
		t.Fatal(err)
	}
	digest := func(columns ...string) string {
		tables := []keyspace.FollowedTable{{Schema: "shop", Name: "product", Columns: columns}}
		return settingsOf(&keyspace.Keyspace{Keys: keys}, source.Coverage{Tables: tables})
	}
	if got := digest("id"); got != "ab4c810a99f771ac" {
		t.Errorf("the digest is %s, so an upgrade would start a resync", got)
	}
	if digest("a", "b") == digest("b", "a") || digest("a", "b") == digest("ab") {
		t.Error("other columns have the same digest")
	}
}
