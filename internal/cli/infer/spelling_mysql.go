package infer

import (
	"fmt"
	"strings"
	"time"
	"unicode"

	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/source"
	"github.com/cache-stoker/stoker/internal/source/mysql"
)

var mysqlSpelling = spelling{
	quote: mysql.Quote,
	literal: func(text string) string { // which means the same in every sql_mode
		if strings.ContainsFunc(text, func(r rune) bool { return r == '\\' || r == '?' || !unicode.IsPrint(r) }) {
			return fmt.Sprintf("_utf8mb4 X'%x'", text)
		}
		return inQuotes(text)
	},
	concat:  func(texts ...string) string { return "CONCAT(" + strings.Join(texts, ", ") + ")" },
	text:    func(_ *column, sql string) string { return "CAST(" + sql + " AS CHAR)" },
	boolean: func(_ *column, sql string) string { return "ELT(1 + (" + sql + " <> 0), 'false', 'true')" },
	time:    mysqlTime,
	clock: func(c *column, sql string) string {
		if c.declaredAs("(") {
			return "CAST(" + sql + " AS DATETIME" + c.declared[strings.Index(c.declared, "("):strings.Index(c.declared, ")")+1] + ")"
		}
		return "CAST(" + sql + " AS DATETIME)"
	},
	milliseconds: func(f *field, sql string) string {
		if f.instant { // arithmetic would make a DATETIME of it
			return sql
		}
		return sql + " - INTERVAL MOD(MICROSECOND(" + sql + "), 1000) MICROSECOND"
	},

	orElse:      "IFNULL(%s, %s)",
	jsonString:  "JSON_QUOTE(%s)",
	number:      "%s",
	base64:      "REPLACE(TO_BASE64(%s), CHAR(10 USING ascii), '')",
	unixSeconds: "UNIX_TIMESTAMP(%s)",
	document:    "IF(JSON_VALID(%[1]s) = 0, 'invalid', %[1]s)",
}

func mysqlTime(d *draft, f *field, style codec.TimeStyle) (sql string, isString bool) {
	name := mysql.Quote(f.Name)
	hasFraction := f.Type == source.DateTime && f.declaredAs("(")
	if f.instant && (style == codec.Seconds || style == codec.Milliseconds) {
		seconds := "NULLIF(UNIX_TIMESTAMP(" + name + "), 0)" // a zero date counts as NULL
		if style == codec.Milliseconds {
			seconds += " * 1000"
		}
		return seconds + " DIV 1", false
	}
	if f.instant && (style == codec.RFC3339 || d.Zone != "") { // the time that the app's clock shows
		name = "(TIMESTAMP '" + d.epoch().Format(time.DateTime) + "' + INTERVAL NULLIF(UNIX_TIMESTAMP(" + name + "), 0) SECOND)"
	}
	switch style {
	case codec.Spaced:
		return "CAST(" + name + " AS CHAR)", true
	case codec.ISO:
		return "REPLACE(CAST(" + name + " AS CHAR), ' ', 'T')", true
	case codec.Array:
		if f.Type == source.Date {
			return "DATE_FORMAT(" + name + ", '[%Y,%c,%e]')", false
		}
		// Jackson leaves out seconds and nanoseconds that are zero.
		end := fmt.Sprintf("IF(SECOND(%[1]s) > 0, CONCAT(',', SECOND(%[1]s)), '')", name)
		if hasFraction {
			end = fmt.Sprintf("IF(MICROSECOND(%[1]s) > 0, CONCAT(',', SECOND(%[1]s), ',', MICROSECOND(%[1]s) * 1000), %[2]s)", name, end)
		}
		return "CONCAT(DATE_FORMAT(" + name + ", '[%Y,%c,%e,%k,'), MINUTE(" + name + "), " + end + ", ']')", false
	case codec.Seconds:
		return "TIMESTAMPDIFF(SECOND, '" + d.epoch().Format(time.DateTime) + "', " + name + ")", false
	case codec.Milliseconds:
		return "TIMESTAMPDIFF(MICROSECOND, '" + d.epoch().Format(time.DateTime) + "', " + name + ") DIV 1000", false
	default:
		layout := "%Y-%m-%dT%H:%i:%s"
		if hasFraction {
			layout += ".%f"
		}
		return "DATE_FORMAT(" + name + ", '" + layout + d.epoch().Format("Z07:00") + "')", true
	}
}
