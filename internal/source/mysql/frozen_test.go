package mysql_test

import (
	"context"
	"strings"
	"testing"
	"time"

	. "github.com/cache-stoker/stoker/internal/source/mysql"
	"github.com/cache-stoker/stoker/internal/source/sqldb"
)

func TestAResultThatNobodyReadsHoldsUpNoAlterTable(t *testing.T) {
	t.Parallel()
	f := setUp(t, "CREATE TABLE t (id INT PRIMARY KEY AUTO_INCREMENT)", "INSERT INTO t VALUES ()"+strings.Repeat(", ()", 200))
	server := must(Open(sqldb.Options{DSN: f.DSN + "?net_write_timeout=3600", QueryTimeout: 2 * time.Second}, nil))(t)
	defer server.Close()
	// Straight through the pool and with no deadline, so that only the server can end it.
	rows := must(server.DB().Query("SELECT REPEAT('x', 1000000) FROM t"))(t)
	defer rows.Close()

	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	must(f.ExecContext(ctx, "ALTER TABLE t ADD v INT"))(t)
	for rows.Next() {
	}
	if rows.Err() == nil {
		t.Error("the result seems whole")
	}
}

func TestTheServerClosesAnAbandonedConnectionWithinMinutes(t *testing.T) {
	t.Parallel()
	f := setUp(t)
	for given, want := range map[string]int{"28800": 180, "30": 30} {
		f.connect(f.DSN + "?wait_timeout=" + given)
		var got []int
		must(0, f.server.Select(t.Context(), f.ticket, &got, "SELECT @@wait_timeout"))(t)
		if got[0] != want {
			t.Errorf("a wait_timeout of %s became %d", given, got[0])
		}
	}
}
