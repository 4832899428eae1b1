package config

import (
	"fmt"
	"strings"
	"testing"
)

func TestWhatOnlyDeletesIsRefusedAnySettingThatWouldDoNothing(t *testing.T) {
	const deletes = "follow {\naction = \"delete\"\ntable \"product\" {}\n}"
	for _, tc := range []struct{ key, settings, want string }{
		{"p:<id>:*", "query = \"SELECT id FROM product\"\nttl = \"1h\"", `or write \\* for a plain star`},
		{"p:<id>:*", "query = \"SELECT id FROM product\"\nttl = \"1h\"\n" + deletes, "no query or loader"},
		{"p:*", deletes + "\nttl = \"1h\"", "is only ever deleted"},
		{"p:*", deletes + "\nformat {}", "is only ever deleted"},
		{"p:*", deletes + "\ncounters = [\"n\"]", "a family has no columns"},
		{"dict", "field = \"<id>\"\nquery = \"SELECT id FROM product\"\nttl = \"1h\"", "a field is only ever deleted"},
		{"dict", "field = \"<id>:*\"\n" + deletes, "cannot have a *"},
		{"dict:*", "field = \"<id>\"\n" + deletes, "cannot have a *"},
		{"dict:<id>", "field = \"<id>\"\n" + deletes, "twice"},
		{"*:<id>", deletes, "it starts with *"},
	} {
		got := refusal(t, fmt.Sprintf("mysql { dsn = \"u@tcp(db)/shop\" }\nkeyspace \"k\" {\nkey = %q\n%s\n}", tc.key, tc.settings))
		if !strings.Contains(got, tc.want) || strings.Count(got, "c.hcl:") != 1 {
			t.Errorf("%s with %s: got %s", tc.key, tc.settings, got)
		}
	}
}
