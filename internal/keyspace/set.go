package keyspace

import (
	"slices"
)

// Set is the keyspaces of one configuration. No two of them claim the same key.
type Set []*Keyspace

// Owner returns the keyspace that has the key as an entry, and the key's id; or nil.
func (s Set) Owner(key string) (*Keyspace, string) {
	for _, k := range s {
		if id, ok := k.ID(key); ok {
			return k, id
		}
	}
	return nil, ""
}

// Named returns the keyspace with a name, or nil.
func (s Set) Named(label Label) *Keyspace {
	for _, k := range s {
		if k.Label == label {
			return k
		}
	}
	return nil
}

// On returns the keyspaces that use a MySQL server.
func (s Set) On(source string) Set {
	return slices.DeleteFunc(slices.Clone(s), func(k *Keyspace) bool { return !k.UsesDatabase() || k.Source != source })
}
