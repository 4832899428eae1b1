package postgres

import (
	"bytes"
	"database/sql"
	"encoding/json"
	"regexp"
	"strconv"
	"strings"

	"github.com/cache-stoker/stoker/internal/problem"
	"github.com/cache-stoker/stoker/internal/source/sqldb"
	"github.com/cache-stoker/stoker/internal/source/sqltext"
)

// dialect implements sqldb.Dialect. Its other methods are in errors.go and explain.go.
type dialect struct{}

var spelling = sqldb.Spelling{
	Name:    "postgres",
	Select:  "SELECT ",
	Same:    "IS NOT DISTINCT FROM",
	Digit:   "(%s)::int",
	AsBytes: "convert_to(%s::text, 'UTF8')",
	AsText:  "%s::text",
	AsClock: "%s::timestamp",
	Late:    reworded(queryCanceled, outOfTime),

	Identity:     "pg_postmaster_start_time()",
	CreateIndex:  "CREATE INDEX CONCURRENTLY %s ON %s (%s);",
	ComparesRows: true,
	KeepsOrder:   true,
}

// Spelling implements sqldb.Dialect.
func (dialect) Spelling() *sqldb.Spelling { return &spelling }

// Placeholder implements sqldb.Dialect.
func (dialect) Placeholder(n int) string { return "$" + strconv.Itoa(n) }

// Quote implements sqldb.Dialect.
func (dialect) Quote(name string) string { return Quote(name) }

var plainName = regexp.MustCompile(`^[a-z_][a-z0-9_]*$`)

// Quote writes a name for SQL, in quotes only if it needs them.
func Quote(name string) string {
	if plainName.MatchString(name) && !sqltext.Reserved(name) {
		return name
	}
	return `"` + strings.ReplaceAll(name, `"`, `""`) + `"`
}

// Type implements sqldb.Dialect.
func (dialect) Type(column *sql.ColumnType) sqldb.Type {
	t := typeNamed(column.DatabaseTypeName())
	if _, scale, declared := column.DecimalSize(); declared {
		if t.Scale = int(scale); scale == 0 {
			t.ID = sqldb.IntegerID
		}
	}
	return t
}

// typeNamed takes a name in upper case. What it does not know is text, as psql prints it.
func typeNamed(name string) sqldb.Type {
	t := sqldb.Type{Scale: -1}
	switch name {
	case "INT2", "INT4", "INT8":
		t.Kind, t.ID, t.Holds = sqldb.Integer, sqldb.IntegerID, isBigint
	case "NUMERIC":
		t.Kind, t.Mend = sqldb.Decimal, wantFinite
	case "FLOAT4", "FLOAT8":
		t.Kind, t.Mend = sqldb.Float, wantFinite
	case "BOOL":
		t.Kind = sqldb.Boolean
	case "TEXT", "VARCHAR", "BPCHAR", "NAME", "CITEXT":
		t.ID, t.Holds = sqldb.TextID, func(id string) bool { return !strings.Contains(id, "\x00") }
	case "UUID":
		t.ID = sqldb.UUID
	case "BYTEA":
		t.Kind, t.ID = sqldb.Binary, sqldb.BinaryID
	case "JSON", "JSONB":
		t.Kind, t.Long = sqldb.JSON, true
	case "ARRAY":
		t.Kind, t.Long, t.Number, t.Mend = sqldb.JSON, true, "to_json(%[1]s)", takeJSON
	case "DATE":
		t.Kind, t.ID, t.Mend = sqldb.Date, sqldb.DateID, wantCommonEra
	case "TIMESTAMP", "TIMESTAMPTZ":
		t.Kind, t.Instant, t.Mend = sqldb.DateTime, name == "TIMESTAMPTZ", wantCommonEra
	case "ENUM":
	default:
		t.Long = true
	}
	return t
}

func isBigint(id string) bool {
	_, err := strconv.ParseInt(id, 10, 64)
	return err == nil
}

func wantFinite(_ *sqldb.Type, text, _ []byte) (mended []byte, fault problem.Problem) {
	if last := text[len(text)-1]; last < '0' || last > '9' {
		return text, problem.New("holds NaN or Infinity, which JSON has no number for; correct the row, or select the column with ::text")
	}
	return text, problem.Problem{}
}

func wantCommonEra(_ *sqldb.Type, text, _ []byte) (mended []byte, fault problem.Problem) {
	if bytes.IndexByte(text, '-') != len("2030") || bytes.HasSuffix(text, []byte("BC")) {
		return text, problem.New("holds infinity, or a date outside the years 1 to 9999; correct the row, or select the column with ::text")
	}
	return text, problem.Problem{}
}

// takeJSON replaces a printed array with its second column.
func takeJSON(_ *sqldb.Type, text, asJSON []byte) (mended []byte, fault problem.Problem) {
	if asJSON == nil {
		return text, problem.New("has just become an array; it is cached from the next query on")
	}
	return append(text[:0], asJSON...), problem.Problem{}
}

// SortBy implements sqldb.Dialect. The bytes of the text settle what a collation or a scale leaves equal.
func (dialect) SortBy(column string, t sqldb.Type) (term, tieBreak string) {
	asBytes := column + `::text COLLATE "C"`
	switch {
	case t.Long:
		return asBytes, ""
	case t.ID == sqldb.TextID, t.Kind == sqldb.Decimal:
		return column, asBytes
	default:
		return column, ""
	}
}

// ColumnsOf implements sqldb.Dialect.
func (dialect) ColumnsOf(words []string) (query string, args []any) {
	list, _ := json.Marshal(words)
	return `WITH words AS (SELECT unnest(ARRAY[word, lower(word)]) FROM json_array_elements_text($1) word)
		SELECT attname FROM ` + relations + columns + `
		WHERE relname IN (TABLE words) AND (pg_table_is_visible(c.oid) OR nspname IN (TABLE words)) ORDER BY 1`, []any{string(list)}
}
