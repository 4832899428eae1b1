package config

import (
	"strings"
	"testing"
)

func TestANullMarkerMayBeAnyBytes(t *testing.T) {
	f := mustParse(t, product("format {\npreset = \"cachedata\"\nnull_marker = { hex = \"80044E2e\" }\n}")).Keyspaces[0].Format
	equal(t, f.NullMarker, "\x80\x04N.")
	equal(t, f.NoNullMarker, false)

	for _, wrong := range []string{`{}`, `{ hex = "8" }`, `{ hex = "0x80" }`, `{ hex = 80 }`, `{ hex = null }`, `{ hex = "80", more = "" }`} {
		_, err := Parse("c.hcl", []byte(product("format { null_marker = "+wrong+" }")))
		if err == nil || !strings.Contains(err.Error(), "hexadecimal digits") {
			t.Errorf("%s: got %v", wrong, err)
		}
	}
}
