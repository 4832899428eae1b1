package display

import (
	"os/exec"
	"testing"
)

func TestHostileTextStaysText(t *testing.T) {
	for _, c := range []struct{ in, word, line string }{
		{"product:1", "product:1", "product:1"},
		{"商品:1", "商品:1", "商品:1"},
		{"", `""`, ""},
		{"a b", `"a b"`, "a b"},
		{"a\x1b[2J\n", `"a\x1b[2J\n"`, `a\x1b[2J\n`},
		{"a\u202eb\u009b", `"a\u202eb\u009b"`, `a\u202eb\u009b`},
		{"a\x9b", `"a\x9b"`, "a\ufffd"},
	} {
		if word, line := Word(c.in), Line(c.in); word != c.word || line != c.line {
			t.Errorf("%q: got %s and %s, want %s and %s", c.in, word, line, c.word, c.line)
		}
	}
}

func TestAWordReachesTheShellsCommandAsItIs(t *testing.T) {
	for _, text := range []string{"product:1", "", "a b;$(echo c)'`echo d`*", "茶\x1b[2J\n'\"\\\xff$HOME", "a\u202eb"} {
		word := Shell(text)
		out, err := exec.CommandContext(t.Context(), "env", "LC_ALL=C", "bash", "-c", "printf '[%s]' "+word).Output()
		if err != nil || string(out) != "["+text+"]" || Line(word) != word {
			t.Errorf("%q printed %q, %v", word, out, err)
		}
	}
}
