package mysql

import (
	"fmt"
	"math"
	"strconv"
	"strings"
)

// cell is one column of the current row, as text in a buffer that is reused.
type cell struct {
	text []byte
	null bool
}

// newCells returns a row, and the same cells as arguments for Scan.
func newCells(n int) (row []cell, targets []any) {
	row, targets = make([]cell, n), make([]any, n)
	for i := range row {
		targets[i] = &row[i]
	}
	return row, targets
}

// Scan implements sql.Scanner.
func (c *cell) Scan(src any) error {
	c.text, c.null = c.text[:0], false
	switch v := src.(type) {
	case []byte:
		c.text = append(c.text, v...)
	case int64:
		c.text = strconv.AppendInt(c.text, v, 10)
	case nil:
		c.null = true
	case float32:
		c.text = appendFloat(c.text, float64(v), 32)
	case float64:
		c.text = appendFloat(c.text, v, 64)
	default:
		return fmt.Errorf("the driver returned an unexpected %T", src)
	}
	return nil
}

// appendFloat writes the fewest digits that read back as f, with an exponent only at the extremes.
func appendFloat(dst []byte, f float64, bits int) []byte {
	if size := math.Abs(f); size != 0 && (size < 1e-6 || size >= 1e21) {
		return strconv.AppendFloat(dst, f, 'e', -1, bits)
	}
	return strconv.AppendFloat(dst, f, 'f', -1, bits)
}

// kind is how a column's cells are written.
type kind uint8

const (
	textKind kind = iota
	integerKind
	decimalKind
	floatKind
	booleanKind
	jsonKind
	binaryKind
	dateKind
	dateTimeKind
	instantKind // a TIMESTAMP, whose cell is in UTC once it is prepared
)

func kindOf(typeName string) kind {
	switch strings.TrimPrefix(typeName, "UNSIGNED ") {
	case "TINYINT", "SMALLINT", "MEDIUMINT", "INT", "BIGINT", "YEAR", "BIT":
		return integerKind
	case "DECIMAL":
		return decimalKind
	case "FLOAT", "DOUBLE":
		return floatKind
	case "JSON":
		return jsonKind
	case "BINARY", "VARBINARY", "TINYBLOB", "BLOB", "MEDIUMBLOB", "LONGBLOB", "GEOMETRY", "VECTOR":
		return binaryKind
	case "DATE":
		return dateKind
	case "DATETIME", "TIMESTAMP":
		return dateTimeKind
	default:
		return textKind
	}
}

func isLong(typeName string) bool {
	return strings.HasSuffix(typeName, "TEXT") || strings.HasSuffix(typeName, "BLOB") ||
		typeName == "JSON" || typeName == "GEOMETRY" || typeName == "VECTOR"
}

// trimZerofill removes the leading zeros that JSON forbids and that keys do not have.
func trimZerofill(number []byte) []byte {
	for len(number) > 1 && number[0] == '0' && '0' <= number[1] && number[1] <= '9' {
		number = number[1:]
	}
	return number
}

// restoreScale rewrites a FLOAT(m,d) with the digits that the server sent. The driver keeps only a
// float32, whose shortest form may have others: 1234567.2 for 1234567.25.
func (c *cell) restoreScale(scale int) {
	single, _ := strconv.ParseFloat(string(c.text), 32)
	sent, _ := strconv.ParseFloat(strconv.FormatFloat(single, 'f', scale, 64), 64)
	c.text = appendFloat(c.text[:0], sent, 64)
}
