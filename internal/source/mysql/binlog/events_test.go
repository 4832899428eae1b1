package binlog

import (
	"testing"

	"github.com/cache-stoker/stoker/internal/testenv"
)

func TestBothImagesCountAndARollbackDoesNot(t *testing.T) {
	f := newFixture(t, testenv.New(t, items), "name JSON, id INT PRIMARY KEY")
	f.DB.Session("INSERT INTO item VALUES ('{}', 1), ('[]', 2)", "UPDATE item SET id = 3 WHERE id = 1",
		"BEGIN", "DELETE FROM item", "ROLLBACK",
		"BEGIN", "UPDATE item SET name = '1' WHERE id = 2", "SAVEPOINT s", "DELETE FROM item WHERE id = 3", "COMMIT")
	changes := f.want("1 2", "1 3", "2", "3")
	if !changes[0].New || changes[1].New || changes[2].Commit != changes[3].Commit {
		t.Errorf("the changes are %+v", changes)
	}
	f.from = changes[2].Commit.From
	f.want("2", "3")
}

func TestATableWithoutTransactionsIsFollowed(t *testing.T) {
	f := newFixture(t, testenv.New(t, items), "id INT PRIMARY KEY")
	f.DB.Session("SET sql_log_bin = 0", "ALTER TABLE item ENGINE = MyISAM")
	f.DB.Do("INSERT INTO item VALUES (1)")
	f.want("1")
}

func TestAMinimalImageServesWhenItHasTheID(t *testing.T) {
	f := newFixture(t, testenv.New(t, items), "name VARCHAR(9), id INT PRIMARY KEY")
	f.DB.Session("SET binlog_row_image = MINIMAL", "INSERT INTO item VALUES ('a', 1)", "UPDATE item SET name = 'b'", "UPDATE item SET id = 2", "DELETE FROM item")
	f.want("1", "1", "1 2", "2")
}

func TestAnXATransactionCountsAgainWhenItIsCommitted(t *testing.T) {
	f := newFixture(t, testenv.New(t, items), "id INT PRIMARY KEY")
	xa := func(id, end string) {
		f.DB.Session("XA START 'x'", "INSERT INTO item VALUES ("+id+")", "XA END 'x'", "XA PREPARE 'x'", end)
	}
	xa("1", "XA COMMIT 'x'")
	xa("2", "XA ROLLBACK 'x'")
	f.DB.Session("XA START 'x'", "INSERT INTO item VALUES (3)", "XA END 'x'", "XA COMMIT 'x' ONE PHASE")
	commit := f.want("1", "1", "2", "3")[1].Commit
	if !commit.Unsure {
		t.Error("the commit is taken to be visible once it is logged")
	}
	f.from = commit.From
	f.want("1", "2", "3")
}

func TestCompressedEventsAndOtherFilesAreRead(t *testing.T) {
	f := newFixture(t, ownServer(t, "--loose-log-bin-compress=ON", "--loose-log-bin-compress-min-len=10", "--loose-binlog-transaction-compression=ON"),
		"id INT PRIMARY KEY, body TEXT")
	f.DB.Session("BEGIN", "INSERT INTO item VALUES (1, REPEAT('a', 9000))", "UPDATE item SET id = 2", "COMMIT",
		"FLUSH BINARY LOGS", "DELETE FROM item", "TRUNCATE TABLE item")
	f.want("1", "1 2", "2", "TRUNCATE TABLE")
}

func TestNoIDIsTakenFromATableWithACompressedColumn(t *testing.T) {
	f := newFixture(t, testenv.New(t, items), "note TEXT /*M! COMPRESSED */, created DATETIME, id INT PRIMARY KEY, changed DATETIME(2)")
	f.DB.Do("INSERT INTO item VALUES (NULL, '2030-01-01', 256, '2030-01-01')")
	want := "256"
	if f.log.known().MariaDB {
		want = "a column is COMPRESSED"
	}
	f.want(want)
}

func TestNoIDIsTakenFromATableWithATimeInTheOldFormat(t *testing.T) {
	// Read as whole seconds, the first column is a byte longer than it is and the last a byte shorter, so the widths add up.
	f := newFixture(t, ownServer(t, "--loose-mysql56-temporal-format=OFF"), "made DATETIME(3), id INT PRIMARY KEY, seen TIMESTAMP(2) NULL")
	f.DB.Do("INSERT INTO item VALUES ('2030-01-01', 256, '2030-01-01')")
	want := "256"
	if f.log.known().MariaDB {
		want = "an old time format"
	}
	f.want(want)
}

func TestARowOfOverSixteenMegabytesIsRead(t *testing.T) {
	f := newFixture(t, ownServer(t, "--max-allowed-packet=64M"), "body LONGBLOB, id INT PRIMARY KEY")
	f.DB.Do("INSERT INTO item VALUES (REPEAT('a', 17000000), 1)")
	f.want("1")
}
