package keyspace

import (
	"strings"

	"github.com/cache-stoker/stoker/internal/problem"
)

// fieldMark joins a hash's key and one of its fields into the name of an entry, as "sys:dict field sex". That name takes
// the place of a key everywhere but in Redis.
const fieldMark = " field "

// WithField returns the template of the entries that are fields of a template's keys. Parts may stand in either pattern.
func (t Template) WithField(pattern string, integers bool) (Template, error) {
	pieces := cutAtStars(pattern)
	switch {
	case pattern == "":
		return t, problem.New(`it is empty; write it like "<code>"`)
	case len(pieces) > 1 || t.Family():
		return t, problem.New(`a field and its key cannot have a *; remove field to delete whole hashes, or write \\* for a plain star`)
	}
	entries, err := parseTemplate(t.String()+fieldMark+pieces[0], integers)
	if err != nil {
		return t, err
	}
	entries.hash = &t
	return entries, nil
}

// HasField reports whether each entry is one field of a hash.
func (t Template) HasField() bool { return t.hash != nil }

// RedisKeys returns the template of the keys that hold the entries.
func (t Template) RedisKeys() Template {
	if t.hash != nil {
		return *t.hash
	}
	return t
}

// CutField returns the Redis key that holds one of the template's entries, and its field if it is one.
func (t Template) CutField(name string) (key, field string) {
	if t.hash == nil {
		return name, ""
	}
	id, _ := t.ID(name)
	parts, _ := t.Split(id)
	id, _ = t.hash.Join(parts[:min(len(parts), len(t.hash.names))]...)
	key = t.hash.Key(id)
	return key, strings.TrimPrefix(name, key+fieldMark)
}

// FieldName undoes CutField.
func FieldName(key, field string) string { return key + fieldMark + field }
