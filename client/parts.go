package client

import (
	"fmt"
	"slices"

	"github.com/cache-stoker/stoker/internal/keyspace"
)

// ID returns the id that the other methods take for a key of several parts, which are given in the order
// of Options.Key. Never join them yourself: ("a:b", "c") would then read the entry of ("a", "b:c").
//
// With IntegerIDs, a part that is no whole number is ErrInvalidID. Any other error says that the parts have no
// key of their own, as when one is empty, or is not the last and contains its separator. Such a row may
// exist, but is never cached, so that error does not match ErrNotFound.
func (c *Cache[T]) ID(parts ...string) (string, error) {
	keys := c.core.ks.Keys
	if want := len(keys.Parts()); len(parts) != want {
		return "", fmt.Errorf("stoker: %d parts were given, and %q has %d; give one for each", len(parts), keys, want)
	}
	if keys.Integers() && slices.ContainsFunc(parts, func(part string) bool { return !keyspace.IsInteger(part) }) {
		return "", ErrInvalidID
	}
	id, ok := keys.Join(parts...)
	if !ok {
		return "", noKeyError(keys, parts, "one is empty or runs into the separator after it")
	}
	if _, ok := c.core.key(id); !ok {
		return "", noKeyError(keys, parts, "it would be too long, or the name of a lock")
	}
	return id, nil
}

func noKeyError(keys keyspace.Template, parts []string, cause string) error {
	return fmt.Errorf("stoker: the parts %.100q have no key in %q, since %s; read that row from the database", parts, keys, cause)
}

// Parts undoes ID. Every id that a loader is given has all its parts; for one that does not, the result is nil.
func (c *Cache[T]) Parts(id string) []string {
	parts, ok := c.core.ks.Keys.Split(id)
	if !ok {
		return nil
	}
	return parts
}
