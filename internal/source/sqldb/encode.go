package sqldb

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/problem"
)

// prepare puts a row's cells in the form that the encoder takes. If one cannot be written
// faithfully, it returns why.
func (l *layout) prepare(row []cell) (cause problem.Problem) {
	styled := l.ks.Shape != keyspace.Value
	asJSON := styled && l.ks.Shape != keyspace.Hash
	for i := range l.columns {
		c, v := &l.columns[i], &row[i]
		var fault problem.Problem
		if c.Mend != nil && !v.null {
			v.text, fault = c.Mend(&c.Type, v.text, c.numberIn(row))
		}
		switch {
		case v.null, fault.Exists():
		case c.Instant && c.Number == "":
			if styled || c.Kind == utcTime {
				c.cutOffset(v)
			}
		case c.Kind == utcTime:
			if !c.readInstant(v, row) {
				fault = problem.New("is a TIMESTAMP for which the server gives no Unix time; %s", selectWith(l.dialect.Spelling().AsClock))
			}
		case c.format != "":
			text, _ := c.format.Text(v.text) // the row has no key otherwise
			v.text = append(v.text[:0], text...)
		case asJSON && (c.Kind == Text || c.Kind == JSON) && !utf8.Valid(v.text):
			fault = problem.New("holds text that is not valid UTF-8; correct the row, or %s", selectWith(l.dialect.Spelling().AsBytes))
		case asJSON && c.Kind == JSON && !json.Valid(v.text):
			fault = problem.New("does not hold valid JSON; correct the row, or remove the column from json_columns")
		case styled && (c.Kind == Date || c.Kind == DateTime) && isImpossible(v.text):
			fault = problem.New("holds a date that no calendar has; correct the row, or %s", selectWith(l.dialect.Spelling().AsText))
		}
		if fault.Exists() {
			return problem.New("the column %q %v", c.name, fault)
		}
	}
	return problem.Problem{}
}

func selectWith(cast string) string { return "select the column with " + fmt.Sprintf(cast, "…") }

// appendObject writes a row as a JSON object.
func (l *layout) appendObject(dst []byte, row []cell) []byte {
	start := len(dst)
	dst = append(dst, l.constants...)
	for i := range l.columns {
		c, before := &l.columns[i], len(dst)
		dst = append(dst, c.prefix...)
		written := false
		if !row[i].null {
			dst, written = l.appendJSON(dst, c.Kind, row[i].text)
		}
		switch {
		case written:
		case l.ks.Format.Rows.OmitNulls:
			dst = dst[:before]
		default:
			dst = append(dst, "null"...)
		}
	}
	if len(dst) == start {
		return append(dst, "{}"...)
	}
	dst[start] = '{' // every member was written behind a comma
	return append(dst, '}')
}

// appendJSON writes one cell, unless it is as good as NULL.
func (l *layout) appendJSON(dst []byte, k Kind, text []byte) (_ []byte, written bool) {
	format := &l.ks.Format
	switch k {
	case Integer, Float:
		return append(dst, trimZerofill(text)...), true
	case Decimal:
		if format.Rows.TextDecimals {
			return append(append(append(dst, '"'), trimZerofill(text)...), '"'), true
		}
		return append(dst, trimZerofill(text)...), true
	case Boolean:
		return strconv.AppendBool(dst, string(trimZerofill(text)) != "0"), true
	case Binary:
		return append(base64.StdEncoding.AppendEncode(append(dst, '"'), text), '"'), true
	case Date, DateTime:
		return appendTime(dst, text, format.Rows.Times, l.zone)
	case utcTime:
		instant, ok := parseWallClock(text)
		if !ok { // the zero date
			return dst, false
		}
		return format.Rows.Times.Append(dst, instant.In(l.zone)), true
	case JSON:
		return append(dst, bytes.TrimSpace(text)...), true
	case Text:
	}
	return appendString(dst, text), true
}

// needsCare marks the bytes that may not be copied into a JSON string as they are.
var needsCare = func() (table [256]bool) {
	for c := range table {
		table[c] = c < ' ' || c >= utf8.RuneSelf || strings.ContainsRune(`"\<>&`, rune(c))
	}
	return table
}()

// appendString copies plain ASCII whole. Escaping it byte by byte was a sixth of a prewarm's time.
func appendString(dst, text []byte) []byte {
	for _, c := range text {
		if needsCare[c] {
			return gjson.AppendJSONString(dst, string(text))
		}
	}
	return append(append(append(dst, '"'), text...), '"')
}

// plainValue returns the value column as it is, except that numbers are written as apps write them,
// and an instant on the clock of time_zone.
func (l *layout) plainValue(row []cell) string {
	switch text := row[l.value].text; l.columns[l.value].Kind {
	case Decimal:
		return string(trimZerofill(text))
	case Boolean:
		out, _ := l.appendJSON(nil, l.columns[l.value].Kind, text)
		return string(out)
	case utcTime:
		if instant, ok := parseWallClock(text); ok {
			setClock(text, instant.In(l.zone))
		}
		return string(text)
	default:
		return string(text)
	}
}
