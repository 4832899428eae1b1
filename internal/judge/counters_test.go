package judge

import (
	"slices"
	"testing"

	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/entries"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/source"
)

func TestWhichChangesMayYetShowANumberToBeACopy(t *testing.T) {
	j := New(&keyspace.Keyspace{Shape: keyspace.Value}, source.Schema{Columns: []source.Column{{Name: "qty", Type: source.Integer}}})
	change := source.Transition{Column: "stock", From: "100", To: "101"}
	renamed := source.Transition{Column: "qty", From: "100", To: "101"}
	for cached, want := range map[string][]source.Transition{
		"101": nil, // the cache was ahead, and may count back to 100
		"100": {renamed, change},
		"99":  {change}, // an earlier change may be about to make it 100
	} {
		e := entries.Entry{Entry: codec.Entry{Form: codec.Plain, Raw: cached, Value: cached}}
		got := j.MayShowCopies(Case{Entry: e, Row: source.Row{Outcome: source.Found, Value: "101"}, Transitions: []source.Transition{change}})
		if !slices.Equal(got, want) {
			t.Errorf("with %s cached: %v, want %v", cached, got, want)
		}
	}
}
