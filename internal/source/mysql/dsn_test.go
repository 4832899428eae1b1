package mysql_test

import (
	"strings"
	"testing"

	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/config"
	. "github.com/cache-stoker/stoker/internal/source/mysql"
	"github.com/cache-stoker/stoker/internal/source/sqldb"
)

func TestACharacterSetOtherThanUTF8IsRefused(t *testing.T) {
	for parameters, name := range map[string]string{
		"charset=latin1": "charset", "parseTime=true&charset=gbk,utf8": "charset", "charset=binary": "charset",
		"collation=latin1_swedish_ci": "collation", "collation=binary": "collation", "collation_connection=%27latin1_bin%27": "collation_connection",
		"charset=utf8mb4&character_set_results=NULL": "character_set_results", "@@SESSION.Character_Set_Client=latin1": "character_set_client",
	} {
		dsn := "app:s3cret@tcp(127.0.0.1:1)/shop?" + parameters
		_, opening := Open(sqldb.Options{DSN: dsn}, nil)
		_, parsing := config.Parse("c.hcl", []byte(`mysql { dsn = "`+dsn+`" }`))
		for _, err := range []error{opening, parsing} {
			if err == nil || !strings.Contains(err.Error(), "the DSN's "+name+" names") || strings.Contains(err.Error(), "s3cret") {
				t.Errorf("%s: %v", parameters, err)
			}
		}
	}
	if err := CheckDSN("app:x?charset=latin1&@tcp(127.0.0.1:1)/shop"); err != nil {
		t.Errorf("a password was taken for parameters: %v", err)
	}
}

// The binlog's connection could not pin that key, so it must not seem to be honoured.
func TestAServersPublicKeyIsRefusedByName(t *testing.T) {
	err := CheckDSN("app:s3cret@tcp(127.0.0.1:1)/shop?serverPubKey=primary")
	if err == nil || !strings.Contains(err.Error(), "serverPubKey") || strings.Contains(err.Error(), "s3cret") {
		t.Errorf("got %v", err)
	}
}

func TestTheCureForUTF8InALatin1ColumnWorks(t *testing.T) {
	t.Parallel()
	f := setUp(t, "CREATE TABLE t (id INT PRIMARY KEY, name VARCHAR(20)) CHARSET latin1", "SET NAMES latin1", "INSERT INTO t VALUES (1, '绿茶')")
	_, cure, _ := strings.Cut(CheckDSN(f.DSN+"?charset=latin1").Error(), "select each as ")
	f.expect(f.table("SELECT id, "+cure+" AS name FROM t"), found("1", `{"id":1,"name":"绿茶"}`))
}

func TestTheDSNsCollationComparesTheQuerysText(t *testing.T) {
	t.Parallel()
	f := setUp(t)
	for parameters, equal := range map[string]string{
		"charset=utf8mb4,latin1": "1", "collation=utf8mb4_bin": "0", "charset=utf8&collation=utf8_bin": "0",
		"collation=utf8_general_ci": "1", "collation_connection=%27utf8mb4_bin%27": "0",
	} {
		f.connect(f.DSN + "?" + parameters)
		f.expect(f.table("SELECT CONCAT('a' = 'A', '😀') AS v", singleKey, asValue), found("", equal+"😀"))
	}
}

func TestTheDSNsLocIsTheZoneUnlessTimeZoneIsSet(t *testing.T) {
	t.Parallel()
	f := setUp(t, "CREATE TABLE t (id INT PRIMARY KEY, at DATETIME)", "INSERT INTO t VALUES (1, '2030-01-01 08:00:00')")
	for _, c := range []struct{ parameters, zone, offset string }{
		{"parseTime=true&loc=Asia%2FKathmandu", "Local", "+05:45"},
		{"loc=Asia%2FKathmandu", "Local", "+05:45"},
		{"parseTime=true", "Local", "Z"},
		{"parseTime=true&loc=Asia%2FKathmandu", "Asia/Shanghai", "+08:00"},
	} {
		f.connect(f.DSN + "?" + c.parameters)
		f.expect(f.table("SELECT * FROM t", f.times(codec.RFC3339, c.zone)), found("1", `{"id":1,"at":"2030-01-01T08:00:00`+c.offset+`"}`))
	}
}
