package binlog

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/cache-stoker/stoker/internal/source"
	"github.com/cache-stoker/stoker/internal/testenv"
	"github.com/cache-stoker/stoker/internal/testenv/servers"
)

func TestMain(m *testing.M) { testenv.Main(m, servers.Binlog()...) }

const items = `
	keyspace "item" {
		key = "item:<id>"
		follow {
			action = "delete"
			table "item" {}
		}
	}`

// fixture reads the log of a rig's server, for a keyspace of the table item.
type fixture struct {
	*testenv.Rig
	t     *testing.T
	log   *Log
	state source.LogState
	from  source.Position // where the next read begins
}

func newFixture(t *testing.T, rig *testenv.Rig, columns string) *fixture {
	rig.DB.Do("CREATE TABLE item (" + columns + ")")
	f := &fixture{Rig: rig, t: t, log: New(rig.MySQL, rig.Config.Database, rig.Config.All)}
	var err error
	f.state, err = f.log.Inspect(t.Context())
	testenv.Must(t, err)
	f.from = f.state.End
	return f
}

// collector takes changes until the stream has passed a position.
type collector struct {
	until   source.Position
	stop    func()
	changes []source.Change
}

func (c *collector) Change(_ context.Context, change source.Change) error {
	c.changes = append(c.changes, change)
	return nil
}

func (c *collector) Passed(p source.Position) {
	if p.Compare(c.until) >= 0 {
		c.stop()
	}
}

// read returns the changes since the last read.
func (f *fixture) read() ([]source.Change, error) {
	f.t.Helper()
	end, err := f.log.End(f.t.Context())
	testenv.Must(f.t, err)
	ctx, stop := context.WithCancel(f.t.Context())
	defer stop()
	c := &collector{until: end, stop: stop}
	if err := f.log.Read(ctx, f.from, f.state.Coverage, c); !errors.Is(err, context.Canceled) {
		return c.changes, err
	}
	f.from = end
	return c.changes, nil
}

// want compares the changes since the last read. Each is written as its ids, or as a part of why it has none.
func (f *fixture) want(changes ...string) []source.Change {
	f.t.Helper()
	got, err := f.read()
	testenv.Must(f.t, err)
	same, described := len(got) == len(changes), make([]string, len(got))
	for i, c := range got {
		described[i] = fmt.Sprint(strings.Join(c.IDs, " "), c.Unknown)
		same = same && (described[i] == changes[i] || c.Unknown != "" && strings.Contains(c.Unknown, changes[i]) && len(changes[i]) > 9)
	}
	if !same {
		f.t.Fatalf("the changes are %q, want %q", described, changes)
	}
	return got
}
