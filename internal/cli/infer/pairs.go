package infer

import (
	"encoding/json"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/source"
)

const (
	// maxMembers is above any database's limit on columns. An object with more is a map, whose names are data.
	maxMembers = 5000
	// longestConstant bounds the text that a draft copies from the entries.
	longestConstant = 256
)

// pair is a cached object or hash, and the row that it was made from.
type pair struct {
	names  []string // of the members, in order
	member object
	row    object
}

func newPair(cached gjson.Result, row object) pair {
	return pair{names: codec.MemberNames(cached.Raw), member: cached.Map(), row: row}
}

// member is one name's values, over many objects.
type member struct {
	name   string
	values []gjson.Result
}

// membersOf returns the members of some objects, in the order in which they first appear.
func membersOf(pairs []pair) (members []*member) {
	byName := map[string]*member{}
	for _, p := range pairs {
		for _, name := range p.names {
			if byName[name] == nil {
				if len(members) == maxMembers {
					break
				}
				byName[name] = &member{name: name}
				members = append(members, byName[name])
			}
			byName[name].values = append(byName[name].values, p.member[name])
		}
	}
	return members
}

// typeTag reports whether a serializer put the member there to name the class.
func (m *member) typeTag() bool { return strings.HasPrefix(m.name, "@") || m.name == "_class" }

// constant reports whether all of n objects give the member the same short value. One object proves nothing.
func (m *member) constant(n int) bool {
	first := m.values[0]
	return len(m.values) == n && (n > 1 || m.typeTag()) && first.Type != gjson.JSON && len(first.Raw) <= longestConstant &&
		!slices.ContainsFunc(m.values, func(v gjson.Result) bool { return v.Raw != first.Raw })
}

// follows reports whether a member equals a column in nearly every entry, since a few may be stale.
func follows(m *member, c *column, pairs []pair) bool {
	var seen, equal int
	for _, p := range pairs {
		value, cell := p.member[m.name], p.row[c.Name]
		if value.Type == gjson.Null {
			continue
		}
		seen++
		if cell.Type != gjson.Null && c.same(value, cell) {
			equal++
		}
	}
	return equal > 0 && equal*10 >= seen*9
}

func isJSON(text string) bool { return json.Valid([]byte(text)) }

func jsonString(text string) string { return string(gjson.AppendJSONString(nil, text)) }

// same reports whether a cached value could have been made from a cell of the column, in whichever JSON type.
func (c column) same(cached, cell gjson.Result) bool {
	switch {
	case cached.Type == gjson.JSON:
		return gjson.Parse(cell.String()).Type == gjson.JSON && isJSON(cell.String()) && reflect.DeepEqual(cached.Value(), gjson.Parse(cell.String()).Value())
	case cached.IsBool() && c.Type == source.Integer:
		return cell.Raw == cached.Raw || cell.Raw == "1" && cached.Bool() || cell.Raw == "0" && !cached.Bool()
	case cell.Type == gjson.Number && strings.Contains(cell.Raw, "."):
		number, err := strconv.ParseFloat(cached.String(), 64)
		return err == nil && number == cell.Num
	default:
		return cached.String() == cell.String()
	}
}
