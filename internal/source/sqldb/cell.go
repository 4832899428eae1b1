package sqldb

import (
	"fmt"
	"math"
	"strconv"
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
		c.text = AppendFloat(c.text, float64(v), 32)
	case float64:
		c.text = AppendFloat(c.text, v, 64)
	default:
		return fmt.Errorf("the driver returned an unexpected %T", src)
	}
	return nil
}

// AppendFloat writes the fewest digits that read back as f, with an exponent only at the extremes.
func AppendFloat(dst []byte, f float64, bits int) []byte {
	if size := math.Abs(f); size != 0 && (size < 1e-6 || size >= 1e21) {
		return strconv.AppendFloat(dst, f, 'e', -1, bits)
	}
	return strconv.AppendFloat(dst, f, 'f', -1, bits)
}

// trimZerofill removes the leading zeros that JSON forbids and that keys do not have.
func trimZerofill(number []byte) []byte {
	for len(number) > 1 && number[0] == '0' && '0' <= number[1] && number[1] <= '9' {
		number = number[1:]
	}
	return number
}
