//go:build faults

package faults

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/cache-stoker/stoker/internal/bloom/filter"
	"github.com/cache-stoker/stoker/internal/testenv"
)

// shards returns a shop whose products are also in the databases shop_1 and shop_2. The DSN's database is never logged,
// and is not read.
func shards(t *testing.T, serverArgs ...string) shop {
	t.Parallel()
	server := ownMySQL(t, logging(1, serverArgs...)...)
	s := newShop(t, testenv.DatabaseOn(t, server), server.Addr)
	for _, schema := range []string{"shop_1", "shop_2"} {
		s.DB.Do("CREATE DATABASE " + schema)
		s.DB.Do("CREATE TABLE " + schema + ".product (PRIMARY KEY (id)) SELECT * FROM product")
	}
	s.DB.Do("FLUSH BINARY LOGS")
	s.Configure(reading("shop_1"))
	return s
}

func reading(schema string) string {
	return strings.Replace(shopConfig, "FROM product", "FROM "+schema+".product", 1)
}

const mayBeOneName = "takes it for one name"

func TestCauseADatabaseIsFilteredOut(t *testing.T) {
	s := shards(t, "--binlog-do-db=shop_1")
	s.says(0, "check", "USE the database")
	for _, config := range []string{reading("shop_2"), strings.Replace(reading("shop_1"), "follow {}", "follow {\ntable \"shop_*.product\" {}\n}", 1)} {
		const leftOut = `binlog_do_db leaves the database "shop_2" out`
		s.Configure(config)
		s.says(1, "check", leftOut)
		d := s.Start("run")
		s.awaitStatus(leftOut, "the follower is behind")
		d.Stop()
	}
}

func TestCauseDDLWithNoUSEIsFilteredOut(t *testing.T) {
	s := shards(t, "--binlog-do-db=shop_1")
	s.run()
	s.awaitFirstPass()
	s.DB.Do("TRUNCATE shop_1.product")
	s.awaitRepair()
}

func TestCauseTwoDatabasesOnOneLineAreFilteredOut(t *testing.T) {
	s := shards(t, "--binlog-do-db=other,shop_1")
	s.Start("run")
	s.awaitName(1, "p1")
	s.DB.Do("UPDATE shop_1.product SET name = 'new'")
	s.says(1, "check", mayBeOneName)
	s.awaitStatus(mayBeOneName, "the follower is behind")
	s.awaitAnswer(987654321, filter.Unlikely)
	s.awaitRepair()
}

func TestCauseTwoDatabasesOnTwoLinesAreInDoubtUntilARowIsLogged(t *testing.T) {
	s := shards(t, "--binlog-do-db=shop_1", "--binlog-do-db=shop_2")
	d := s.Start("run")
	s.awaitStatus(mayBeOneName)
	s.DB.Do("UPDATE shop_2.product SET name = 'new'")
	s.awaitCurrent()
	d.Stop()

	s.says(0, "check")
	d = s.Start("run")
	s.awaitCurrent()
	if d.Logged(mayBeOneName) > 0 {
		t.Error("the row did not count after a restart of the daemon")
	}
}

// No package of MariaDB 12.3 is at hand, so a proxy puts its setting in an older server's answer.
func TestABinlogInInnoDBIsRefusedByName(t *testing.T) {
	t.Parallel()
	server := ownMySQL(t, logging(1)...)
	name := newProxy(t, server.Addr)
	s := newShop(t, testenv.DatabaseOn(t, server), name.addr)
	const was, is = "\x10binlog_row_image\x04FULL", "\x15binlog_storage_engine\x06InnoDB"
	packet := regexp.MustCompile(fmt.Sprintf("(?s)%c\x00\x00(.)%s", len(was), was))
	name.on("'binlog_storage_engine'", func(l *link, _ []string) {
		l.onReply(func(reply []byte) []byte {
			return packet.ReplaceAll(reply, fmt.Appendf(nil, "%c\x00\x00${1}%s", len(is), is))
		})
	})
	s.says(1, "check", "binlog_storage_engine is InnoDB")
	s.Start("run")
	s.awaitStatus("binlog_storage_engine is InnoDB", "the follower is behind")
}
