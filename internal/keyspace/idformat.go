package keyspace

import (
	"encoding/hex"
	"slices"
	"strings"
)

// IDFormat is how the bytes of a binary id column are written in keys and values. The zero IDFormat leaves
// them as they are.
type IDFormat string

// The formats. All write lower case.
const (
	UUID        IDFormat = "uuid"
	SwappedUUID IDFormat = "uuid_swapped" // as UUID_TO_BIN(…, 1) stores one
	Hex         IDFormat = "hex"
)

const uuidBytes = 16

// Text returns bytes as they stand in a key. It reports false if the format needs another number of them.
func (f IDFormat) Text(raw []byte) (string, bool) {
	switch {
	case f == "":
		return string(raw), true
	case f == Hex:
		return hex.EncodeToString(raw), true
	case len(raw) != uuidBytes:
		return "", false
	case f == SwappedUUID:
		raw = slices.Concat(raw[4:8], raw[2:4], raw[:2], raw[8:])
	}
	digits := hex.EncodeToString(raw)
	return digits[:8] + "-" + digits[8:12] + "-" + digits[12:16] + "-" + digits[16:20] + "-" + digits[20:], true
}

// Bytes undoes Text. It reports false unless the text is exactly what Text writes.
func (f IDFormat) Bytes(text string) ([]byte, bool) {
	if f == "" {
		return []byte(text), true
	}
	raw, _ := hex.DecodeString(strings.ReplaceAll(text, "-", "")) // what is not hex is not written back alike
	if f == SwappedUUID && len(raw) == uuidBytes {
		raw = slices.Concat(raw[6:8], raw[4:6], raw[:4], raw[8:])
	}
	again, ok := f.Text(raw)
	return raw, ok && again == text
}
