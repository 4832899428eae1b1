package judge

import (
	"strings"
	"testing"

	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/source"
)

func TestValuesAreComparedByMeaning(t *testing.T) {
	types := map[string]source.Type{"price": source.Decimal, "at": source.DateTime}
	for _, c := range []struct {
		shape              keyspace.Shape
		cached, ours, want string
	}{
		{keyspace.Row, `{ "b": "\u8336", "a": {"y": 1, "x": 2} }`, `{"a":{"x":2,"y":1},"b":"茶"}`, ""},
		{keyspace.Row, `{"a":19.9,"b":1.0E3,"c":-0.0,"d":5e-1}`, `{"a":19.90,"b":1000,"c":0,"d":0.50}`, ""},
		{keyspace.Row, `{"a":9007199254740992,"b":10,"c":-1,"d":1e999999999}`, `{"a":9007199254740993,"b":1,"c":1,"d":1}`, "a b c d"},
		{keyspace.Row, `{"price":"19.9","name":"19.9"}`, `{"price":"19.90","name":"19.90"}`, "name"},
		{keyspace.Row, `{"price":"0","a":1,"b":"true"}`, `{"price":0,"a":true,"b":true}`, "a b price"},
		{keyspace.Row, `{"a":null,"c":1}`, `{"b":null,"c":1}`, "a b"},
		{keyspace.Row, `{"at":"2030-01-01T00:00:00.120Z"}`, `{"at":"2030-01-01T08:00:00.12+08:00"}`, ""},
		{keyspace.Row, `{"at":"2030-01-01T08:00:00Z"}`, `{"at":"2030-01-01T08:00:00+08:00"}`, "at"},
		{keyspace.Row, `{"at":"2030-01-01T08:00"}`, `{"at":"2030-01-01T08:00:00"}`, ""},
		{keyspace.Row, `{"at":"2030-01-01 08:00:00.000"}`, `{"at":"2030-01-01 08:00:00"}`, ""},
		{keyspace.Row, `{"at":"2030-01-01 08:00:00"}`, `{"at":"2030-01-01T08:00:00"}`, "at"},
		{keyspace.Row, `{"at":"2030-01-01T08:00:00Z"}`, `{"at":"2030-01-01T08:00:00"}`, "at"},
		{keyspace.Row, `{"at":[2030,1,1,8,0],"a":[2030,1,1,8,0]}`, `{"at":[2030,1,1,8,0,0],"a":[2030,1,1,8,0,0]}`, "a"},
		{keyspace.Row, `[1]`, `{"a":1}`, wholeValue},
		{keyspace.Rows, `[{"a":1.0},{"a":2,"b":1}]`, `[{"a":1},{"a":2,"b":2}]`, "b"},
		{keyspace.Rows, `[{"a":2},{"a":1.0}]`, `[{"a":1},{"a":2}]`, rowOrder},
		{keyspace.Rows, `[]`, `[{"a":1}]`, rowCount},
		{keyspace.Value, `{"alice": 1.0}`, `{"alice":1}`, ""},
		{keyspace.Value, `["a.B",{"at":"2030-01-01T00:00:00.000+00:00"}]`, `["a.B",{"at":"2030-01-01T08:00:00+08:00"}]`, ""},
		{keyspace.Value, `{"at":"2030-01-01T08:00:00"}`, `{"at":"2030-01-01 08:00:00"}`, wholeValue},
		{keyspace.Value, `["java.util.HashSet",[17,2,["java.lang.Long",1]]]`, `["java.util.HashSet",[["java.lang.Long",1],2,17]]`, ""},
		{keyspace.Row, `{"ids":["java.util.HashSet",[2,1]],"list":[2,1]}`, `{"ids":["java.util.HashSet",[1,2]],"list":[1,2]}`, "list"},
		{keyspace.Value, `["java.util.HashSet",[2,1]]`, `["java.util.HashSet",[1,3]]`, wholeValue},
		{keyspace.Value, `["java.util.HashSet",[[2,1]]]`, `["java.util.HashSet",[[1,2]]]`, wholeValue},
		{keyspace.Value, `["java.util.ArrayList",[2,1]]`, `["java.util.ArrayList",[1,2]]`, wholeValue},
		{keyspace.Value, `["java.util.LinkedHashSet",[2,1]]`, `["java.util.LinkedHashSet",[1,2]]`, wholeValue},
		{keyspace.Value, `{"alice":2}`, `{"alice":1}`, wholeValue},
	} {
		got := Judge{ks: &keyspace.Keyspace{Shape: c.shape}, types: types}.differences(c.cached, c.ours)
		if strings.Join(got, " ") != c.want {
			t.Errorf("%s against %s: got %q, want %q", c.cached, c.ours, got, c.want)
		}
	}
}

func TestTextIsComparedAsANumberOnlyIfItsColumnIsOne(t *testing.T) {
	ks := &keyspace.Keyspace{Shape: keyspace.Value}
	ks.Format.Text = true
	for columnType, want := range map[source.Type]int{source.Decimal: 0, source.Text: 1} {
		if got := New(ks, source.Schema{Columns: []source.Column{{Type: columnType}}}).differences("19.9", "19.90"); len(got) != want {
			t.Errorf("type %d: got %q", columnType, got)
		}
	}
}

func TestHashesAreComparedFieldByField(t *testing.T) {
	type fields = map[string]string
	ks := &keyspace.Keyspace{Shape: keyspace.Hash, Format: codec.Format{Storage: codec.Hash}}
	types := map[string]source.Type{"price": source.Decimal, "weight": source.Float, "at": source.DateTime, "tags": source.JSON, "n": source.Integer}
	for _, c := range []struct {
		cached, ours fields
		want         string
	}{
		{fields{"price": "19.9", "weight": "1.0E3", "tags": `{"b": 1, "a": 2}`}, fields{"price": "19.90", "weight": "1000", "tags": `{"a":2,"b":1}`}, ""},
		{fields{"name": "19.9", "n": "1.0", "tags": "{"}, fields{"name": "19.90", "n": "1", "tags": "["}, "n name tags"},
		{fields{"at": "2030-01-01T08:00"}, fields{"at": "2030-01-01T08:00:00"}, ""},
		{fields{"at": "[2030,1,1,8,0]"}, fields{"at": "[2030,1,1,8,0,0]"}, ""},
		{fields{"at": "1893456000"}, fields{"at": "1893456000000"}, "at"},
		{fields{"a": "", "c": "\xff"}, fields{"b": "", "c": "\xfe"}, "a b c"},
	} {
		got := Judge{ks: ks, types: types}.differences(codec.HashValue(c.cached), codec.HashValue(c.ours))
		if strings.Join(got, " ") != c.want {
			t.Errorf("%q against %q: got %q, want %q", c.cached, c.ours, got, c.want)
		}
	}
}

func TestALoadersValuesAreBytesUnlessTheyAreJSON(t *testing.T) {
	for storage, want := range map[codec.Storage]int{codec.Opaque: 1, codec.String: 0} {
		ks := &keyspace.Keyspace{Shape: keyspace.Value, Format: codec.Format{Storage: storage, Text: storage == codec.Opaque}}
		if got := New(ks, source.Schema{}).differences(`{"a": 1.0}`, `{"a":1}`); len(got) != want {
			t.Errorf("storage %d: got %q", storage, got)
		}
	}
}
