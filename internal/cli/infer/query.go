package infer

import (
	"slices"
	"strings"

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
		if item != mysql.Quote(f.Name) || f.alias != f.Name {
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
