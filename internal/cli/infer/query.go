package infer

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/source"
	"github.com/cache-stoker/stoker/internal/source/mysql"
)

// builtColumn is the name of the query's column that holds a whole value.
const builtColumn = "cached_json"

// query returns the SELECT, on several lines if it has JSON in it.
func (d *draft) query() string {
	list, space := strings.Join(d.selected, ", "), " "
	if strings.Contains(list, `"`) {
		list, space = strings.ReplaceAll("\n"+strings.Join(d.selected, ",\n"), "\n", "\n  "), "\n"
	} else {
		list = " " + list
	}
	query := "SELECT" + list + space + "FROM " + d.from
	if d.condition != "" {
		query += space + "WHERE " + d.condition
	}
	return query
}

func (d *draft) quotedParts() []string { return each(d.parts(), mysql.Quote) }

// built reports whether only an expression can write the field.
func (d *draft) built(f *field) bool {
	return f.wrapper != "" || f.null != nil || f.isTime() && !f.asText && f.times != "" && f.times != d.format.Rows.Times
}

// alteredPart returns a column of the key that the entries lack, or have in a form that needs an expression.
// Stoker writes every column of the query, and an expression in a part's place would bypass its index.
func (d *draft) alteredPart(fields []field) string {
	for i, name := range d.parts() {
		at := slices.IndexFunc(fields, func(f field) bool { return f.Name == name })
		if at < 0 {
			return name
		}
		if slices.Contains(d.format.Rows.OmitFields, name) {
			continue
		}
		f := &fields[at]
		cast := f.asText && (f.Type != source.Decimal || !d.format.Rows.TextDecimals)
		unnamed := d.placement.keys.Parts()[i] != "id" && !plainName.MatchString(f.alias)
		if cast || unnamed || d.built(f) {
			return name
		}
	}
	return ""
}

// selectFields gives the query a column for each field, and the format what writes them.
func (d *draft) selectFields(fields []field) {
	style := &d.format.Rows
	d.selected, d.partNames = nil, slices.Clone(d.parts())
	for i := range fields {
		f := &fields[i]
		item := f.cell()
		switch {
		case d.isPart(f.Name):
			d.partNames[slices.Index(d.parts(), f.Name)] = f.alias
		case d.built(f) && d.shape == keyspace.Hash:
			item, _ = d.textSQL(f)
			item = f.orNull(item)
		case d.built(f):
			item = d.jsonSQL(f)
			if f.wrapper == "" && f.null == nil && f.Type != source.Text {
				item = "CONCAT(" + item + ")" // json_columns takes only text
			}
			style.JSONColumns = append(style.JSONColumns, f.alias)
		case f.boolean:
			style.Booleans = append(style.Booleans, f.alias)
		case f.document:
			style.JSONColumns = append(style.JSONColumns, f.alias)
		case f.asText && (f.Type != source.Decimal || !style.TextDecimals):
			item, _ = d.textSQL(f)
		case !f.instant:
			item = d.asPrinted(f.column, style.Times)
		}
		if item != mysql.Quote(f.alias) {
			item += " AS " + mysql.Quote(f.alias)
		}
		d.selected = append(d.selected, item)
	}
}

// selectBuilt makes an expression the value. The settings for rows then do nothing, and their doubts are the query's.
func (d *draft) selectBuilt(sql string) {
	d.selected = append(d.quotedParts(), sql+" AS "+mysql.Quote(builtColumn))
	d.shape, d.json = keyspace.Value, true
	preset, _ := codec.Preset(d.preset)
	d.format.Rows = preset.Rows
	for i, g := range d.guesses {
		if slices.Contains([]string{"nulls", "times", "row_members"}, g.setting) {
			d.guesses[i].setting = "query"
		}
	}
}

// The expressions below write what no format setting can. They join text, since the servers' JSON_OBJECT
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
	case f.Type == source.Text || f.Type == source.JSON:
		return asText, f.Type == source.Text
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

// epoch returns the start of Unix time on the app's clock, which a query takes to have a fixed offset.
func (d *draft) epoch() time.Time {
	if d.Zone == "" {
		d.unsure("query", "nothing shows the app's zone, so the query takes its times for UTC; run init again with --time-zone")
		return time.Unix(0, 0).UTC()
	}
	now := d.now.In(d.format.Zone)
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
