package judge

import (
	"cmp"
	"crypto/sha256"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/keyspace"
)

// ValueKinds is a set of the kinds of value that apps treat differently. An entry whose end_time is null proves
// nothing about how the app writes a time. One whose deleted is 0 does not prove that it caches a row whose deleted is 1.
//
// In a column such as status, every value is a kind of its own. Those share the higher bits, two to a value, as in a
// Bloom filter: no value is stored, and a column that turns out to have very many comes to allow all.
type ValueKinds uint64

const (
	nullValue ValueKinds = 1 << iota
	zeroValue            // 0, false or empty
	otherValue
	firstStatusBit = iota
)

func (k ValueKinds) String() string {
	return cmp.Or(map[ValueKinds]string{nullValue: "null", zeroValue: "zero or empty", otherValue: "set"}[k], "like this one's")
}

// isStatus reports whether a member is one by whose values apps commonly hide rows.
func isStatus(member string) bool {
	member = strings.ToLower(member)
	return slices.ContainsFunc([]string{"status", "state", "stage", "phase", "visibility", "privacy"}, func(word string) bool {
		return strings.HasSuffix(member, word)
	})
}

func kindOfStatus(v gjson.Result) ValueKinds {
	const bits = 53 - firstStatusBit // so that any reader of JSON keeps the number whole
	sum := sha256.Sum256([]byte(v.String()))
	return otherValue | 1<<(firstStatusBit+sum[0]%bits) | 1<<(firstStatusBit+sum[1]%bits)
}

// eachKind passes on the kind of each column in a value that Stoker would write.
func (j Judge) eachKind(value string, yield func(member string, kind ValueKinds)) {
	ofRow := func(row string) {
		written := 0
		j.eachColumn(row, func(name string, v gjson.Result) {
			written++
			kind := kindOfValue(v)
			if kind == otherValue && isStatus(name) {
				kind = kindOfStatus(v)
			}
			yield(name, kind)
		})
		if written == len(j.types) || j.ks.Shape == keyspace.Value { // whose one column needs no second proof
			return
		}
		present := map[string]bool{}
		j.eachMember(row, func(name string, _ gjson.Result) { present[name] = true })
		for _, column := range j.schema.Columns {
			if !present[column.Member] { // the format leaves NULLs out
				yield(column.Member, nullValue)
			}
		}
	}
	switch j.ks.Shape {
	case keyspace.Row, keyspace.Hash, keyspace.Value:
		ofRow(value)
	case keyspace.Rows:
		for row := range gjson.Parse(value).Values() {
			ofRow("[" + row.Raw + "]")
		}
	}
}

func kindOfValue(v gjson.Result) ValueKinds {
	isZero := func(text string) bool {
		if text == "" || text == "false" {
			return true
		}
		if text[0] != '0' || !codec.IsNumber(text) {
			return false
		}
		n, _ := strconv.ParseFloat(text, 64)
		return n == 0
	}
	switch {
	case v.Type == gjson.Null:
		return nullValue
	case v.Type == gjson.String && isZero(v.Str), v.Type != gjson.String && isZero(v.Raw):
		return zeroValue
	default:
		return otherValue
	}
}
