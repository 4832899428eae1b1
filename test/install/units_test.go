//go:build install

package install

import (
	"regexp"
	"strconv"
	"strings"
	"testing"
)

func testUnits(t *testing.T, prefix string) {
	s := shell{t: t, dir: prefix + "/lib/systemd/system"}
	var sandboxes []string
	for _, unit := range []string{"./stoker.service", "./stoker-prewarm@.service"} {
		// The machine's own units may draw remarks too.
		for line := range strings.Lines(s.run("systemd-analyze", "verify", unit)) {
			if strings.Contains(line, "stoker") {
				t.Errorf("systemd-analyze verify: %s", line)
			}
		}
		out := s.run("systemd-analyze", "security", "--offline=true", unit)
		match := regexp.MustCompile(`exposure level for \S+ ([\d.]+)`).FindStringSubmatch(out)
		if match == nil {
			t.Fatal(out)
		}
		if score, err := strconv.ParseFloat(match[1], 64); err != nil || score >= 2 {
			t.Errorf("%s scores %s, want under 2.0\n%s", unit, match[1], out)
		}
		sandboxes = append(sandboxes, regexp.MustCompile(`# The sandbox(.+\n)+`).FindString(read(t, s.dir, unit)))
	}
	if sandboxes[0] == "" || sandboxes[0] != sandboxes[1] {
		t.Errorf("the units' sandboxes differ:\n%s\n%s", sandboxes[0], sandboxes[1])
	}
}
