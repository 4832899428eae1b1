// Package release holds the current code to two promises: a program written against a release keeps
// working, and what that release stored in Redis still opens. Additions pass; removals and changes fail.
//
// Each release has a folder in testdata, named for its number and its commit. The .txt files there were
// recorded from its binary, and the rest is input that it accepts. Its shop has the keyspaces of the earlier
// shops, so that a test runs on every release from the one that brought its subject. Its settings and its
// program have only what it added.
//
// To add a release, list it in releases and give it a folder. To cover more of one, extend the tests.
// Then run `make build` in a clean clone of its commit, and record:
//
//	go test ./test/release -record=/absolute/path/to/the/clone/bin/stoker
//
// That writes the folder of the binary's commit alone. It also runs the tests on that binary, which shows
// that they ask nothing more of the current one.
package release

import (
	"debug/buildinfo"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/cache-stoker/stoker/internal/testenv"
	"github.com/cache-stoker/stoker/internal/testenv/servers"
)

var record = flag.String("record", "", "record a release's fixtures from its `binary`, and test that one")

func TestMain(m *testing.M) { testenv.Main(m, servers.Binlog()...) }

type release struct {
	number int
	commit string
}

var (
	v1 = release{1, "945e267"}
	v2 = release{2, "8fe2951"}

	releases = []release{v1, v2}
)

func (r release) String() string { return fmt.Sprintf("v%d-%s", r.number, r.commit) }

// since reports whether r is some release or a later one.
func (r release) since(first release) bool { return r.number >= first.number }

// underTest returns every release, or with -record the one that the binary was built from.
func underTest(t *testing.T) []release {
	t.Helper()
	if *record == "" {
		return releases
	}
	info, err := buildinfo.ReadFile(*record)
	testenv.Must(t, err)
	clean := slices.Contains(info.Settings, debug.BuildSetting{Key: "vcs.modified", Value: "false"})
	for _, setting := range info.Settings {
		for _, r := range releases {
			if clean && setting.Key == "vcs.revision" && strings.HasPrefix(setting.Value, r.commit) {
				return []release{r}
			}
		}
	}
	t.Fatalf("%s is no build of %v; run `make build` in a clean clone of the release's commit", *record, releases)
	return nil
}

// eachRelease runs a test, in parallel with the others, on some release and on each later one.
func eachRelease(t *testing.T, first release, test func(*testing.T, release)) {
	t.Parallel()
	for _, r := range underTest(t) {
		if r.since(first) {
			t.Run(r.String(), func(t *testing.T) {
				t.Parallel()
				test(t, r)
			})
		}
	}
}

func (r release) fixture(name string) string { return filepath.Join("testdata", r.String(), name) }

func (r release) readFixture(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(r.fixture(name))
	testenv.Must(t, err)
	return string(text)
}

func (r release) readLines(t *testing.T, name string) []string {
	t.Helper()
	return strings.Split(strings.TrimSpace(r.readFixture(t, name)), "\n")
}

func (r release) writeLines(t *testing.T, name string, lines []string) {
	t.Helper()
	testenv.Must(t, os.WriteFile(r.fixture(name), []byte(strings.Join(lines, "\n")+"\n"), 0o644))
}

// keeps fails the test for each line of a fixture that is not among the facts. With -record it first
// writes the facts to the fixture.
func (r release) keeps(t *testing.T, name string, facts []string) {
	t.Helper()
	if *record != "" {
		r.writeLines(t, name, slices.Compact(slices.Sorted(slices.Values(facts))))
	}
	for _, line := range r.readLines(t, name) {
		if !slices.Contains(facts, line) {
			t.Errorf("%s: removed or changed since the release: %s", r.fixture(name), line)
		}
	}
}

// listSources opens the module's folders. The test cache knows nothing of what a subprocess compiles, so
// it would otherwise repeat a pass after a change to cmd/stoker.
var listSources = sync.OnceFunc(func() {
	const root = "../.."
	_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && path != root && entry.IsDir() && strings.HasPrefix(entry.Name(), ".") {
			return filepath.SkipDir
		}
		return nil
	})
})

func binary(t *testing.T) string {
	t.Helper()
	if *record != "" {
		return *record
	}
	listSources()
	return testenv.Binary(t)
}
