package keyspace

import (
	"strings"
	"testing"
)

func TestEveryNameInAngleBracketsIsAPartUnlessItIsAGenericType(t *testing.T) {
	for pattern, want := range map[string]string{
		"price:<tenant>:<sku>": "tenant sku", "a:<shop_id>:<id>": "shop_id id", "user<name>": "name", "a:<租户>:<id>": "租户 id",
		"Cache<Product>:<id>": "id", "a<b:<id>": "id", "a-><id>": "id", "{tenant}:<id>": "id",
	} {
		keys := mustTemplate(t, pattern)
		if got := strings.Join(keys.Parts(), " "); got != want || keys.String() != pattern {
			t.Errorf("%s: got the parts %q, and %s", pattern, got, keys)
		}
	}
	if _, err := ParseLockName("lock:<tenant>:<id>", mustTemplate(t, "a:<id>")); err == nil {
		t.Error("a lock's name may have a part")
	}
}

func TestComparingLongPatternsBuildsFewKeys(t *testing.T) {
	long := strings.Repeat("x", 900)
	a, _ := ParseTemplate("k:<id>"+long, true)
	for _, pattern := range []string{"other:<id>" + long, "k:<id>x" + long} {
		b, _ := ParseTemplate(pattern, true)
		if built := testing.AllocsPerRun(1, func() { a.Overlap(b) }); built > 25 {
			t.Errorf("%.10s: %v keys were built", pattern, built)
		}
	}
}
