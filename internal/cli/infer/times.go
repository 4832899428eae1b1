package infer

import (
	"fmt"
	"hash/crc32"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/source"
)

// zones has a zone for each offset and rule in common use. Of those that fit alike, the first is taken.
var zones = strings.Fields(`UTC Asia/Shanghai Asia/Tokyo Asia/Kolkata Asia/Bangkok Asia/Dhaka Asia/Karachi Asia/Dubai
	Asia/Kathmandu Asia/Tehran Asia/Yangon Asia/Kabul Europe/London Europe/Berlin Europe/Athens Europe/Moscow Africa/Lagos
	Africa/Johannesburg Africa/Cairo Asia/Jerusalem America/New_York America/Chicago America/Denver America/Los_Angeles
	America/Sao_Paulo America/Bogota America/Mexico_City America/Phoenix America/Halifax America/Caracas America/Santiago
	America/St_Johns America/Anchorage Pacific/Honolulu Australia/Sydney Australia/Brisbane Australia/Adelaide
	Australia/Darwin Pacific/Auckland Asia/Singapore America/Argentina/Buenos_Aires Europe/Istanbul`)

// expiryStyle returns the style in which a value could be an expiry; "" if none.
func expiryStyle(v gjson.Result) codec.TimeStyle {
	for _, style := range codec.TimeStyles() {
		if t, ok := style.Parse(v, time.UTC); ok && t.Year() > 2000 && t.Year() < 3000 {
			return style
		}
	}
	return ""
}

// reading is one time, as the database's clock shows it and as the moment that the app made of that.
type reading struct{ wall, moment time.Time }

// readTime returns the style in which a cell was cached, and its moment. A style with no offset is read in UTC.
func readTime(cached gjson.Result, wall time.Time) (codec.TimeStyle, time.Time) {
	switch {
	case cached.Type == gjson.Number && math.Abs(cached.Num-float64(wall.Unix())) < math.Abs(cached.Num/1000-float64(wall.Unix())):
		return codec.Seconds, time.Unix(int64(cached.Num), 0)
	case cached.Type == gjson.Number:
		return codec.Milliseconds, time.UnixMilli(int64(cached.Num))
	}
	for _, style := range []codec.TimeStyle{codec.RFC3339, codec.ISO, codec.Spaced, codec.Array} {
		if t, ok := style.Parse(cached, time.UTC); ok {
			return style, t
		}
	}
	return "", time.Time{}
}

// findTimes chooses the style of each column that is a time, that of the format, and the zone.
func (d *draft) findTimes(fields []field, pairs []pair) {
	styles, verbatim := votes[codec.TimeStyle]{}, map[*field]bool{}
	var readings []reading
	byPrint, allByPrint := map[*field]map[bool]int{}, map[bool]int{}
	var unseen bool
	for i := range fields {
		f := &fields[i]
		if !f.isTime() {
			continue
		}
		layout := map[source.Type]string{source.Date: time.DateOnly, source.DateTime: time.DateTime}[f.Type]
		own := votes[codec.TimeStyle]{}
		byPrint[f] = map[bool]int{}
		cut := map[bool]int{} // whether times that have microseconds were cached without them
		for _, p := range pairs {
			cached, cell := p.member[f.member], p.row[f.Name].Str
			wall, err := time.Parse(layout, cell)
			if err != nil {
				continue
			}
			if cached.Str == cell {
				verbatim[f] = true
			}
			style, moment := readTime(cached, wall)
			if style == "" {
				continue
			}
			own[style]++
			if micro := wall.Nanosecond() % 1e6; micro > 0 && cached.Type == gjson.String {
				cut[moment.Nanosecond() == wall.Nanosecond()-micro]++
			}
			r, showsZone := reading{wall, moment}, style.HasOffset()
			if d.hasInstant(f.column) {
				var printed bool
				r, showsZone, printed = readTimestamp(style, moment, wall, p.row[secondsOf(f.Name)].Int())
				byPrint[f][printed]++
				allByPrint[printed]++
			}
			if showsZone {
				readings = append(readings, r)
			}
		}
		if len(own) > 1 {
			d.unsure("times", "the entries write %.64q in several styles, of which the commonest is drafted", f.member)
		}
		f.times, f.milliseconds = own.winner(), cut[true] > cut[false]
		unseen = unseen || f.times == ""
		if f.times != "" && f.wrapper == "" {
			styles[f.times] += own[f.times]
		}
	}

	style := &d.format.Rows.Times
	switch {
	case len(styles) > 0:
		*style = styles.winner()
	case len(verbatim) > 0: // only dates, which two styles write alike
		*style = codec.ISO
	case unseen:
		d.unsure("times", "no sampled entry has a time that shows it, so the app's style may be any of %s", names(codec.TimeStyles()))
	}
	for f := range verbatim {
		f.asText = !d.isPart(f.Name) && *style != codec.Spaced && (*style != codec.ISO || f.Type != source.Date)
	}
	if d.Zone == "" && len(readings) > 0 {
		d.findZone(readings)
	}
	for f, seen := range byPrint {
		if len(seen) == 0 {
			seen = allByPrint
		}
		f.instant = d.hasInstant(f.column) && seen[true] <= seen[false]
	}
}

// hasInstant reports whether the format tells a column's instant from the time that the server prints for it.
func (d *draft) hasInstant(c *column) bool { return c.Timestamp && !d.format.LocalTimestamps }

// secondsOf names the column in which a sampled row has a TIMESTAMP's Unix time.
func secondsOf(name string) string {
	return fmt.Sprintf("stoker_seconds_%x", crc32.ChecksumIEEE([]byte(name)))
}

// readTimestamp reports whether the app made a cached time from the clock that the server prints for a TIMESTAMP, as many
// drivers do, rather than from its instant. It also returns what that shows of the app's zone, if anything.
func readTimestamp(style codec.TimeStyle, cached, wall time.Time, seconds int64) (r reading, showsZone, printed bool) {
	switch {
	case !style.HasOffset():
		printed = cached.Unix() == wall.Unix()
		return reading{cached, time.Unix(seconds, 0)}, !printed, printed
	case cached.Unix() != seconds:
		return reading{wall, cached}, true, true
	default:
		return reading{cached, cached}, style == codec.RFC3339, false
	}
}

// asPrinted returns the SQL for a column of which the app takes the time that the server prints. A TIMESTAMP
// has to become a DATETIME wherever Stoker would write its instant.
func (d *draft) asPrinted(c *column, style codec.TimeStyle) string {
	name := d.sql.quote(c.Name)
	if !d.hasInstant(c) || d.Zone == "" && !style.HasOffset() {
		return name
	}
	return d.sql.clock(c, name)
}

// findZone chooses the zone that explains the most readings.
func (d *draft) findZone(readings []reading) {
	var best []*time.Location
	mostFits := len(readings)/2 + 1
	for _, name := range zones {
		zone, err := time.LoadLocation(name)
		if err != nil {
			continue
		}
		fits := 0
		for _, r := range readings {
			if r.moment.In(zone).Format(time.DateTime) == r.wall.Format(time.DateTime) {
				fits++
			}
		}
		if fits > mostFits {
			best, mostFits = nil, fits
		}
		if fits == mostFits {
			best = append(best, zone)
		}
	}
	if len(best) == 0 {
		d.unsure("time_zone", "no common zone turns the database's times into the cached ones; name the app's")
		return
	}
	d.Zone, d.format.Zone = best[0].String(), best[0]
	var others []string
	for _, zone := range best[1:] {
		if slices.ContainsFunc([]int{0, 3, 6, 9}, func(months int) bool {
			t := d.now.AddDate(0, months, 0)
			return t.In(zone).Format("-0700") != t.In(best[0]).Format("-0700")
		}) {
			others = append(others, zone.String())
		}
	}
	if len(others) > 0 {
		d.unsure("time_zone", "the sampled times also fit %s, whose clocks differ from this zone's for part of the year", names(others))
	}
}
