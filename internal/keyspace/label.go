package keyspace

import (
	"errors"
	"regexp"
	"strings"
	"unicode/utf8"
)

// Namespace prefixes every key that is Stoker's own.
const Namespace = "stoker:"

// Label is a keyspace's name. Its methods name the keyspace's bookkeeping, which the hash tag keeps
// in one Cluster slot.
type Label string

// The length is checked apart: a count in the pattern would cost every process megabytes at its start.
var validLabel = regexp.MustCompile(`^[\pL\pN_][\pL\pN_.-]*$`)

// ParseLabel checks a keyspace's name.
func ParseLabel(name string) (Label, error) {
	if !validLabel.MatchString(name) || utf8.RuneCountInString(name) > 64 {
		return "", errors.New("use 1 to 64 letters, digits, '_', '.' or '-', and start with neither '.' nor '-'")
	}
	return Label(name), nil
}

// Key names one piece of the keyspace's bookkeeping.
func (l Label) Key(part string) string { return Namespace + "{" + string(l) + "}:" + part }

// Owns reports whether a key is one that Key names, or a part of the keyspace's filter, whose hash tag goes on after a colon.
func (l Label) Owns(key string) bool {
	return strings.HasPrefix(key, l.Key("")) || strings.HasPrefix(key, Namespace+"{"+string(l)+":")
}

// Bloom names the filter's bitmap.
func (l Label) Bloom() string { return l.Key("bloom") }

// Added names the set of keys created since the filter was built.
func (l Label) Added() string { return l.Key("bloom:added") }

// Hot names the sorted set of hot keys.
func (l Label) Hot() string { return l.Key("hot") }
