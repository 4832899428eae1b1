package keyspace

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

// Where returns a new Set of the keyspaces that pass a test.
func (s Set) Where(passes func(*Keyspace) bool) (chosen Set) {
	for _, k := range s {
		if passes(k) {
			chosen = append(chosen, k)
		}
	}
	return chosen
}

// On returns the keyspaces that use the database server of a source.
func (s Set) On(source string) Set {
	return s.Where(func(k *Keyspace) bool { return k.UsesDatabase() && k.Source == source })
}
