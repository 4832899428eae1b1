package judge

import (
	"strconv"

	"github.com/tidwall/gjson"

	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/keyspace"
)

// ValueKinds is a set of the kinds of value that apps treat differently. An entry whose end_time is null proves
// nothing about how the app writes a time. One whose deleted is 0 does not prove that it caches a row whose deleted is 1.
type ValueKinds uint8

const (
	nullValue ValueKinds = 1 << iota
	zeroValue            // 0, false or empty
	otherValue
)

func (k ValueKinds) String() string {
	return map[ValueKinds]string{nullValue: "null", zeroValue: "zero or empty", otherValue: "set"}[k]
}

// eachKind passes on the kind of each column in a value that Stoker would write.
func (j Judge) eachKind(value string, yield func(member string, kind ValueKinds)) {
	ofRow := func(row string) {
		written := 0
		j.eachMember(row, func(name string, v gjson.Result) {
			if _, isColumn := j.types[name]; isColumn {
				written++
				yield(name, kindOfValue(v))
			}
		})
		if written == len(j.types) {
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
	case keyspace.Row, keyspace.Hash:
		ofRow(value)
	case keyspace.Rows:
		for row := range gjson.Parse(value).Values() {
			ofRow("[" + row.Raw + "]")
		}
	case keyspace.Value: // whose one column needs no second proof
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
