package mysql

import (
	"bytes"
	"strconv"
	"unicode/utf8"

	"github.com/cache-stoker/stoker/internal/problem"
	"github.com/cache-stoker/stoker/internal/source/sqldb"
)

// A server sends a BIT as bytes or as decimal digits, depending on its version, the expression and the
// plan, and reports the same type for both. So "5" may be 5 or 53, and statements select each BIT column
// a second time, as a number, behind the query's own columns.

// readBit puts digits in a BIT column's cell, unless it would have to guess.
func readBit(_ *sqldb.Type, bits, number []byte) (digits []byte, fault problem.Problem) {
	switch {
	case len(number) > 0:
		return append(bits[:0], number...), problem.Problem{}
	case mayBeText(bits):
		return bits, problem.New("is a BIT that the server may have sent as bytes or as text; select it with + 0")
	default:
		return strconv.AppendUint(bits[:0], bitValue(bits), 10), problem.Problem{}
	}
}

// mayBeText reports whether a BIT's bytes could be digits, or bytes that MySQL has converted to UTF-8.
func mayBeText(bits []byte) bool {
	return len(bytes.Trim(bits, "0123456789")) == 0 || utf8.Valid(bits) && utf8.RuneCount(bits) < len(bits)
}

func bitValue(bigEndian []byte) (n uint64) {
	for _, b := range bigEndian {
		n = n<<8 | uint64(b)
	}
	return n
}
