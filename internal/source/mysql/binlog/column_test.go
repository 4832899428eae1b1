package binlog

import (
	"strings"
	"testing"

	"github.com/cache-stoker/stoker/internal/testenv"
)

func TestAnIDIsReadAsAQueryPrintsIt(t *testing.T) {
	rig := testenv.New(t, items)
	f := newFixture(t, rig, "id INT")
	for columnType, literals := range map[string][]string{
		"TINYINT":                            {"-128", "127"},
		"TINYINT UNSIGNED":                   {"255"},
		"SMALLINT UNSIGNED":                  {"65535"},
		"MEDIUMINT":                          {"-8388608", "-1"},
		"MEDIUMINT UNSIGNED":                 {"16777215"},
		"INT UNSIGNED":                       {"4294967295", "0"},
		"BIGINT":                             {"-9223372036854775808"},
		"BIGINT UNSIGNED":                    {"18446744073709551615", "9223372036854775808"},
		"DECIMAL(25, 0)":                     {"1234567890123456789012345", "-7", "0"},
		"DECIMAL(9, 2)":                      {"1.50", "-0.05", "100"},
		"DATE":                               {"'2026-02-28'"},
		"CHAR(9) CHARACTER SET utf8mb4":      {"'a b  '", "'😀'"},
		"CHAR(100) CHARACTER SET utf8mb4":    {"'over 255 bytes'"},
		"VARCHAR(9) CHARACTER SET utf8mb4":   {"'a '", `'*\'\\'`},
		"VARCHAR(9) CHARACTER SET latin1":    {"'Zoë €'"},
		"VARCHAR(9) CHARACTER SET gbk":       {"'商品'"},
		"VARCHAR(9) CHARACTER SET cp1251":    {"'товар'"},
		"VARCHAR(9) CHARACTER SET gb2312":    {"X'C2CCA1A4B2E8'"},
		"VARCHAR(9) CHARACTER SET sjis":      {"X'82A0816082A2'", "X'955C5C'"},
		"VARCHAR(9) CHARACTER SET ujis":      {"X'8FB0A161A4A2'"},
		"CHAR(9) CHARACTER SET utf16":        {"'a 😀 '", "''"},
		"VARCHAR(50) CHARACTER SET latin1":   {"'the quick brown fox jumps over the lazy dog, Zoë'", "X'81'"},
		"TEXT CHARACTER SET utf8mb4":         {"'é'"},
		"BINARY(4)":                          {"x'00ff0000'", "x'00000000'", "x'41202020'"},
		"VARBINARY(4)":                       {"x'ff00'"},
		"/*M!100700 UUID, other */ CHAR(36)": {"'123e4567-e89b-12d3-a456-426655440000'", "'0192f3a1-7c00-7abc-8def-0123456789ab'", "'f47ac10b-58cc-4372-a567-0e02b2c3d479'"},
	} {
		rig.DB.Do("DROP TABLE item")
		rig.DB.Do("CREATE TABLE item (no INT PRIMARY KEY AUTO_INCREMENT, id " + columnType + ")")
		rig.DB.Do("INSERT INTO item (id) VALUES (" + strings.Join(literals, "), (") + "), (NULL)")
		var printed []string
		testenv.Must(t, rig.DB.Select(&printed, "SELECT id FROM item WHERE id IS NOT NULL ORDER BY no"))
		t.Log(columnType)
		f.want("DROP TABLE", strings.Join(printed, " "))
	}
}

func TestAColumnThatIsNoIDNamesNoKeysAndQuotesNoValue(t *testing.T) {
	for _, columnType := range []string{"DOUBLE", "ENUM('1234')"} {
		f := newFixture(t, testenv.New(t, items), "id "+columnType)
		f.DB.Do("INSERT INTO item VALUES ('1234')")
		if why := f.want("cannot be read as an id")[0].Unknown; strings.Contains(why, " 1234") {
			t.Errorf("the reason quotes the row: %s", why)
		}
	}
}

func TestAColumnIsFoundAgainAfterAChangeThatWasNotLogged(t *testing.T) {
	f := newFixture(t, testenv.New(t, items), "id INT PRIMARY KEY")
	f.DB.Do("INSERT INTO item VALUES (1)")
	f.want("1")
	f.DB.Session("SET sql_log_bin = 0", "ALTER TABLE item ADD other INT FIRST")
	f.DB.Do("INSERT INTO item VALUES (7, 2)")
	f.want("2")
}
