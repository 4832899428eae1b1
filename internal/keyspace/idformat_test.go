package keyspace

import (
	"bytes"
	"encoding/hex"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

var idFormats = rapid.SampledFrom([]IDFormat{"", UUID, SwappedUUID, Hex})

func TestBinaryIDsSurviveTheirText(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		format := idFormats.Draw(t, "format")
		raw := rapid.OneOf(rapid.SliceOfN(rapid.Byte(), uuidBytes, uuidBytes), rapid.SliceOfN(rapid.Byte(), 0, 20)).Draw(t, "raw")
		given := bytes.Clone(raw)
		text, ok := format.Text(given)
		if want := format == "" || format == Hex || len(raw) == uuidBytes; ok != want || !bytes.Equal(given, raw) {
			t.Fatalf("Text(%x) reports %v, and leaves %x", raw, ok, given)
		}
		if again, back := format.Bytes(text); ok && (!back || !bytes.Equal(again, raw)) {
			t.Fatalf("%x came back from %q as %x, %v", raw, text, again, back)
		}
	})
}

// A second spelling would be a second key of the row, which nothing would invalidate.
func TestABinaryIDHasOneSpelling(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		format := idFormats.Draw(t, "format")
		raw := rapid.SliceOfN(rapid.Byte(), uuidBytes, uuidBytes).Draw(t, "raw")
		text, _ := format.Text(raw)
		from := rapid.IntRange(0, len(text)).Draw(t, "from")
		to := min(from+rapid.IntRange(0, 2).Draw(t, "cut"), len(text))
		edited := text[:from] + textOf("0aAg- {", 2).Draw(t, "insert") + text[to:]
		for _, other := range []string{edited, strings.ToUpper(text), strings.ReplaceAll(text, "-", "")} {
			read, ok := format.Bytes(other)
			if written, _ := format.Text(read); ok && written != other {
				t.Fatalf("%q is read, though %x is written %q", other, read, written)
			}
		}
	})
}

func TestUUIDsAreWrittenAsMySQLWritesThem(t *testing.T) {
	const uuid = "00112233-4455-6677-8899-aabbccddeeff"
	for format, stored := range map[IDFormat]string{
		UUID:        "00112233445566778899aabbccddeeff",
		SwappedUUID: "66774455001122338899aabbccddeeff", // UUID_TO_BIN(…, 1) swaps the first group and the third
	} {
		raw, _ := hex.DecodeString(stored)
		if text, _ := format.Text(raw); text != uuid {
			t.Errorf("%s: got %s", format, text)
		}
	}
}
