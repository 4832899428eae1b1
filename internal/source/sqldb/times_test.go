package sqldb

import (
	"testing"
	"time"
	_ "time/tzdata"
)

// The moments are those of Java's LocalDateTime.atZone.
func TestAnHourThatRepeatsIsReadAsItsFirstTimeRound(t *testing.T) {
	for _, c := range []struct{ zone, wall, want string }{
		{"Europe/Berlin", "2030-10-27 01:59:59", "2030-10-27T01:59:59+02:00"},
		{"Europe/Berlin", "2030-10-27 02:00:00", "2030-10-27T02:00:00+02:00"},
		{"Europe/Berlin", "2030-10-27 02:59:59", "2030-10-27T02:59:59+02:00"},
		{"Europe/Berlin", "2030-10-27 03:00:00", "2030-10-27T03:00:00+01:00"},
		{"Europe/Berlin", "2030-03-31 02:30:00", "2030-03-31T03:30:00+02:00"},
		{"Europe/Berlin", "2030-03-31 03:00:00", "2030-03-31T03:00:00+02:00"},
		{"America/New_York", "2030-11-03 01:30:00", "2030-11-03T01:30:00-04:00"},
		{"Asia/Shanghai", "1988-09-11 01:30:00", "1988-09-11T01:30:00+09:00"},
		{"UTC", "2030-10-27 02:30:00", "2030-10-27T02:30:00Z"},
	} {
		wall, _ := parseWallClock([]byte(c.wall))
		zone, err := time.LoadLocation(c.zone)
		if err != nil {
			t.Fatal(err)
		}
		if got := inZone(wall, zone).Format(time.RFC3339); got != c.want {
			t.Errorf("%s in %s is %s, want %s", c.wall, c.zone, got, c.want)
		}
	}
}
