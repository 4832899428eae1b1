package display

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
)

// Number writes a count with commas.
func Number[T int | int64](n T) string {
	digits := strconv.FormatInt(int64(n), 10)
	for i := len(digits) - 3; i > 0 && digits[i-1] != '-'; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}

// Plural writes a count and the words that agree with it.
func Plural(n int, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return Number(n) + " " + many
}

// Rate writes a rate, with a decimal only while that matters.
func Rate(x float64) string {
	if x < 10 {
		return strings.TrimSuffix(fmt.Sprintf("%.1f", x), ".0")
	}
	return Number(int64(math.Round(x)))
}

// Percent writes a share to three digits, and to no less than a billionth.
func Percent(share float64) string {
	rounded, _ := strconv.ParseFloat(fmt.Sprintf("%.3g", math.Round(1e9*share)/1e7), 64)
	return strconv.FormatFloat(rounded, 'f', -1, 64) + "%"
}

// Bytes writes a size.
func Bytes(n int64) string {
	size, units := float64(n), []string{"B", "kB", "MB", "GB"}
	for ; size >= 1000 && len(units) > 1; units = units[1:] {
		size /= 1000
	}
	return Rate(size) + " " + units[0]
}

// Seconds writes a length of time in its two largest units.
func Seconds(seconds float64) string {
	two := func(large int64, largeUnit string, small int64, smallUnit string) string {
		return strings.TrimSuffix(fmt.Sprintf("%d%s %d%s", large, largeUnit, small, smallUnit), " 0"+smallUnit)
	}
	switch s := int64(math.Round(seconds)); {
	case seconds < 0.9995:
		return fmt.Sprintf("%.0fms", 1000*seconds)
	case s < 60:
		return fmt.Sprintf("%ds", s)
	case s < 3600:
		return two(s/60, "m", s%60, "s")
	case s < 86400:
		return two(s/3600, "h", s/60%60, "m")
	default:
		return two(s/86400, "d", s/3600%24, "h")
	}
}

// Relative says how far a time is from now.
func Relative(t, now time.Time) string {
	switch d := t.Sub(now).Seconds(); {
	case math.Abs(d) < 1:
		return "just now"
	case d < 0:
		return Seconds(-d) + " ago"
	default:
		return "in " + Seconds(d)
	}
}
