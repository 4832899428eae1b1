package sqldb

import (
	"bytes"
	"fmt"
	"time"

	"github.com/cache-stoker/stoker/internal/codec"
)

// appendTime writes a time that has no zone of its own. It writes nothing for the zero date.
func appendTime(dst, text []byte, style codec.TimeStyle, zone *time.Location) (_ []byte, written bool) {
	wall, ok := parseWallClock(text)
	isDate := len(text) == len(time.DateOnly)
	switch {
	case !ok:
		return dst, false
	case style == codec.Array && isDate:
		return fmt.Appendf(dst, "[%d,%d,%d]", wall.Year(), wall.Month(), wall.Day()), true
	case style.HasOffset():
		return style.Append(dst, inZone(wall, zone)), true
	case isDate:
		return append(append(append(dst, '"'), text...), '"'), true
	default: // left in UTC, where no clock change can move it
		return style.Append(dst, wall), true
	}
}

// isImpossible reports whether a date is one such as 1980-00-00 or 2030-02-30, which some databases can store.
// The zero date is not, since it stands for no date.
func isImpossible(text []byte) bool {
	_, ok := parseWallClock(text)
	return !ok && !isZeroDate(text)
}

func isZeroDate(text []byte) bool { return bytes.HasPrefix(text, []byte("0000-00-00")) }

// parseWallClock reads "2030-01-01", with " 08:00:00" and a fraction if they follow, as a time in UTC.
func parseWallClock(text []byte) (time.Time, bool) {
	var n [7]int
	field, nanosPerUnit := 0, int(time.Second)
	for _, b := range text {
		if b < '0' || b > '9' {
			field++
			if field == len(n) {
				return time.Time{}, false
			}
			continue
		}
		n[field] = n[field]*10 + int(b-'0')
		if field == 6 {
			nanosPerUnit /= 10
		}
	}
	t := time.Date(n[0], time.Month(n[1]), n[2], n[3], n[4], n[5], n[6]*nanosPerUnit, time.UTC)
	_, month, day := t.Date()
	return t, int(month) == n[1] && day == n[2]
}

// inZone returns the moment at which a zone's clocks show wall. As in Java, a time that the clocks skip
// moves forward, so that a date never lands in the day before, and one that they repeat is the earlier.
func inZone(wall time.Time, zone *time.Location) time.Time {
	year, month, day := wall.Date()
	hour, minute, second := wall.Clock()
	t := time.Date(year, month, day, hour, minute, second, wall.Nanosecond(), zone)
	_, offset := t.Zone()
	if behind := wall.Unix() - t.Unix() - int64(offset); behind > 0 {
		return t.Add(time.Duration(behind) * time.Second)
	}
	change, _ := t.ZoneBounds()
	_, before := change.Add(-time.Second).Zone()
	if first := t.Add(time.Duration(offset-before) * time.Second); before > offset && !change.IsZero() && first.Before(change) {
		return first
	}
	return t
}
