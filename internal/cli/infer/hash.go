package infer

import (
	"fmt"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/entries"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/source"
)

// findHash drafts hashes that have a field for each column.
func (d *draft) findHash(specimens []*specimen) error {
	refuse := func(what string) error { return d.unwritable(len(specimens), what) }
	if encoding := fieldEncoding(specimens); encoding != "" {
		return refuse("a hash in which a field is " + encoding)
	}
	if most(specimens, func(s *specimen) bool { return len(s.rows) > 1 }) {
		return refuse("a hash, for an id that has several rows")
	}
	d.shape = keyspace.Hash
	pairs := each(specimens, d.hashPair)
	fields := d.findMembers(pairs)
	if len(only(fields, func(f field) bool { return !d.isPart(f.Name) })) == 0 {
		return unrelated(refuse("a hash whose fields are not the table's columns"))
	}
	for _, name := range slices.Backward(d.parts()) {
		if c := d.named(name); !has(fields, c) {
			fields = slices.Insert(fields, 0, field{column: c, alias: name})
			d.format.Rows.OmitFields = slices.Insert(d.format.Rows.OmitFields, 0, name)
		}
	}
	if name := d.alteredPart(fields); name != "" {
		return refuse(fmt.Sprintf("a hash that has the key's column %q in another form than the table has", name))
	}
	if d.format.Rows.HasConstant("_class") {
		d.unsure("shape", "Spring Data writes _class. If a repository keeps these hashes, it also has sets that index them, and Stoker writes none")
	}
	if slices.ContainsFunc(specimens, func(s *specimen) bool { return s.ttl == entries.NoTTL }) {
		d.unsure("key", "some hashes have no TTL. If the app changes their fields itself, as with HINCRBY, a refresh would undo that, since it replaces a hash whole")
	}
	d.selectFields(fields)
	return nil
}

// fieldEncoding names what a serializer has made of most of the fields; "" if they are text.
func fieldEncoding(specimens []*specimen) string {
	seen := votes[string]{}
	for _, s := range specimens {
		for _, text := range codec.Fields(s.raw) {
			encoding := codec.Encoding(text)
			if slices.Contains([]string{"JSON", "HTML", "XML"}, encoding) {
				encoding = ""
			}
			seen[encoding]++
		}
	}
	return seen.winner()
}

// hashPair reads a hash as if it were an object. The Raw of each member is the field's own text.
func (d *draft) hashPair(s *specimen) pair {
	p := pair{member: object{}, row: s.rows[0]}
	for name, text := range codec.Fields(s.raw) {
		value := gjson.Result{Type: gjson.String, Str: text}
		c := d.column(name)
		isTyped := c != nil && c.Type != source.Text || c == nil && (text == "true" || text == "false")
		if isJSON(text) && isTyped {
			value = gjson.Parse(text)
		}
		value.Raw = text
		p.names, p.member[name] = append(p.names, name), value
	}
	return p
}
