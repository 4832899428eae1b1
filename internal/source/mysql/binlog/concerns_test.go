package binlog

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/internal/testenv"
)

// queried is a keyspace that follows the tables of a query.
func queried(query, blocks string) string {
	return fmt.Sprintf("keyspace \"item\" {\nkey = \"item:<id>\"\nttl = \"1h\"\nquery = %q\nfollow {\n%s\n}\n}\n", query, blocks)
}

// inspect does what the follower does after a resync, and passes over the changes so far.
func (f *fixture) inspect() {
	f.t.Helper()
	var err error
	f.state, err = f.log.Inspect(f.t.Context())
	testenv.Must(f.t, err)
	f.from = f.state.End
}

// otherSchema creates a database beside the rig's.
func (f *fixture) otherSchema() string {
	name := "beside_" + f.DB.Name
	f.DB.Do("CREATE DATABASE " + name)
	return name
}

func (f *fixture) asStatements(statements ...string) {
	f.t.Helper()
	f.DB.Session(append([]string{"SET binlog_format = STATEMENT"}, statements...)...)
}

func TestDDLCountsOnlyIfItCanChangeTheRowsOfATableThatIsRead(t *testing.T) {
	f := newFixture(t, testenv.New(t, items), "id INT PRIMARY KEY, name VARCHAR(9)")
	other := f.otherSchema()
	f.DB.Session("ALTER TABLE item ADD INDEX by_name (name)", "ALTER TABLE item DROP INDEX by_name, COMMENT 'all of them'",
		"CREATE TABLE review (id INT, about INT)", "ALTER TABLE review ADD FOREIGN KEY (about) REFERENCES item (id)",
		"ALTER TABLE review ADD body TEXT COMMENT 'about the item'", "DROP TABLE review",
		"CREATE TABLE "+other+".item LIKE item", "TRUNCATE "+other+".item")
	f.want()
	f.DB.Session("USE "+other, "DROP DATABASE "+other, "TRUNCATE "+f.DB.Name+".item") // the session is left in no database
	f.want("TRUNCATE TABLE")
}

func TestAViewCountsWhereverItIsAndHoweverItIsReplaced(t *testing.T) {
	f := newFixture(t, testenv.New(t, queried("SELECT id, name FROM (SELECT 1) AS one, shown", "")), "id INT PRIMARY KEY, name VARCHAR(9)")
	other := f.otherSchema()
	f.DB.Session("CREATE VIEW "+other+".nested AS SELECT id, name FROM item", "CREATE VIEW shown AS SELECT * FROM "+other+".nested",
		"CREATE VIEW "+other+".next AS SELECT id, UPPER(name) AS name FROM item", "CREATE VIEW unread AS SELECT * FROM item")
	f.inspect()
	f.DB.Session("ALTER VIEW unread AS SELECT id FROM item", "RENAME TABLE unread TO spare")
	f.want()
	f.DB.Session("USE "+other, "RENAME TABLE nested TO old, next TO nested")
	f.want("RENAME TABLE named")
	f.inspect()
	f.DB.Session("USE "+other, "CREATE OR REPLACE VIEW nested AS SELECT * FROM old")
	f.want("CREATE VIEW named")
	f.DB.Session("USE "+other, "ALTER VIEW old AS SELECT id, '' AS name FROM "+f.DB.Name+".item") // which it has only now come to read
	f.want("ALTER VIEW came before")
}

func TestAnyFunctionCountsIfTheQueryCallsOne(t *testing.T) {
	f := newFixture(t, testenv.New(t, queried("SELECT id, taxed(id) AS price FROM item", "")), "id INT PRIMARY KEY")
	f.DB.Session("CREATE FUNCTION rate() RETURNS INT DETERMINISTIC RETURN 2", "CREATE FUNCTION taxed(x INT) RETURNS INT DETERMINISTIC RETURN x * rate()")
	f.inspect()
	f.DB.Do("DROP FUNCTION rate")
	f.want("a view or a function")
}

func TestAWriteThatIsLoggedAsAStatementCountsIfItCanReachATableThatIsRead(t *testing.T) {
	f := newFixture(t, testenv.New(t, items), "id INT PRIMARY KEY, owner INT")
	f.DB.Session("CREATE TABLE beat (id INT PRIMARY KEY, at DATETIME(6))", "CREATE VIEW shown AS SELECT * FROM item",
		"CREATE TABLE owner (id INT PRIMARY KEY)", "ALTER TABLE item ADD FOREIGN KEY (owner) REFERENCES owner (id) ON DELETE CASCADE",
		"CREATE FUNCTION emptied() RETURNS INT DETERMINISTIC BEGIN DELETE FROM item; RETURN 1; END")
	f.asStatements("REPLACE INTO beat (id, at) VALUES (1, NOW(6))", "UPDATE beat SET at = NOW(6) WHERE id = 1", "DELETE FROM beat")
	f.want()
	f.asStatements("INSERT INTO item VALUES (1, NULL)", "UPDATE shown SET id = 2", "INSERT INTO beat (id) VALUES (emptied())", "DELETE FROM owner")
	f.want("logged as a statement", "stands for other tables", "logged as a statement", "a foreign key")
	f.asStatements("UPDATE beat SET id = 2")
	f.want()
}

func TestATriggerCountsFromWhenItIsCreated(t *testing.T) {
	f := newFixture(t, testenv.New(t, items), "id INT PRIMARY KEY")
	f.DB.Do("CREATE TABLE beat (id INT)")
	r := newReader(f.log, f.from, f.state.Coverage, &collector{})
	const trigger = "CREATE TRIGGER copied AFTER INSERT ON beat FOR EACH ROW INSERT INTO item VALUES (NEW.id)"
	for _, text := range []string{"INSERT INTO beat VALUES (1)", trigger, "INSERT INTO beat VALUES (2)"} {
		f.DB.Do(text)
		testenv.Must(t, r.query(t.Context(), f.DB.Name, text))
	}
	if got := r.handler.(*collector).changes; len(got) != 1 || !strings.Contains(got[0].Unknown, "it has a trigger") {
		t.Errorf("the changes are %+v", got)
	}
}

func TestAHeartbeatDoesNotCountWhateverTheUserCanSee(t *testing.T) {
	f := newFixture(t, testenv.New(t, items), "id INT PRIMARY KEY")
	user := "'u" + f.DB.Name + "'@'127.0.0.1'"
	f.DB.Session("CREATE TABLE beat (id INT)", "CREATE USER "+user, "GRANT REPLICATION CLIENT, REPLICATION SLAVE ON *.* TO "+user)
	for _, visible := range []string{"item", f.DB.Name + ".*"} {
		f.DB.Do("GRANT SELECT ON " + visible + " TO " + user)
		db := *f.DB
		db.DSN = strings.Replace(db.DSN, "root", "u"+db.Name, 1)
		rig := testenv.With(t, &db, redisconn.Standalone, items)
		f.log = New(rig.MySQL, rig.Config.Database, rig.Config.All)
		f.inspect()
		f.asStatements("INSERT INTO beat VALUES (1)")
		f.want()
	}
}

func TestALoadDataIntoAnotherDatabaseDoesNotCount(t *testing.T) {
	f := newFixture(t, ownServer(t, "--secure-file-priv="), "id INT PRIMARY KEY")
	other, path := f.otherSchema(), filepath.Join(t.TempDir(), "rows")
	testenv.Must(t, os.WriteFile(path, []byte("1\n"), 0o600))
	f.DB.Do("CREATE TABLE " + other + ".item LIKE item")
	load := "LOAD DATA INFILE '" + path + "' INTO TABLE item"
	f.asStatements("USE "+other, load)
	f.want()
	f.asStatements(load)
	f.want("logged as a statement")
}

func TestAnXATransactionThatWasPreparedBeforeTheStreamBeganIsLookedUp(t *testing.T) {
	f := newFixture(t, ownServer(t), "id INT PRIMARY KEY")
	other := f.otherSchema()
	f.DB.Do("CREATE TABLE " + other + ".item LIKE item")
	conn, err := f.DB.Conn(t.Context())
	testenv.Must(t, err)
	defer conn.Close()
	do := func(statements ...string) {
		for _, text := range statements {
			_, err := conn.ExecContext(t.Context(), text)
			testenv.Must(t, err)
		}
	}
	do("XA START 'x'", "INSERT INTO "+other+".item VALUES (1)", "XA END 'x'", "XA PREPARE 'x'")
	f.inspect()
	do("XA COMMIT 'x'")
	f.want()

	do("XA START 'x'", "INSERT INTO item VALUES (1)", "XA END 'x'", "XA PREPARE 'x'")
	f.DB.Do("FLUSH BINARY LOGS")
	f.inspect()
	do("XA COMMIT 'x'")
	f.want("rows are not known")
}
