package mysql_test

import (
	"strings"
	"testing"

	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/problem"
	"github.com/cache-stoker/stoker/internal/source"
)

const (
	uuid      = "6ccd780c-baba-1026-9564-5b8c656024db"
	uuidBytes = "x'6ccd780cbaba102695645b8c656024db'"
)

func formatted(format keyspace.IDFormat) setting {
	return func(ks *keyspace.Keyspace) { ks.IDFormat = format }
}

func TestABinaryIDIsWrittenAsTextInKeyAndValue(t *testing.T) {
	f := setUp(t, "CREATE TABLE t (id VARBINARY(16) PRIMARY KEY, other VARBINARY(2))", "INSERT INTO t VALUES ("+uuidBytes+", x'ff'), (x'00ff', NULL)")
	tb := f.table("SELECT * FROM t", formatted(keyspace.UUID))
	want := []source.Row{stray(`("\x00\xff")`, "16 bytes"), found(uuid, `{"id":"`+uuid+`","other":"/w=="}`)}
	for limit := 1; limit <= 3; limit++ {
		sameRows(t, f.pages(tb, limit), want)
		sameIDs(t, f.allIDs(tb, limit), idsOf(want)...)
	}
	miswritten := func(id string) source.Row {
		return source.Row{ID: id, Outcome: source.Foreign, Problem: problem.Problem{Cause: "id_format"}}
	}
	f.expect(tb, append(want, absent(strings.Replace(uuid, "6", "7", 1)), miswritten(strings.ToUpper(uuid)), miswritten(strings.ReplaceAll(uuid, "-", "")), miswritten("00ff"))...)
	for _, query := range []string{"SELECT " + uuidBytes, "SELECT '" + uuid + "'"} {
		sameIDs(t, must(tb.SelectIDs(t.Context(), f.ticket, query))(t), uuid)
	}

	f.expect(f.table("SELECT * FROM t", formatted(keyspace.Hex), asRows), found("00ff", `[{"id":"00ff","other":null}]`), miswritten("00FF"), miswritten("0ff"))
	f.expect(f.table("SELECT id FROM t", formatted(keyspace.UUID), asHash), found(uuid, string(codec.AppendField(nil, "id", []byte(uuid)))))
	f.expect(f.table("SELECT 'x' AS a, id, other FROM t", formatted(keyspace.Hex), keyed("k:<a>:<other>:<id>")),
		found("x:ff:6ccd780cbaba102695645b8c656024db", `{"a":"x","id":"6ccd780cbaba102695645b8c656024db","other":"ff"}`))
}

func TestASwappedUUIDIsWhatMySQLStores(t *testing.T) {
	// The bytes are the example in MySQL's manual. MariaDB has no UUID_TO_BIN.
	f := setUp(t, "CREATE TABLE t (id BINARY(16) PRIMARY KEY)", "INSERT INTO t VALUES (x'1026baba6ccd780c95645b8c656024db')")
	var version string
	must(0, f.Get(&version, "SELECT VERSION()"))(t)
	if !strings.Contains(version, "MariaDB") {
		f.Do("UPDATE t SET id = UUID_TO_BIN('" + uuid + "', 1)")
	}
	tb := f.table("SELECT * FROM t", formatted(keyspace.SwappedUUID))
	f.expect(tb, found(uuid, `{"id":"`+uuid+`"}`))
	sameIDs(t, f.allIDs(tb, 5), uuid)
}

func TestAnIDFromBeforeAPartBecameBinaryDoesNoHarm(t *testing.T) {
	f := setUp(t, "CREATE TABLE t (a VARBINARY(2), b VARCHAR(2))", "INSERT INTO t VALUES ('a', 'x')")
	tb := f.table("SELECT * FROM t", byAB, formatted(keyspace.Hex))
	f.expect(tb, found("61:x", `{"a":"61","b":"x"}`))
	f.Do("ALTER TABLE t MODIFY b VARBINARY(2)")
	if _, err := tb.Load(t.Context(), f.ticket, []string{"61:x"}); err == nil {
		t.Error("the change of type went unseen")
	}
	f.expect(tb, absent("61:00"))
	f.expect(tb, found("61:78", `{"a":"61","b":"78"}`), foreign("61:x"))
}
