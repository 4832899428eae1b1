package infer

import (
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/source"
	"github.com/cache-stoker/stoker/internal/source/postgres"
)

var postgresSpelling = spelling{
	quote: postgres.Quote,
	literal: func(text string) string {
		if strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) }) {
			return fmt.Sprintf(`convert_from('\x%x', 'UTF8')`, text)
		}
		return inQuotes(text)
	},
	concat: func(texts ...string) string { return "(" + strings.Join(texts, " || ") + ")" },
	text: func(c *column, sql string) string {
		switch {
		case c.declaredAs("[]"):
			return "to_json(" + sql + ")::text"
		case c.isBinary():
			return "convert_from(" + sql + ", 'UTF8')"
		default:
			return sql + "::text"
		}
	},
	boolean: func(c *column, sql string) string {
		if c.isBoolean() {
			return sql + "::text"
		}
		return "(" + sql + " <> 0)::text"
	},
	time:  postgresTime,
	clock: func(_ *column, sql string) string { return sql + "::timestamp" },

	milliseconds: func(_ *field, sql string) string { return "date_trunc('milliseconds', " + sql + ")" },

	orElse:      "COALESCE(%s, %s)",
	jsonString:  "to_json(%s)::text",
	number:      "%s::text",
	base64:      "replace(encode(%s, 'base64'), chr(10), '')",
	unixSeconds: "extract(epoch FROM %s)",
	document:    "%s::json::text",
}

func postgresTime(d *draft, f *field, style codec.TimeStyle) (sql string, isString bool) {
	name := postgres.Quote(f.Name)
	clock, instant := name+"::timestamp", name
	if f.instant && (style == codec.RFC3339 || d.Zone != "") { // the time that the app's clock shows
		clock = "(" + name + " AT TIME ZONE INTERVAL '" + d.epoch().Format("-07:00") + "')"
	}
	if !f.instant && (style == codec.Seconds || style == codec.Milliseconds) {
		instant = "(" + clock + " - TIMESTAMP '" + d.epoch().Format(time.DateTime) + "')"
	}
	printed := clock + "::text"
	if f.Type == source.Date {
		printed = name + "::text"
	}
	switch style {
	case codec.Spaced:
		return printed, true
	case codec.ISO:
		return "replace(" + printed + ", ' ', 'T')", true
	case codec.Array:
		if f.Type == source.Date {
			return "to_char(" + name + ", '[YYYY,FMMM,FMDD]')", false
		}
		// Jackson leaves out seconds and nanoseconds that are zero.
		all := "to_char(" + clock + ", '[YYYY,FMMM,FMDD,FMHH24,FMMI,FMSS,') || to_char(" + clock + ", 'US')::int * 1000"
		return "(regexp_replace(" + all + ", '(,0){1,2}$', '') || ']')", false
	case codec.Seconds, codec.Milliseconds:
		perSecond := map[codec.TimeStyle]int{codec.Seconds: 1, codec.Milliseconds: 1000}[style]
		return "floor(extract(epoch FROM " + instant + ") * " + strconv.Itoa(perSecond) + ")::text", false
	default:
		return "(replace(" + clock + "::text, ' ', 'T') || '" + d.epoch().Format("Z07:00") + "')", true
	}
}
