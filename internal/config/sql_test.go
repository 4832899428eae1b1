package config

import (
	"strings"
	"testing"

	"github.com/cache-stoker/stoker/internal/source/sqltext"
)

func TestPastedQueriesWorkAsTheyAre(t *testing.T) {
	for _, src := range []string{
		"SELECT id FROM t;", `SELECT id FROM t\G`, `SELECT id FROM t \g`, `SELECT id FROM t\G;`,
		"SELECT id FROM t; -- it's done\n# really;\n/* ? */ --",
		"-- all of them\nSELECT/* the\nkey */id\n\tFROM t",
		"mysql> SELECT id\n    -> FROM t\n    -> ;\nmysql> ",
		"  MariaDB [(none)]> SELECT id\n      -> FROM t;",
		"SELECT id\n    -> FROM t",
		"\u200bSELECT\u00a0id FROM t",
	} {
		got, err := parseSelect(src, sqltext.FromUser)
		if err != nil || got.String() != "SELECT id FROM t" {
			t.Errorf("%q: got %q, %v", src, got, err)
		}
	}
	for src, want := range map[string]string{
		"mysql> SELECT 'a\n    '> b' FROM t": "SELECT 'a\nb' FROM t",
		"SELECT doc\n  ->> '$.a' FROM t":     "SELECT doc ->> '$.a' FROM t",
		"SELECT doc\n  -> '$.a' FROM t":      "SELECT doc -> '$.a' FROM t",
	} {
		if got, err := parseSelect(src, sqltext.FromUser); err != nil || got.String() != want {
			t.Errorf("%q: got %q, %v", src, got, err)
		}
	}
}

func TestSoundQueriesAreNotChanged(t *testing.T) {
	for _, src := range []string{
		`SELECT 'a;  -- b # ? :id <id> /* “c” */', 'it''s', 'it\'s', "FOR UPDATE", '\\' FROM t`,
		"SELECT 'a\nmysql> b\n -> c' FROM t",
		"SELECT `into`, `a``?;`, t.update, 名称 FROM `t`",
		"SELECT /*+ INDEX(t a) */ /*!50000 SQL_NO_CACHE */ a--1, a%2, x'4f', @n:=1, doc->'$.a' FROM t WHERE a<id AND b>=1.5e3",
		"with c AS (SELECT 1 id) SELECT id FROM c",
		"(SELECT 1) UNION (SELECT 2)",
	} {
		if got, err := parseSelect(src, sqltext.FromUser); err != nil || got.String() != src {
			t.Errorf("%q: got %q, %v", src, got, err)
		}
	}
}

func TestUnusableQueriesNameTheirFault(t *testing.T) {
	for src, want := range map[string]string{
		"-- nothing\n;":                        "empty",
		"SELECT 1; SELECT 2":                   "second statement",
		"SHOW TABLES":                          `starts with "SHOW"`,
		"WITH c AS (SELECT 1) DELETE FROM t":   "only reads",
		"SELECT id INTO @a FROM t":             "INTO",
		"SELECT id FROM t for  update":         "FOR UPDATE",
		"SELECT id FROM t LOCK IN SHARE MODE":  "would lock",
		"SELECT id FROM t WHERE id = ?":        "placeholder ?",
		"SELECT id FROM t WHERE id=:id":        "placeholder :id",
		"SELECT id FROM t WHERE id=<id>":       "placeholder <id>",
		"SELECT id FROM t WHERE id = #{p.id}":  "placeholder #{p.id}",
		"SELECT id FROM t WHERE id = %s":       "placeholder %s",
		"SELECT id FROM t WHERE id = $1":       "placeholder $1",
		"SELECT id FROM t WHERE id = '<id>'":   "placeholder '<id>'",
		"SELECT id FROM t WHERE a = 'b":        "never closed",
		"SELECT id FROM t /* a":                "never closed",
		"SELECT id FROM t) a JOIN (SELECT 1 b": "parentheses",
		"SELECT id FROM t WHERE a = ‘b’":       "curly quotes",
	} {
		if _, err := parseSelect(src, sqltext.FromUser); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", src, err, want)
		}
	}
}
