package check

import (
	"testing"

	"github.com/cache-stoker/stoker/internal/keyspace"
)

func TestALargeFilterIsToldHowManyPartsToHave(t *testing.T) {
	for _, c := range []struct {
		ids   int64
		parts int
		head  string
		says  []string
	}{
		{1e6, 1, "ok", []string{"1000000 ids take"}},
		{1e8, 1, "warning", []string{"about 122 ms", "bloom.parts = 32, once the apps"}},
		{1e8, 4, "warning", []string{"in 4 parts", "bloom.parts = 32\n"}},
		{1e8, 32, "ok", []string{"in 32 parts"}},
		{1e9, 2, "problem", []string{"512 MiB", "bloom.parts = 512"}},
		{1e10, 1024, "warning", []string{"split the keyspace"}},
	} {
		var r Report
		r.filterSize(&table{ids: c.ids, ks: &keyspace.Keyspace{Label: "k", Bloom: &keyspace.Bloom{Parts: c.parts, FalsePositiveRate: 0.01}}})
		findings{r, t}.has(c.head+" k filter", c.says...)
	}
}
