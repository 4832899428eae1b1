package infer

import (
	"cmp"
	"fmt"
	"strings"
	"time"
	"unicode"

	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/source"
	"github.com/cache-stoker/stoker/internal/source/mysql"
)

// The expressions here write what no format setting can. They join text, since the servers' JSON_OBJECT
// differ: MySQL's sorts the members, and some readers need the class first. Each is NULL for a NULL.

// literal writes text for SQL, such that it means the same in every sql_mode.
func literal(text string) string {
	if strings.ContainsFunc(text, func(r rune) bool { return r == '\\' || r == '?' || !unicode.IsPrint(r) }) {
		return fmt.Sprintf("_utf8mb4 X'%x'", text)
	}
	return "'" + strings.ReplaceAll(text, "'", "''") + "'"
}

// jsonSQL returns the SQL for a field's JSON, with what the app puts round it and writes for NULL.
func (d *draft) jsonSQL(f *field) string {
	sql, isString := d.textSQL(f)
	if isString {
		sql = "JSON_QUOTE(" + sql + ")"
	}
	return f.orNull(f.wrapper.round(sql))
}

// cell returns the SQL for what the app reads from a field's column.
func (f *field) cell() string {
	if f.blank {
		return "NULLIF(" + mysql.Quote(f.Name) + ", '')"
	}
	return mysql.Quote(f.Name)
}

func (f *field) orNull(sql string) string {
	if f.null == nil {
		return sql
	}
	return "IFNULL(" + sql + ", " + literal(*f.null) + ")"
}

// textSQL returns the SQL for a field's text, and whether JSON has that as a string.
func (d *draft) textSQL(f *field) (sql string, isString bool) {
	name := f.cell()
	if f.Type != source.Text && f.declaredAs("bit", "zerofill") {
		name = "(" + name + " + 0)"
	}
	asText := "CAST(" + name + " AS CHAR)"
	switch {
	case f.boolean:
		return "ELT(1 + (" + name + " <> 0), 'false', 'true')", false
	case f.document: // other text would add members to the JSON round it, where this has the row skipped
		return "IF(JSON_VALID(" + asText + ") = 0, 'invalid', " + asText + ")", false
	case f.asText || f.Type == source.Decimal && d.format.Rows.TextDecimals:
		return asText, true
	case f.isTime():
		return d.timeSQL(f)
	case f.isBinary() && d.shape == keyspace.Hash:
		return name, true
	case f.isBinary():
		return "REPLACE(TO_BASE64(" + name + "), CHAR(10 USING ascii), '')", true
	case f.Type == source.Text:
		return asText, true
	case f.Type == source.JSON:
		return asText, false
	default:
		return name, false
	}
}

func (d *draft) timeSQL(f *field) (sql string, isString bool) {
	name := mysql.Quote(f.Name)
	hasFraction := f.Type == source.DateTime && f.declaredAs("(")
	style := cmp.Or(f.times, d.format.Rows.Times)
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
	default:
		epoch := d.epoch()
		if style == codec.Seconds {
			return "TIMESTAMPDIFF(SECOND, '" + epoch.Format(time.DateTime) + "', " + name + ")", false
		}
		if style == codec.Milliseconds {
			return "TIMESTAMPDIFF(MICROSECOND, '" + epoch.Format(time.DateTime) + "', " + name + ") DIV 1000", false
		}
		layout := "%Y-%m-%dT%H:%i:%s"
		if hasFraction {
			layout += ".%f"
		}
		return "DATE_FORMAT(" + name + ", '" + layout + epoch.Format("Z07:00") + "')", true
	}
}

// epoch returns the start of Unix time on the app's clock, which a query takes to have a fixed offset.
func (d *draft) epoch() time.Time {
	if d.Zone == "" {
		d.unsure("query", "nothing shows the app's zone, so the query takes its times for UTC; run init again with --time-zone")
		return time.Unix(0, 0).UTC()
	}
	now := d.now.In(d.zone())
	since, until := now.ZoneBounds()
	d.summerTime = !until.IsZero() && until.Before(now.AddDate(1, 0, 0))
	if since.Year() >= 1970 {
		d.unsure("query", "it takes times to be at %s, as %s has been since %s; an earlier one may be off", now.Format("-07:00"), d.Zone, since.Format(time.DateOnly))
	}
	_, offset := now.Zone()
	return time.Unix(0, 0).In(time.FixedZone("", offset))
}

// objectSQL returns the SQL for a whole row, a member to a line.
func (d *draft) objectSQL(fields []field) string {
	var members []string
	for _, m := range d.format.Rows.Members {
		members = append(members, literal(jsonString(m.Name)+":"+m.JSON))
	}
	for i := range fields {
		f := &fields[i]
		value := d.jsonSQL(f)
		if !d.format.Rows.OmitNulls && f.null == nil && (f.nullable || f.blank || f.isTime()) { // a zero date counts as NULL
			value = "IFNULL(" + value + ", 'null')"
		}
		members = append(members, "CONCAT("+literal(jsonString(f.member)+":")+", "+value+")")
	}
	return "CONCAT_WS(',',\n  " + strings.Join(members, ",\n  ") + "\n)" // which leaves out a NULL
}
