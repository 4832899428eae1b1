package codec

import (
	"regexp"
	"strings"
	"unicode/utf8"
)

// SpringNull is what Spring's RedisCache stores for a missing row, whatever serializer its values have.
const SpringNull = "\xac\xed\x00\x05sr\x00\x2borg.springframework.cache.support.NullValue\x00\x00\x00\x00\x00\x00\x00\x01\x02\x00\x00xp"

// JavaString starts a string from Java's serializer, before two bytes of length. A bare RedisTemplate writes keys so.
const JavaString = "\xac\xed\x00\x05t"

// Encoding names what a string value is, in words that can follow "it is" and quote nothing of the value.
// It returns "" unless the value has a signature or a structure that settles it.
func Encoding(raw string) string {
	if name := bySignature(raw); name != "" {
		return name
	}
	switch {
	case validJSON(raw):
		return "JSON"
	case isFastjson(raw):
		return "fastjson's own notation, whose type marks are not JSON"
	case phpValue.MatchString(head(raw)) && strings.ContainsAny(raw[len(raw)-1:], ";}"):
		return "PHP-serialized"
	case isIgbinary(raw):
		return "serialized with PHP's igbinary"
	case isRubyMarshal(raw):
		return "serialized with Ruby's Marshal"
	case isMessagePack(raw):
		return "MessagePack"
	case htmlStart.MatchString(head(raw)):
		return "HTML"
	case strings.HasPrefix(raw, "<?xml "):
		return "XML"
	}
	return ""
}

var signatures = [...]struct{ start, name string }{
	{"\xac\xed\x00\x05", "JDK-serialized"},
	{"\x00\x01\x00\x00\x00\xff\xff\xff\xff\x01\x00\x00\x00", "serialized with .NET's BinaryFormatter"},
	{"\x1f\x8b\x08", "compressed with gzip"},
	{"\x78\x9c", "compressed with zlib"},
	{"\x78\x01", "compressed with zlib"},
	{"\x28\xb5\x2f\xfd", "compressed with zstd"},
	{"\x04\x22\x4d\x18", "compressed with LZ4"},
	{"\xff\x06\x00\x00sNaPpY", "compressed with Snappy"},
	{"\xfd7zXZ\x00", "compressed with xz"},
}

// bySignature names the encodings that announce themselves in their first bytes.
func bySignature(raw string) string {
	if len(raw) < 4 || raw[0] == '{' {
		return ""
	}
	for _, known := range signatures {
		if strings.HasPrefix(raw, known.start) {
			return known.name
		}
	}
	switch {
	case isPickle(strings.TrimPrefix(raw, "!")): // Flask-Caching puts this before its pickles
		return "a Python pickle"
	case (raw[:2] == "x\xda" || raw[:2] == "x^") && !utf8.ValidString(raw): // text can start so too, as "xک" does
		return "compressed with zlib"
	}
	return ""
}

// isPickle looks for the protocol's number, and then for a frame or for the final STOP.
func isPickle(raw string) bool {
	if raw[0] != 0x80 || raw[1] < 2 || raw[1] > 5 {
		return false
	}
	return raw[1] >= 4 && raw[2] == 0x95 || strings.HasSuffix(raw, ".")
}

// head returns as much of a value as the patterns for its start need.
func head(raw string) string { return raw[:min(len(raw), 512)] }

var (
	phpValue  = regexp.MustCompile(`^(?:a:\d+:\{|[OCE]:\d+:"|s:\d+:"|(?:i:-?\d+|d:[-+.\dE]+|b:[01]|N);$)`)
	htmlStart = regexp.MustCompile(`(?i)^\s*<(?:!doctype html|html|head|body|div|section|article|main|nav|ul|table|span|p|h[1-6])[\s>]`)

	// fastjsonToken matches a JSON string, to step over it, or one of fastjson's additions to JSON.
	fastjsonToken = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|\d[LDFSB]\b|\b(?:Tree)?Set\[|new Date\(-?\d+\)`)
	numberAsName  = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|[{,]-?\d+:`)
)

// isFastjson reports whether a document becomes JSON once the marks that WriteClassName adds are taken out.
func isFastjson(raw string) bool {
	plain := WithoutMarks(raw)
	return plain != raw && validJSON(plain)
}

// WithoutMarks returns a document in fastjson's notation as JSON, and any other text as it is.
func WithoutMarks(raw string) string {
	if !strings.HasPrefix(raw, "{") && !strings.HasPrefix(raw, "[") && !strings.HasPrefix(raw, "Set[") {
		return raw
	}
	plain := fastjsonToken.ReplaceAllStringFunc(raw, func(token string) string {
		switch token[len(token)-1] {
		case '"':
			return token
		case '[':
			return "["
		case ')':
			return token[len("new Date(") : len(token)-1]
		default:
			return token[:1]
		}
	})
	if plain == raw {
		return raw
	}
	return numberAsName.ReplaceAllStringFunc(plain, func(token string) string {
		if token[0] == '"' { // a string, to step over it
			return token
		}
		return token[:1] + `"` + token[1:len(token)-1] + `":`
	})
}

// isIgbinary looks for the version, and then for the type of a string, an array or an object.
func isIgbinary(raw string) bool {
	rest, versioned := strings.CutPrefix(raw, "\x00\x00\x00\x02")
	return versioned && len(rest) > 1 && rest[0] >= 0x11 && rest[0] <= 0x19
}

// isRubyMarshal looks for the version and then for a type. Rails 7.0 puts a zero byte before them.
func isRubyMarshal(raw string) bool {
	rest, versioned := strings.CutPrefix(strings.TrimPrefix(raw, "\x00"), "\x04\x08")
	return versioned && len(rest) > 1 && strings.ContainsAny(rest[:1], `oI[{"UuSCi`)
}
