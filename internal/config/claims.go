package config

import (
	"strings"

	"github.com/cache-stoker/stoker/internal/keyspace"
)

// claim is a keyspace, with the settings that decide which Redis keys it uses.
type claim struct {
	*keyspace.Keyspace
	key, lock *setting
}

// checkClaims refuses a key that two keyspaces have an equal claim to, and entries that would be taken for locks.
// Keyspaces may share locks, which costs only some waiting.
func checkClaims(claims []claim) {
	for i, c := range claims {
		for _, earlier := range claims[:i] {
			if !c.key.failed {
				checkEntries(c, earlier)
			}
		}
	}
	for _, c := range claims {
		locks := c.Locks()
		if strings.HasPrefix(locks.Prefix(), keyspace.Namespace) {
			c.lock.reject(locks.String(), "it is among Stoker's own keys under %q; give it another prefix", keyspace.Namespace)
		}
		for _, other := range claims {
			if c.HasLocks() && !c.lock.failed && !c.key.failed && !other.key.failed {
				checkLocks(c, locks, other)
			}
		}
	}
}

func checkEntries(c, other claim) {
	if shared, clash := c.Keys.Overlap(other.Keys); clash && c.Keys.CompareSpecificity(other.Keys) == 0 {
		c.key.reject(c.Keys.String(), "keyspace %q (line %d) would also claim the key %s, and neither pattern is more specific; make them one keyspace, or give one another prefix",
			other.Label, other.key.at.Line, show(shared))
	}
}

// checkLocks lets locks take only some odd keys from a keyspace, as "dict:<code>:updating" does from "dict:<code>:<value>".
func checkLocks(c claim, locks keyspace.Template, other claim) {
	shared, clash := locks.Overlap(other.Keys)
	id, isEntry := other.ID(shared)
	if clash && isEntry && (keyspace.IsInteger(id) || shared == other.Keys.Example()) {
		c.lock.fail("the lock %s would also be an entry of keyspace %q (line %d); name the locks otherwise with format { lock = … }", show(shared), other.Label, other.key.at.Line)
	}
}
