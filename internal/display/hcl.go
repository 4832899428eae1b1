package display

import (
	"strconv"
	"strings"
)

// goToHCL mends where Go's quoting differs from HCL's. It pairs up backslashes first.
var goToHCL = strings.NewReplacer(`\\`, `\\`, "${", "$${", "%{", "%%{", `\x`, `\u00`, `\a`, `\u0007`, `\b`, `\u0008`, `\f`, `\u000c`, `\v`, `\u000b`)

// HCL returns text as a string on one line, for a configuration that the user will save.
func HCL(s string) string { return goToHCL.Replace(strconv.Quote(s)) }
