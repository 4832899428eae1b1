package display

import (
	"os/exec"
	"testing"
)

func TestAWordReachesTheShellsCommandAsItIs(t *testing.T) {
	for _, text := range []string{"product:1", "", "a b;$(echo c)'`echo d`*", "茶\x1b[2J\n'\"\\\xff$HOME", "a\u202eb"} {
		word := Shell(text)
		out, err := exec.CommandContext(t.Context(), "env", "LC_ALL=C", "bash", "-c", "printf '[%s]' "+word).Output()
		if err != nil || string(out) != "["+text+"]" || Line(word) != word {
			t.Errorf("%q printed %q, %v", word, out, err)
		}
	}
}
