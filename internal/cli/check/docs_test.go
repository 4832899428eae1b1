package check

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/cache-stoker/stoker/internal/testenv"
)

// section returns what a page of the manual has under a heading.
func section(t *testing.T, name, heading string) string {
	page, err := os.ReadFile("../../../docs/" + name)
	testenv.Must(t, err)
	_, text, found := strings.Cut(string(page), "# "+heading+"\n")
	if !found {
		t.Fatalf("the page has no %q", heading)
	}
	text, _, _ = strings.Cut(text, "\n##")
	return text
}

func matches(pattern, text string) (found []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	return found
}

// documentedACL returns the page's words for each purpose. Those for "Always" are a whole command.
func documentedACL(t *testing.T) map[string][]string {
	text := section(t, "access.md", "The Redis ACL")
	words := func(s string) []string { return strings.Fields(strings.NewReplacer(`\`, "", "'", "").Replace(s)) }
	acl := map[string][]string{"Always": words(matches("redis-cli ([^`]*)", text)[0])}
	for _, row := range regexp.MustCompile("(?m)^\\| (.*) \\| `(.*)` \\|$").FindAllStringSubmatch(text, -1) {
		acl[row[1]] = words(row[2])
	}
	return acl
}

func commandRules(words []string) []string {
	return slices.DeleteFunc(slices.Clone(words), func(word string) bool { return word[0] != '+' })
}

func TestThePageHasTheListsACL(t *testing.T) {
	acl := documentedACL(t)
	if len(acl) != len(needs) {
		t.Errorf("the page has %d purposes and the list %d", len(acl), len(needs))
	}
	for _, n := range needs {
		var want []string
		for _, command := range n.commands {
			want = append(want, rule(command))
		}
		if got := commandRules(acl[n.purpose]); !slices.Equal(got, want) {
			t.Errorf("%s:\npage %q\nlist %q", n.purpose, got, want)
		}
	}
}

// Scripts have branches that only a fault reaches.
func TestTheListHasEveryCommandOfEveryScript(t *testing.T) {
	listed := []string{"+hkeys"} // only an app breaks a lock
	for _, rules := range documentedACL(t) {
		listed = append(listed, rules...)
	}
	var calls int
	testenv.Must(t, filepath.WalkDir("../../..", func(path string, d fs.DirEntry, err error) error {
		if err == nil && d.IsDir() && slices.Contains([]string{".git", "examples", "bench", "client"}, d.Name()) {
			return fs.SkipDir
		} else if err != nil || filepath.Ext(path) != ".lua" {
			return err
		}
		script, err := os.ReadFile(path)
		for _, command := range matches(`(?:redis\.p?call|bookkeep)\('(\w+)'`, string(script)) {
			if calls++; !slices.Contains(listed, "+"+strings.ToLower(command)) {
				t.Errorf("%s sends %s", path, command)
			}
			if command == "TOUCH" {
				t.Errorf("%s sends TOUCH, which Redis 7.2 and 7.4 ignore in a script under CLIENT NO-TOUCH", path)
			}
		}
		return err
	}))
	if calls == 0 {
		t.Error("no script was found")
	}
}
