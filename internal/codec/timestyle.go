package codec

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/tidwall/gjson"

	"github.com/cache-stoker/stoker/internal/problem"
)

// TimeStyle is one way to write a time in JSON.
type TimeStyle string

// The styles, each with the way it writes eight o'clock on 1 January 2030 in Shanghai.
const (
	Seconds      TimeStyle = "seconds"      // 1893456000
	Milliseconds TimeStyle = "milliseconds" // 1893456000000
	RFC3339      TimeStyle = "rfc3339"      // "2030-01-01T08:00:00+08:00"
	ISO          TimeStyle = "iso"          // "2030-01-01T08:00:00"
	Spaced       TimeStyle = "text"         // "2030-01-01 08:00:00"
	Array        TimeStyle = "array"        // [2030,1,1,8,0,0]
)

// TimeStyles lists every style.
func TimeStyles() []TimeStyle { return []TimeStyle{Seconds, Milliseconds, RFC3339, ISO, Spaced, Array} }

// ParseTimeStyle checks the name of a style.
func ParseTimeStyle(name string) (TimeStyle, error) {
	if !slices.Contains(TimeStyles(), TimeStyle(name)) {
		return "", problem.New("there is no such way to write a time; use one of %q", TimeStyles())
	}
	return TimeStyle(name), nil
}

// HasOffset reports whether the style names an instant by itself. The others show a clock, and not its zone.
func (s TimeStyle) HasOffset() bool { return s != ISO && s != Spaced && s != Array }

func (s TimeStyle) layout() string {
	switch s {
	case ISO:
		return "2006-01-02T15:04:05.999999999"
	case Spaced:
		return "2006-01-02 15:04:05.999999999"
	default:
		return time.RFC3339Nano
	}
}

// Append writes t as JSON. Styles without an offset show the clock of t's own location.
func (s TimeStyle) Append(dst []byte, t time.Time) []byte {
	switch s {
	case Seconds:
		return strconv.AppendInt(dst, t.Unix(), 10)
	case Milliseconds:
		return strconv.AppendInt(dst, t.UnixMilli(), 10)
	case Array:
		dst = fmt.Appendf(dst, "[%d,%d,%d,%d,%d,%d", t.Year(), t.Month(), t.Day(), t.Hour(), t.Minute(), t.Second())
		if t.Nanosecond() != 0 {
			dst = fmt.Appendf(dst, ",%d", t.Nanosecond())
		}
		return append(dst, ']')
	default:
		return append(t.AppendFormat(append(dst, '"'), s.layout()), '"')
	}
}

// An expiry in seconds is below the upper bound until the year 5138, and one in milliseconds has been
// above it since 1973. Below the lower bound lie the small numbers that apps write to mean "expired".
const (
	lowestEpochSeconds  = 1e8
	highestEpochSeconds = 1e11
)

// Parse reads a JSON value as an expiry in this style. It refuses every other style, seconds for
// milliseconds included: an entry rewritten in a style that its app does not use would break the app.
func (s TimeStyle) Parse(v gjson.Result, zone *time.Location) (time.Time, bool) {
	switch s {
	case Seconds:
		ok := v.Type == gjson.Number && v.Num > -highestEpochSeconds && v.Num < highestEpochSeconds
		return time.UnixMilli(int64(v.Num * 1000)), ok
	case Milliseconds:
		ok := v.Type == gjson.Number && v.Num > -highestEpochSeconds && v.Num < highestEpochSeconds*1000 &&
			(v.Num < lowestEpochSeconds || v.Num >= highestEpochSeconds)
		return time.UnixMilli(int64(v.Num)), ok
	case Array:
		return parseArrayTime(v, zone)
	case RFC3339:
		t, err := time.Parse(s.layout(), v.Str)
		return t, err == nil
	default:
		t, err := time.ParseInLocation(s.layout(), v.Str, zone)
		if err != nil && s == ISO { // Java's toString leaves out zero seconds
			t, err = time.ParseInLocation("2006-01-02T15:04", v.Str, zone)
		}
		return lastShown(t), err == nil
	}
}

// lastShown returns the last moment at which the clocks of t's zone show what they show at t. An
// expiry in the hour that repeats must be read so: an hour early, it would be overdue as soon as it
// was written, and its entry would be refreshed in a loop.
func lastShown(t time.Time) time.Time {
	_, change := t.ZoneBounds()
	if change.IsZero() {
		return t
	}
	_, before := t.Zone()
	_, after := change.Zone()
	if again := t.Add(time.Duration(before-after) * time.Second); !again.Before(change) {
		return again
	}
	return t
}

func parseArrayTime(v gjson.Result, zone *time.Location) (time.Time, bool) {
	var n [7]int
	items := v.Array()
	if len(items) < 5 || len(items) > len(n) {
		return time.Time{}, false
	}
	limits := [7]float64{9999, 12, 31, 23, 59, 59, 999_999_999}
	for i, item := range items {
		if item.Type != gjson.Number || item.Num < 0 || item.Num > limits[i] {
			return time.Time{}, false
		}
		n[i] = int(item.Num)
	}
	return lastShown(time.Date(n[0], time.Month(n[1]), n[2], n[3], n[4], n[5], n[6], zone)), true
}
