package sqldb

import (
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/cache-stoker/stoker/internal/keyspace"
)

// canWrite reports whether a value of this kind could be written as id.
func (k IDKind) canWrite(id string) bool {
	switch k {
	case IntegerID:
		return keyspace.IsInteger(id)
	case TextID:
		return utf8.ValidString(id)
	case UUID:
		_, ok := keyspace.UUID.Bytes(id)
		return ok
	case DateID:
		_, err := time.Parse(time.DateOnly, id)
		return err == nil
	default:
		return true
	}
}

// Arg gives an id the column's type. Sent as text, a long integer could be compared as a float.
func (k IDKind) Arg(id string) any {
	if k == BinaryID {
		return []byte(id)
	}
	if k == IntegerID {
		if n, err := strconv.ParseInt(id, 10, 64); err == nil {
			return n
		}
		if n, err := strconv.ParseUint(id, 10, 64); err == nil {
			return n
		}
	}
	return id
}

// canonical returns a cell's text as it stands in a key.
func (k IDKind) canonical(text []byte) []byte {
	if k == IntegerID {
		return trimZerofill(text)
	}
	return text
}

// Canonical is canonical for a string.
func (k IDKind) Canonical(text string) string { return string(k.canonical([]byte(text))) }
