package infer

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/source"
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

func (d *draft) quotedParts() []string { return each(d.parts(), d.sql.quote) }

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
		item := d.cell(f)
		switch {
		case d.isPart(f.Name):
			d.partNames[slices.Index(d.parts(), f.Name)] = f.alias
		case d.built(f) && d.shape == keyspace.Hash:
			item, _ = d.textSQL(f)
			item = d.orNull(f, item)
		case d.built(f):
			item = d.jsonSQL(f)
			if f.wrapper == "" && f.null == nil && f.Type != source.Text {
				item = d.sql.concat(item) // json_columns takes only text
			}
			style.JSONColumns = append(style.JSONColumns, f.alias)
		case f.isBoolean() && !f.asText: // which needs no setting
		case f.boolean:
			style.Booleans = append(style.Booleans, f.alias)
		case f.document:
			style.JSONColumns = append(style.JSONColumns, f.alias)
		case f.asText && (f.Type != source.Decimal || !style.TextDecimals):
			item, _ = d.textSQL(f)
		case !f.instant:
			item = d.asPrinted(f.column, style.Times)
		}
		if f.milliseconds && !d.isPart(f.Name) && !d.built(f) && !f.asText {
			item = d.sql.milliseconds(f, item)
		}
		if item != d.sql.quote(f.alias) {
			item += " AS " + d.sql.quote(f.alias)
		}
		d.selected = append(d.selected, item)
	}
}

// selectBuilt makes an expression the value. The settings for rows then do nothing, and their doubts are the query's.
func (d *draft) selectBuilt(sql string) {
	d.selected = append(d.quotedParts(), sql+" AS "+d.sql.quote(builtColumn))
	d.shape, d.json = keyspace.Value, true
	preset, _ := codec.Preset(d.preset)
	d.format.Rows = preset.Rows
	for i, g := range d.guesses {
		if slices.Contains([]string{"nulls", "times", "row_members"}, g.setting) {
			d.guesses[i].setting = "query"
		}
	}
}

// jsonSQL returns the SQL for a field's JSON, with what the app puts round it and writes for NULL.
func (d *draft) jsonSQL(f *field) string {
	sql, isString := d.textSQL(f)
	if isString {
		sql = fmt.Sprintf(d.sql.jsonString, sql)
	}
	return d.orNull(f, d.round(f.wrapper, sql))
}

// cell returns the SQL for what the app reads from a field's column.
func (d *draft) cell(f *field) string {
	if f.blank {
		return "NULLIF(" + d.sql.quote(f.Name) + ", '')"
	}
	return d.sql.quote(f.Name)
}

func (d *draft) orNull(f *field, sql string) string {
	if f.null == nil {
		return sql
	}
	return fmt.Sprintf(d.sql.orElse, sql, d.sql.literal(*f.null))
}

// textSQL returns the SQL for a field's text, and whether JSON has that as a string.
func (d *draft) textSQL(f *field) (sql string, isString bool) {
	name := d.cell(f)
	if f.Type != source.Text && f.declaredAs("bit", "zerofill") {
		name = "(" + name + " + 0)"
	}
	asText := d.sql.text(f.column, name)
	switch {
	case f.boolean:
		return d.sql.boolean(f.column, name), false
	case f.document:
		return fmt.Sprintf(d.sql.document, asText), false
	case f.asText || f.Type == source.Decimal && d.format.Rows.TextDecimals:
		return asText, true
	case f.isTime():
		return d.sql.time(d, f, cmp.Or(f.times, d.format.Rows.Times))
	case f.isBinary() && d.shape == keyspace.Hash:
		return name, true
	case f.isBinary():
		return fmt.Sprintf(d.sql.base64, name), true
	case f.Type == source.Text || f.Type == source.JSON:
		return asText, f.Type == source.Text
	default:
		return fmt.Sprintf(d.sql.number, name), false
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
		members = append(members, d.sql.literal(jsonString(m.Name)+":"+m.JSON))
	}
	for i := range fields {
		f := &fields[i]
		value := d.jsonSQL(f)
		if !d.format.Rows.OmitNulls && f.null == nil && (f.nullable || f.blank || f.isTime()) { // a zero date counts as NULL
			value = fmt.Sprintf(d.sql.orElse, value, "'null'")
		}
		members = append(members, d.sql.concat(d.sql.literal(jsonString(f.member)+":"), value))
	}
	return "CONCAT_WS(',',\n  " + strings.Join(members, ",\n  ") + "\n)" // which leaves out a NULL
}
