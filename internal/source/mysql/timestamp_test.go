package mysql_test

import (
	"fmt"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/source"
	"github.com/cache-stoker/stoker/internal/testenv"
)

// times sets the style and time_zone, which "Local" leaves unset.
func (f *fixture) times(style codec.TimeStyle, zone string) setting {
	return func(ks *keyspace.Keyspace) {
		ks.Format.Zone, ks.Format.Rows.Times = must(time.LoadLocation(zone))(f.t), style
	}
}

func (f *fixture) connectIn(offset string) {
	f.connect(f.DSN + "?time_zone=" + url.QueryEscape("'"+offset+"'"))
}

// sales has a TIMESTAMP at 1893456000.25, a zero one and a NULL.
func sales(t *testing.T) *fixture {
	t.Parallel()
	return setUp(t, "SET sql_mode = '', time_zone = '+00:00'", "CREATE TABLE t (id INT PRIMARY KEY, at TIMESTAMP(3) NULL)",
		"INSERT INTO t VALUES (1, '2030-01-01 00:00:00.25'), (2, 0), (3, NULL)")
}

func TestATimestampIsTheSameInstantInEverySession(t *testing.T) {
	f := sales(t)
	for _, session := range []string{"+00:00", "+08:00", "-03:30"} {
		f.connectIn(session)
		for style, want := range map[codec.TimeStyle]string{
			codec.Seconds:      `1893456000`,
			codec.Milliseconds: `1893456000250`,
			codec.RFC3339:      `"2030-01-01T08:00:00.25+08:00"`,
			codec.ISO:          `"2030-01-01T08:00:00.25"`,
			codec.Spaced:       `"2030-01-01 08:00:00.25"`,
			codec.Array:        `[2030,1,1,8,0,0,250000000]`,
		} {
			in := f.times(style, "Asia/Shanghai")
			one, two, three := `{"id":1,"at":`+want+`}`, `{"id":2,"at":null}`, `{"id":3,"at":null}`
			all := []source.Row{found("1", one), found("2", two), found("3", three)}
			tb := f.table("SELECT * FROM t", in)
			f.expect(tb, all...)
			page := must(tb.Page(t.Context(), f.ticket, source.Cursor{}, 10))(t)
			sameRows(t, page.Rows, all)
			sameRows(t, must(tb.Reread(t.Context(), f.ticket, page))(t), all)
			f.expect(f.table("SELECT id, MAX(at) AS at FROM t GROUP BY id", in, asRows), found("1", "["+one+"]"))
			f.expect(f.table("SELECT * FROM t WHERE id = 1", in, singleKey), found("", one))
			f.expect(f.table("SELECT * FROM t ORDER BY id DESC", in, singleKey, asRows), found("", "["+three+","+two+","+one+"]"))

			hash := f.table("SELECT * FROM t", in, func(ks *keyspace.Keyspace) { ks.Shape = keyspace.Hash })
			f.expect(hash, found("1", string(codec.AppendField(codec.AppendField(nil, "at", []byte(strings.Trim(want, `"`))), "id", []byte("1")))))
		}
		f.expect(f.table("SELECT * FROM t", f.times(codec.RFC3339, "Asia/Shanghai"), asValue),
			found("1", "2030-01-01 08:00:00.250"), found("2", "0000-00-00 00:00:00.000"), absent("3"))
		f.expect(f.table("SELECT * FROM t", f.times(codec.Seconds, "Local")), found("1", `{"id":1,"at":1893456000}`))
	}
}

func TestWithNoZoneInTheValueOrTheSettingsATimestampIsAsTheSessionPrintsIt(t *testing.T) {
	f := sales(t)
	f.connectIn("-03:30")
	f.expect(f.table("SELECT * FROM t", f.times(codec.ISO, "Local")), found("1", `{"id":1,"at":"2029-12-31T20:30:00.25"}`))
	f.expect(f.table("SELECT * FROM t", f.times(codec.RFC3339, "Local"), asValue), found("1", "2029-12-31 20:30:00.250"))
}

func TestAnAppThatTakesThePrintedTimeForItsOwnCanBeMatched(t *testing.T) {
	f := sales(t)
	f.connectIn("+00:00")
	in, want := f.times(codec.Milliseconds, "Asia/Shanghai"), found("1", `{"id":1,"at":1893427200250}`)
	f.expect(f.table("SELECT id, CAST(at AS DATETIME(3)) AS at FROM t", in), want)
	f.expect(f.table("SELECT * FROM t", func(ks *keyspace.Keyspace) { ks.Format = must(codec.Preset("hmdp"))(t) }, in), want)
}

func TestAQueryKeepsItsSessionsZone(t *testing.T) {
	f := sales(t)
	f.connectIn("-03:30")
	const query = "SELECT id, at, TIMESTAMPDIFF(MINUTE, UTC_TIMESTAMP(), NOW()) AS ahead FROM t WHERE at < '2030-01-01'"
	f.expect(f.table(query, f.times(codec.Seconds, "Asia/Shanghai")), found("1", `{"id":1,"at":1893456000,"ahead":-210}`))
}

func TestATimestampThatAnAlterTableAddsIsAnInstantAtOnce(t *testing.T) {
	f := sales(t)
	f.connectIn("-03:30")
	tb := f.table("SELECT * FROM t", f.times(codec.Seconds, "Asia/Shanghai"))
	f.expect(tb, found("1", `{"id":1,"at":1893456000}`))
	f.Do("ALTER TABLE t ADD paid TIMESTAMP NOT NULL DEFAULT '2030-01-01 00:00:01' AFTER id")
	f.expect(tb, found("1", `{"id":1,"paid":1893456001,"at":1893456000}`), found("3", `{"id":3,"paid":1893456001,"at":null}`))
}

func TestAListOfTimestampsInItsOwnOrderMayBeLongButNotTooLarge(t *testing.T) {
	f := sales(t)
	f.Do("DELETE FROM t")
	var rows, want []string
	for id := range 2*source.MaxBatch + 1 {
		rows, want = append(rows, fmt.Sprintf("(%d, FROM_UNIXTIME(%d))", id, 1893456000+id)), append(want, fmt.Sprintf(`{"at":%d}`, 1893456000+id))
	}
	f.Do("INSERT INTO t VALUES " + strings.Join(rows, ", "))
	f.connectIn("-03:30")
	seconds := f.times(codec.Seconds, "UTC")
	f.expect(f.table("SELECT at FROM t ORDER BY id", seconds, singleKey, asRows), found("", "["+strings.Join(want, ",")+"]"))
	f.refuses(f.table("SELECT at, REPEAT('x', 20000) AS pad FROM t", seconds, singleKey, asRows), "", "larger than 4 MiB")
}

// The server has no zone tables, and knows its zone only as SYSTEM.
func TestTimestampsOnAServerWithSummerTime(t *testing.T) {
	t.Setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
	f := &fixture{DB: testenv.DatabaseOn(t, testenv.MySQL(t)), t: t}
	// Winter, summer, and then half-hours round the clocks' going back: 01:30, 02:30, 02:30 again and 03:30.
	instants := []int{1893456000, 1909094400, 1919287800, 1919291400, 1919295000, 1919298600}
	const repeat = 4
	f.Do("CREATE TABLE t (id INT PRIMARY KEY, at TIMESTAMP NULL)")
	for id, instant := range instants {
		f.Session("SET time_zone = '+00:00'", fmt.Sprintf("INSERT INTO t VALUES (%d, FROM_UNIXTIME(%d))", id, instant))
	}
	f.connect(f.DSN)
	f.expect(f.table("SELECT * FROM t", f.times(codec.Spaced, "Local"), asValue), found("3", "2030-10-27 02:30:00"), found("4", "2030-10-27 02:30:00"))

	seconds := f.times(codec.Seconds, "America/New_York")
	var byClock []string
	for id, instant := range instants {
		first := instant
		if id == repeat {
			first -= 3600
		}
		if !f.isMariaDB() { // which alone passes the instant out of a derived table
			instant = first
		}
		f.expect(f.table("SELECT * FROM t", seconds), found(fmt.Sprint(id), fmt.Sprintf(`{"id":%d,"at":%d}`, id, instant)))
		byClock = append(byClock, fmt.Sprintf(`{"at":%d}`, first))
	}
	f.expect(f.table("SELECT at FROM t ORDER BY id", seconds, singleKey, asRows), found("", "["+strings.Join(byClock, ",")+"]"))
}

func TestATimestampInTheHourThatTimeZoneRepeatsKeepsItsOffset(t *testing.T) {
	f := sales(t)
	f.Do("REPLACE INTO t VALUES (1, '2030-10-27 00:30:00'), (2, '2030-10-27 01:30:00')")
	f.connectIn("+08:00")
	f.expect(f.table("SELECT * FROM t", f.times(codec.RFC3339, "Europe/Berlin")),
		found("1", `{"id":1,"at":"2030-10-27T02:30:00+02:00"}`), found("2", `{"id":2,"at":"2030-10-27T02:30:00+01:00"}`))
}
