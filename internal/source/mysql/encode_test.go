package mysql_test

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/source"
)

func TestGoldenRowOfEveryType(t *testing.T) {
	golden := []struct{ sqlType, literal, json string }{
		{"TINYINT(1)", "1", "1"},
		{"SMALLINT", "-32768", "-32768"},
		{"MEDIUMINT UNSIGNED", "16777215", "16777215"},
		{"INT(5) ZEROFILL", "7", "7"},
		{"INT(5) ZEROFILL", "0", "0"},
		{"BIGINT", "-9223372036854775808", "-9223372036854775808"},
		{"BIGINT UNSIGNED", "18446744073709551615", "18446744073709551615"},
		{"BIGINT(22) ZEROFILL", "18446744073709551615", "18446744073709551615"},
		{"DECIMAL(10,2)", "19.9", "19.90"},
		{"DECIMAL(10,2) ZEROFILL", "0.5", "0.50"},
		{"DECIMAL(40,10)", "-123456789012345678901234567890.0123456789", "-123456789012345678901234567890.0123456789"},
		{"FLOAT", "0.1", "0.1"},
		{"DOUBLE", "1234567.25", "1234567.25"},
		{"DOUBLE", "1e300", "1e+300"},
		{"DOUBLE(8,2) ZEROFILL", "1.5", "1.5"},
		{"BIT(1)", "1", "1"},
		{"BIT(64)", "18446744073709551615", "18446744073709551615"},
		{"YEAR", "2030", "2030"},
		{"YEAR", "0", "0"},
		{"CHAR(5)", "'007'", `"007"`},
		{"VARCHAR(20)", `'茶😀 "a"\n\\'`, `"茶😀 \"a\"\n\\"`},
		{"VARCHAR(5) CHARACTER SET latin1", "'é'", `"é"`},
		{"VARCHAR(5) COLLATE utf8mb4_bin", "'bin'", `"bin"`},
		{"TEXT", "''", `""`},
		{"LONGTEXT", "'[]'", `"[]"`},
		{"ENUM('s','m')", "'m'", `"m"`},
		{"SET('a','b')", "'a,b'", `"a,b"`},
		{"BINARY(3)", "x'ff'", `"/wAA"`},
		{"VARBINARY(3)", "'a'", `"YQ=="`},
		{"BLOB", "x'00ff'", `"AP8="`},
		{"POINT", "POINT(1,2)", `"AAAAAAEBAAAAAAAAAAAA8D8AAAAAAAAAQA=="`},
		{"TIME(1)", "'-838:00:00.5'", `"-838:00:00.5"`},
		{"DATE", "'2030-01-01'", `"2030-01-01T00:00:00ZONE"`},
		{"DATETIME(6)", "'2030-01-01 08:00:00.000120'", `"2030-01-01T08:00:00.00012ZONE"`},
		{"TIMESTAMP NULL", "'2030-01-01 08:00:00'", `"INSTANT"`},
		{"DATE", "'0000-00-00'", "null"},
		{"TIMESTAMP NULL", "'0000-00-00 00:00:00'", "null"},
		{"INT", "NULL", "null"},
		{"JSON", `'{"n": 9007199254740993}'`, `{"n": 9007199254740993}`},
	}
	var columns, values, members string
	for i, g := range golden {
		columns += fmt.Sprintf(", c%d %s", i, g.sqlType)
		values += ", " + g.literal
		members += fmt.Sprintf(`,"c%d":%s`, i, g.json)
	}
	f := setUp(t, "SET sql_mode = 'ALLOW_INVALID_DATES', time_zone = '+08:00'",
		"CREATE TABLE t (id INT PRIMARY KEY"+columns+")", "INSERT INTO t VALUES (1"+values+")")
	f.connect(f.DSN + "?time_zone=%27%2B08:00%27&parseTime=true&columnsWithAlias=true")
	for zone, written := range map[string]*strings.Replacer{
		"UTC":           strings.NewReplacer("ZONE", "Z", "INSTANT", "2030-01-01T00:00:00Z"),
		"Asia/Shanghai": strings.NewReplacer("ZONE", "+08:00", "INSTANT", "2030-01-01T08:00:00+08:00"),
	} {
		style := func(ks *keyspace.Keyspace) {
			ks.Format.Zone = must(time.LoadLocation(zone))(t)
			ks.Format.Rows.JSONColumns = []string{fmt.Sprint("c", len(golden)-1)}
		}
		want := `{"id":1` + written.Replace(members) + "}"
		f.expect(f.table("SELECT * FROM t", style), found("1", want))
		f.expect(f.table("SELECT * FROM t", style, asRows), found("1", "["+want+"]"))
	}
}

func TestTimesInEveryStyleSurviveAClockChange(t *testing.T) {
	// São Paulo's clocks went from 00:00 to 01:00 on this day.
	f := setUp(t, "CREATE TABLE t (id INT, d DATE, at DATETIME(3))", "INSERT INTO t VALUES (1, '2018-11-04', '2018-11-04 00:30:00.250')")
	for style, want := range map[codec.TimeStyle]string{
		codec.Seconds:      `1541300400,"at":1541302200`,
		codec.Milliseconds: `1541300400000,"at":1541302200250`,
		codec.RFC3339:      `"2018-11-04T01:00:00-02:00","at":"2018-11-04T01:30:00.25-02:00"`,
		codec.ISO:          `"2018-11-04","at":"2018-11-04T00:30:00.25"`,
		codec.Spaced:       `"2018-11-04","at":"2018-11-04 00:30:00.25"`,
		codec.Array:        `[2018,11,4],"at":[2018,11,4,0,30,0,250000000]`,
	} {
		f.expect(f.table("SELECT * FROM t", func(ks *keyspace.Keyspace) {
			ks.Format.Zone, ks.Format.Rows.Times = must(time.LoadLocation("America/Sao_Paulo"))(t), style
		}), found("1", `{"id":1,"d":`+want+"}"))
	}
}

func TestACellThatJSONWouldChangeIsSkipped(t *testing.T) {
	f := setUp(t, "SET sql_mode = 'ALLOW_INVALID_DATES'", "CREATE TABLE t (id INT, day DATE, at DATETIME, doc BLOB, s VARCHAR(5))",
		"INSERT INTO t VALUES (1, '2030-02-30', '1980-00-00 08:00:00', x'22ff22', x'eda080'), (2, NULL, NULL, '2', NULL)")
	f.refuses(f.table("SELECT id, day FROM t"), "1", `"day" holds a date`)
	f.refuses(f.table("SELECT id, at FROM t", asRows), "1", `"at" holds a date`)
	if f.isMariaDB() { // which stores halves of surrogate pairs
		f.refuses(f.table("SELECT id, s FROM t"), "1", "UTF-8")
	}
	docs := f.table("SELECT id, doc FROM t", styled(codec.RowStyle{JSONColumns: []string{"doc"}}))
	f.expect(docs, unfit("1"), found("2", `{"id":2,"doc":2}`))
	f.expect(f.table("SELECT id, day FROM t", asValue), found("1", "2030-02-30"))
}

// MariaDB 10.11 gives some JSON functions too narrow a column in a temporary table, and cuts them with no warning.
func TestJSONThatATemporaryTableCutIsNotCached(t *testing.T) {
	f := setUp(t, "CREATE TABLE t (id INT, n BIGINT)", "INSERT INTO t VALUES (1, 9007199254740993)")
	tb := f.table("SELECT id, JSON_SET('{}', '$.n', n) AS doc FROM t LIMIT 9", styled(codec.RowStyle{JSONColumns: []string{"doc"}}))
	row := must(tb.Load(t.Context(), f.ticket, []string{"1"}))(t)[0]
	if row.Outcome != source.Unfit && row.Value != `{"id":1,"doc":{"n": 9007199254740993}}` {
		t.Errorf("got %+v", row)
	}
}

func TestRowStyle(t *testing.T) {
	f := setUp(t, "CREATE TABLE t (ID INT, type_id INT, UNIT_PRICE DECIMAL(5,2), onSale TINYINT, sold BIT, tags TEXT, note TEXT)",
		`INSERT INTO t VALUES (1, NULL, 19.9, 2, 0, ' [1] ', '"ok"'), (2, NULL, 1, 0, 0, '[]', '{oops')`)
	tb := f.table("SELECT * FROM t", styled(codec.RowStyle{
		CamelCase: true, OmitNulls: true, TextDecimals: true,
		Booleans: []string{"onsale", "sold"}, JSONColumns: []string{"tags", "note"},
		Members: []codec.Member{{Name: "@class", JSON: `"Shop"`}},
	}))
	f.expect(tb, found("1", `{"@class":"Shop","id":1,"unitPrice":"19.90","onSale":true,"sold":false,"tags":[1],"note":"ok"}`), unfit("2"))
	want := source.Schema{IntegerID: true, Columns: []source.Column{
		{Name: "ID", Member: "id", Type: source.Integer}, {Name: "type_id", Member: "typeId", Type: source.Integer},
		{Name: "UNIT_PRICE", Member: "unitPrice", Type: source.Decimal}, {Name: "onSale", Member: "onSale", Type: source.Integer},
		{Name: "sold", Member: "sold", Type: source.Integer}, {Name: "tags", Member: "tags", Type: source.JSON}, {Name: "note", Member: "note", Type: source.JSON},
	}}
	if got := must(tb.Describe(t.Context(), f.ticket))(t); !reflect.DeepEqual(got, want) {
		t.Errorf("schema: %+v", got)
	}
	f.expect(f.table("SELECT type_id FROM t WHERE id = 1", singleKey, styled(codec.RowStyle{OmitNulls: true})), found("", "{}"))
}

func TestAnyRowReadsBackFromItsJSON(t *testing.T) {
	f := setUp(t, `CREATE TABLE t (id BIGINT UNSIGNED PRIMARY KEY, n BIGINT, price DECIMAL(30,4), x DOUBLE,
		bits BIT(64), words TEXT, raw BLOB, at DATETIME(6))`)
	tb := f.table("SELECT * FROM t")
	type row struct {
		ID, Bits uint64
		N        *int64
		Price    json.Number
		X        float64
		Words    string
		Raw      []byte
		At       time.Time
	}
	rapid.Check(t, func(rt *rapid.T) {
		want := row{
			ID:    rapid.Uint64().Draw(rt, "id"),
			Bits:  rapid.Uint64().Draw(rt, "bits"),
			N:     rapid.Ptr(rapid.Int64(), true).Draw(rt, "n"),
			Price: json.Number(rapid.StringMatching(`(0|-?[1-9][0-9]{0,25})\.[0-9]{4}`).Draw(rt, "price")),
			X:     rapid.Float64Range(-1e308, 1e308).Draw(rt, "x"),
			Words: rapid.String().Draw(rt, "words"),
			Raw:   append([]byte{}, rapid.SliceOf(rapid.Byte()).Draw(rt, "raw")...),
			At:    time.UnixMicro(rapid.Int64Range(-3e16, 25e16).Draw(rt, "at")).UTC(),
		}
		f.Do("REPLACE INTO t VALUES (?, ?, ?, ?, CAST(? AS UNSIGNED), ?, ?, ?)",
			want.ID, want.N, string(want.Price), want.X, want.Bits, want.Words, want.Raw, want.At)
		value := must(tb.Load(t.Context(), f.ticket, []string{fmt.Sprint(want.ID)}))(t)[0].Value
		var got row
		if err := json.Unmarshal([]byte(value), &got); err != nil || !reflect.DeepEqual(got, want) {
			rt.Fatalf("%s\nreads as %+v (%v), want %+v", value, got, err, want)
		}
		if !tb.ks.Format.CanWrap(value) || !strings.Contains(value, `"price":`+string(want.Price)) {
			rt.Fatalf("%s cannot be wrapped, or its decimal is not a number", value)
		}
	})
}
