package judge

import (
	"slices"
	"time"

	"github.com/tidwall/gjson"

	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/problem"
	"github.com/cache-stoker/stoker/internal/source"
)

// restyled says how some of the members in which an entry differs from its row are written in another way, if any
// is. A change to a row changes values, and not their JSON types or the zone of their times.
func (j Judge) restyled(cached, ours string, differing []string) (cause problem.Problem) {
	if j.ks.Shape == keyspace.Rows { // whose rows may have moved
		return cause
	}
	members := map[string]gjson.Result{}
	j.eachColumn(cached, func(name string, v gjson.Result) { members[name] = v })
	j.eachColumn(ours, func(name string, b gjson.Result) {
		a, t := members[name], j.types[name]
		switch {
		case cause.Exists() || a.Type == gjson.Null || b.Type == gjson.Null || t == source.JSON || !slices.Contains(differing, name):
		case styleOf(a) != styleOf(b):
			cause = problem.New("its %q is %s, and Stoker would write %s; make the query or the format give what the app writes", name, styleOf(a), styleOf(b))
		case a.Type == gjson.Number && max(a.Int(), b.Int()) >= mostSeconds && instantOf(a).Unix() == instantOf(b).Unix() && min(a.Int(), b.Int()) < mostSeconds:
			cause = problem.New("its %q is the same time in another unit; make the query or the format give what the app writes", name)
		case t != source.Date && (t == source.DateTime || a.Type == gjson.String) && zonesApart(instantOf(a), instantOf(b)):
			cause = problem.New("its %q is off by the hours between two zones; set time_zone to the app's", name)
		}
	})
	return cause
}

// mostSeconds is where Unix times in milliseconds begin.
const mostSeconds = 1e11

// timeLayouts has the ways in which times are written as text. Each also reads a fraction of a second.
var timeLayouts = [...]struct{ layout, name string }{
	{time.RFC3339, "a time with an offset"}, {"2006-01-02T15:04:05", "a time with a T and no offset"}, {time.DateTime, "a time with a space"},
	{"2006-01-02T15:04", "a time with a T and no offset"},
}

func styleOf(v gjson.Result) string {
	switch {
	case v.IsArray():
		return "an array"
	case v.IsObject():
		return "an object"
	case v.IsBool():
		return "a boolean"
	case v.Type == gjson.Number:
		return "a number"
	}
	for _, style := range timeLayouts {
		if _, err := time.Parse(style.layout, v.Str); err == nil {
			return style.name
		}
	}
	return "text"
}

// instantOf reads a time in any style, as if one with no offset were in UTC. It is zero for anything else.
func instantOf(v gjson.Result) time.Time {
	parts := append(v.Array(), make([]gjson.Result, 6)...)
	part := func(i int) int { return int(parts[i].Int()) }
	switch {
	case v.IsArray():
		return time.Date(part(0), time.Month(part(1)), part(2), part(3), part(4), part(5), 0, time.UTC)
	case v.Int() >= mostSeconds:
		return time.UnixMilli(v.Int())
	case v.Type == gjson.Number:
		return time.Unix(v.Int(), 0)
	}
	for _, style := range timeLayouts {
		if t, err := time.Parse(style.layout, v.Str); err == nil {
			return t
		}
	}
	return time.Time{}
}

func zonesApart(a, b time.Time) bool {
	apart := a.Sub(b).Abs()
	return !a.IsZero() && !b.IsZero() && apart > 0 && apart < 24*time.Hour && apart%(15*time.Minute) == 0
}
