package evidence

import (
	"testing"
	"time"

	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/entries"
	"github.com/cache-stoker/stoker/internal/judge"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/source"
)

func TestAnOldHashIsNotNewerThanItsRowBecauseTheAppWritesItsOtherFields(t *testing.T) {
	hash := func(name, seen, views string) string {
		fields := codec.AppendField(codec.AppendField(nil, "name", []byte(name)), "seen", []byte(seen))
		return string(codec.AppendField(fields, "views", []byte(views)))
	}
	row := source.Row{ID: "1", Outcome: source.Found, Value: hash("new", "today", "0")}
	for name, c := range map[string]struct {
		counters []string
		later    string
		fresh    bool
	}{
		"it counts":                     {[]string{"views"}, hash("old", "today", "8"), false},
		"it counts, and has not said":   {nil, hash("old", "today", "8"), false},
		"it writes the field otherwise": {nil, hash("***", "today", "7"), true},
		"it spoils another field":       {nil, hash("old", "never", "7"), true},
	} {
		ks := &keyspace.Keyspace{Shape: keyspace.Hash, Counters: c.counters, Format: codec.Format{Storage: codec.Hash, NoNullMarker: true}}
		j := judge.New(ks, source.Schema{Columns: []source.Column{{Name: "name", Member: "name"}, {Name: "seen", Member: "seen"}, {Name: "views", Member: "views"}}})
		var n note
		for _, value := range []string{hash("old", "today", "7"), c.later} {
			n = n.after(j, entries.Entry{Entry: ks.Format.Parse(value), TTL: entries.NoTTL}, row, time.Time{}, time.Now())
		}
		if fresh := !n.fresh.IsZero(); fresh != c.fresh {
			t.Errorf("%s: the entry counts as newer than its row: %t", name, fresh)
		}
	}
}
