package binlog

import (
	"runtime"
	"testing"

	"github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/internal/testenv"
	"github.com/cache-stoker/stoker/internal/testenv/servers"
)

// It is not parallel, since it counts what the whole process allocates.
func TestAHugeEventIsPassedOverInBoundedMemory(t *testing.T) {
	server := testenv.MySQL(t, servers.Binlog("--max-allowed-packet=256M")...)
	f := newFixture(t, testenv.With(t, testenv.DatabaseOn(t, server), redisconn.Standalone, items), "body LONGBLOB, id INT PRIMARY KEY")
	other := f.otherSchema()
	f.DB.Session("CREATE TABLE " + other + ".dump (body LONGBLOB) ENGINE = MyISAM")
	passOver := func(statements ...string) {
		t.Helper()
		f.DB.Session(statements...)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		f.want("1", "1")
		runtime.ReadMemStats(&after)
		if used := after.TotalAlloc - before.TotalAlloc; used > 32<<20 {
			t.Errorf("reading allocated %d MB", used>>20)
		}
	}
	const insert, remove = "INSERT INTO item VALUES ('', 1)", "DELETE FROM item"
	huge := "INSERT INTO " + other + ".dump VALUES (REPEAT('a', 200000000))"
	passOver(insert, huge, remove)
	if !f.log.known().MariaDB {
		passOver("TRUNCATE "+other+".dump", "ALTER TABLE "+other+".dump ENGINE = InnoDB", "SET binlog_transaction_compression = ON", "BEGIN", insert, huge, remove, "COMMIT")
	}

	f.DB.Session("SET sql_log_bin = 0", "ALTER TABLE item ENGINE = MyISAM")
	f.DB.Session("INSERT INTO item VALUES (REPEAT('a', 51000000), 2)", insert)
	f.want("a row is over 48 MB", "1")
}
