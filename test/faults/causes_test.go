//go:build faults

package faults

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/cache-stoker/stoker/internal/bloom/filter"
	"github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/internal/testenv"
	"github.com/cache-stoker/stoker/internal/testenv/servers"
	"github.com/cache-stoker/stoker/internal/worker/follow"
)

// The tests named TestCause are about ways in which a binlog can seem up to date and not be. Servers differ there, so
// `make test-mysql` also runs them on Oracle MySQL.

// logging returns the arguments of a server that can replicate, with GTIDs.
func logging(id int, more ...string) []string {
	return servers.Binlog(append([]string{"--loose-gtid-mode=ON", "--loose-enforce-gtid-consistency=ON", fmt.Sprint("--server-id=", id)}, more...)...)
}

// shop is one followed keyspace of three products, with no app at work.
type shop struct {
	*testenv.Rig
	t *testing.T
}

const shopConfig = `
	keyspace "product" {
		key   = "product:<id>"
		ttl   = "1h"
		query = "SELECT id, name FROM product"
		prewarm {}
		bloom { false_positive_rate = 0.000000001 }
		follow {}
	}`

// newShop has the test write to db, and Stoker connect to addr.
func newShop(t *testing.T, db *testenv.DB, addr string) shop {
	db.DSN = fmt.Sprintf("root@tcp(%s)/%s", addr, db.Name)
	s := shop{testenv.With(t, db, redisconn.Standalone, shopConfig), t}
	s.Products(3)
	return s
}

// run returns a daemon that has cached the products, and whose filter is in use.
func (s shop) run() *testenv.Process {
	s.t.Helper()
	d := s.Start("run")
	s.awaitName(1, "p1")
	s.awaitAnswer(987654321, filter.Absent)
	return d
}

func (s shop) name(id int) string {
	_, name, _ := strings.Cut(s.App.Get(s.t.Context(), fmt.Sprint("product:", id)).Val(), `"name":"`)
	return strings.TrimSuffix(name, `"}`)
}

func (s shop) awaitName(id int, name string) {
	s.t.Helper()
	testenv.Eventually(s.t, fmt.Sprint("product ", id, " to be called ", name), func() bool { return s.name(id) == name })
}

func (s shop) answer(id int) filter.Answer {
	answers, err := filter.NewReader(s.App, s.Keyspace.Label).Test(s.t.Context(), fmt.Sprint("product:", id))
	testenv.Must(s.t, err)
	return answers[0]
}

func (s shop) awaitAnswer(id int, want filter.Answer) {
	s.t.Helper()
	testenv.Eventually(s.t, fmt.Sprint("the filter to answer ", want, " for ", id), func() bool { return s.answer(id) == want })
}

func (s shop) record() *follow.Record {
	r, err := follow.Load(s.t.Context(), s.App, s.Keyspace.Label)
	testenv.Must(s.t, err)
	return r
}

func (s shop) awaitCurrent() {
	s.t.Helper()
	now := s.Store.Now()
	testenv.Eventually(s.t, "the follower to be current", func() bool { return s.record() != nil && s.record().Current.After(now) })
}

func (s shop) awaitBehind() {
	s.t.Helper()
	testenv.Eventually(s.t, "the follower to be behind", func() bool { return s.record().Behind(s.Store.Now()) != "" })
}

// status returns what that command prints.
func (s shop) status() string {
	p := s.Start("status")
	p.Wait()
	return p.Stdout.String()
}

func isMariaDB(t *testing.T, db *testenv.DB) bool {
	var version string
	testenv.Must(t, db.Get(&version, "SELECT VERSION()"))
	return strings.Contains(version, "MariaDB")
}

// awaitCount waits until a query gives a number.
func awaitCount(t *testing.T, db *testenv.DB, query string, want int) {
	t.Helper()
	testenv.Eventually(t, query, func() bool {
		var n int
		return db.Get(&n, query) == nil && n == want
	})
}

func replicate(t *testing.T, replica *testenv.DB, primary *servers.MySQL) {
	connect := "CHANGE REPLICATION SOURCE TO SOURCE_HOST = '127.0.0.1', SOURCE_USER = 'root', SOURCE_PORT = "
	if isMariaDB(t, replica) {
		connect = "CHANGE MASTER TO MASTER_HOST = '127.0.0.1', MASTER_USER = 'root', MASTER_PORT = "
	}
	_, port, _ := strings.Cut(primary.Addr, ":")
	replica.Do(connect + port)
	replica.Do("START REPLICA")
}

// The new primary keeps its settings as a replica, and never logged what it replicated.
func TestCauseSwitchover(t *testing.T) {
	t.Parallel()
	old, next := ownMySQL(t, logging(1)...), ownMySQL(t, logging(2, "--log-slave-updates=OFF")...)
	name, promoted := newProxy(t, old.Addr), testenv.DatabaseOn(t, next)
	s := newShop(t, testenv.DatabaseOn(t, old), name.addr)
	products := s.DB.Name + ".product"
	replicate(t, promoted, old)
	awaitCount(t, promoted, "SELECT COUNT(*) FROM "+products, 3)
	d := s.run()

	s.DB.Do("SET GLOBAL read_only = ON")
	promoted.Do("STOP REPLICA")
	promoted.Do("UPDATE " + products + " SET name = 'new' WHERE id = 1")
	promoted.Do("INSERT INTO " + products + " VALUES (-4, 'p4')")
	d.Await("is read-only and is not replicating")
	s.awaitBehind()
	s.awaitAnswer(-4, filter.Unlikely)

	name.moveTo(next.Addr)
	moved := time.Now()
	d.Await("another server than the one that was followed")
	if took := time.Since(moved); took > 15*time.Second {
		t.Errorf("the old primary was followed for another %v", took)
	}
	s.awaitName(1, "new")
	s.awaitCurrent()
	promoted.Do("UPDATE " + products + " SET name = 'newer' WHERE id = 2")
	s.awaitName(2, "newer")
}

// The name moves while the old server still takes writes, and only the stream has to connect again.
func TestCauseTheStreamLeadsElsewhere(t *testing.T) {
	t.Parallel()
	old, next := ownMySQL(t, logging(1)...), ownMySQL(t, logging(2)...)
	name, other := newProxy(t, old.Addr), testenv.DatabaseOn(t, next)
	s := newShop(t, testenv.DatabaseOn(t, old), name.addr)
	other.Session("CREATE DATABASE "+s.DB.Name, "USE "+s.DB.Name,
		"CREATE TABLE product (id BIGINT PRIMARY KEY, name VARCHAR(200) NOT NULL)", "INSERT INTO product VALUES (1, 'other')")
	d := s.run()

	name.moveTo(next.Addr)
	var stream int
	testenv.Must(t, s.DB.Get(&stream, "SELECT id FROM information_schema.processlist WHERE command LIKE 'Binlog Dump%'"))
	s.DB.Do("KILL ?", stream)
	moved := time.Now()
	d.Await("another server than the one that was followed")
	if took := time.Since(moved); took > 15*time.Second {
		t.Errorf("the queries stayed with the old server for %v", took)
	}
	s.awaitName(1, "other")
}

// The lost commit is made by undoing it with no trace, which leaves the tables as such a crash does.
func TestCauseACrashLosesTheLastCommit(t *testing.T) {
	t.Parallel()
	server := ownMySQL(t, logging(1)...)
	s := newShop(t, testenv.DatabaseOn(t, server), server.Addr)
	d := s.run()
	before := s.record().Resyncs
	testenv.RestartCleanly(t, server)
	s.DB.Do("FLUSH BINARY LOGS")
	s.DB.Do("UPDATE product SET name = 'lost' WHERE id = 1")
	s.awaitName(1, "lost")
	s.awaitCurrent()
	if s.record().Resyncs != before {
		t.Error("a clean restart or a rotation led to a resync")
	}

	last := s.record().Position
	testenv.Eventually(t, "the last recheck", func() bool { return s.record().Position.Compare(last) > 0 })
	s.DB.Session("SET sql_log_bin = 0", "UPDATE product SET name = 'p1' WHERE id = 1")
	testenv.Must(t, server.Restart())
	d.Await("MySQL crashed")
	s.awaitName(1, "p1")
}

func TestCauseACommitAwaitsSemiSyncAtTheFirstStart(t *testing.T) {
	t.Parallel()
	server := ownMySQL(t, logging(1)...)
	s := newShop(t, testenv.DatabaseOn(t, server), server.Addr)
	setting := "SET GLOBAL rpl_semi_sync_master_"
	if isMariaDB(t, s.DB) {
		s.DB.Do(setting + "wait_point = AFTER_SYNC")
	} else {
		s.DB.Do("INSTALL PLUGIN rpl_semi_sync_source SONAME 'semisync_source.so'")
		setting = "SET GLOBAL rpl_semi_sync_source_"
	}
	s.DB.Do(setting + "timeout = 600000")
	s.DB.Do(setting + "enabled = ON")
	committed := make(chan error, 1)
	go func() {
		_, err := s.DB.Exec("INSERT INTO product VALUES (1, ''), (-4, 'p4') ON DUPLICATE KEY UPDATE name = 'new'")
		committed <- err
	}()
	awaitCount(t, s.DB, "SELECT COUNT(*) FROM information_schema.processlist WHERE state LIKE 'Waiting for semi-sync%'", 1)

	s.Start("run")
	s.awaitName(1, "p1")
	testenv.Eventually(t, "the waiting commit to be read", func() bool { return s.record() != nil && s.record().Events > 0 })
	if r := s.record(); r.Events > 2 || r.Behind(s.Store.Now()) == "" {
		t.Errorf("while one commit waits, the record is %+v", r)
	}
	s.DB.Do(setting + "enabled = OFF")
	testenv.Must(t, <-committed)
	s.awaitName(1, "new")
	s.awaitAnswer(987654321, filter.Absent)
	if s.answer(-4) == filter.Absent {
		t.Error("the filter refuses the new row")
	}
}

func TestCauseAReplicaDoesNotLogForAWhile(t *testing.T) {
	t.Parallel()
	primary, server := ownMySQL(t, logging(1)...), ownMySQL(t, logging(2, "--log-slave-updates=OFF")...)
	replica := testenv.DatabaseOn(t, server)
	s := newShop(t, testenv.DatabaseOn(t, primary), server.Addr)
	replicate(t, replica, primary)
	awaitCount(t, replica, "SELECT COUNT(*) FROM "+s.DB.Name+".product", 3)
	replica.Do("STOP REPLICA")
	d := s.run()

	s.DB.Do("UPDATE product SET name = 'unlogged' WHERE id = 1")
	replica.Do("START REPLICA")
	d.Await("failing", "leaves replicated changes out")
	awaitCount(t, replica, "SELECT COUNT(*) FROM "+s.DB.Name+".product WHERE name = 'unlogged'", 1)
	replica.Do("STOP REPLICA")
	d.Await("will be resynced", "leaves replicated changes out")
	s.awaitName(1, "unlogged")
}

func TestCauseAMemberLeavesItsGroup(t *testing.T) {
	t.Parallel()
	if isMariaDB(t, testenv.Database(t)) {
		t.Skip("only Oracle MySQL has Group Replication; make test-mysql runs this")
	}
	member := func(id int, seed string) (_ *servers.MySQL, addr string) {
		addr, err := servers.FreeAddr()
		testenv.Must(t, err)
		return ownMySQL(t, logging(id, "--plugin-load-add=group_replication.so", "--report-host=127.0.0.1", "--performance-schema=ON",
			"--group-replication-group-name=aaaaaaaa-aaaa-aaaa-aaaa-aaaaaaaaaaaa", "--group-replication-start-on-boot=OFF",
			"--group-replication-ip-allowlist=127.0.0.1", "--group-replication-local-address="+addr, "--group-replication-group-seeds="+seed)...), addr
	}
	primary, seed := member(1, "")
	secondary, _ := member(2, seed)
	db, admin := testenv.DatabaseOn(t, primary), testenv.DatabaseOn(t, secondary)
	db.Session("SET GLOBAL group_replication_bootstrap_group = ON", "START GROUP_REPLICATION")
	awaitCount(t, db, "SELECT @@read_only", 0)
	s := newShop(t, db, secondary.Addr)
	s.DB.Do("CREATE USER follower")
	s.DB.Do("GRANT SELECT ON " + db.Name + ".* TO follower")
	s.DB.Do("GRANT REPLICATION CLIENT, REPLICATION SLAVE ON *.* TO follower")
	db.DSN = strings.Replace(db.DSN, "root", "follower", 1)
	s.Configure(shopConfig)
	const join = "START GROUP_REPLICATION USER = 'root'"
	admin.Session("RESET BINARY LOGS AND GTIDS", join)
	awaitCount(t, admin, "SELECT COUNT(*) FROM mysql.user WHERE user = 'follower' AND repl_slave_priv = 'Y'", 1)
	d := s.run()
	s.awaitCurrent()

	admin.Do("STOP GROUP_REPLICATION")
	s.DB.Do("UPDATE product SET name = 'new' WHERE id = 1")
	d.Await("is read-only and is not replicating")
	s.awaitBehind()
	s.awaitAnswer(987654321, filter.Unlikely)

	admin.Do(join)
	s.awaitName(1, "new")
	s.awaitCurrent()
}

func TestCauseATableIsDroppedAndComesBack(t *testing.T) {
	t.Parallel()
	server := ownMySQL(t, logging(1)...)
	s := newShop(t, testenv.DatabaseOn(t, server), server.Addr)
	d := s.run()
	s.DB.Do("DROP TABLE product")
	d.Await("could not be determined")
	endure(4 * time.Second) // which makes 9 s

	s.Products(3)
	testenv.Must(t, s.App.Set(t.Context(), "product:1", `{"id":1,"name":"p1"}`, time.Hour).Err())
	s.awaitCurrent()
	events := s.record().Events
	s.DB.Do("UPDATE product SET name = 'back' WHERE id = 1")
	s.awaitCurrent()
	if s.record().Events == events {
		t.Error("a change to the table went unseen")
	}
	back := time.Now()
	testenv.Eventually(t, "the gap to close", func() bool { return s.record().Complete && s.name(1) != "p1" })
	if took := time.Since(back); took > 25*time.Second {
		t.Errorf("the table counted as gone for another %v", took)
	}
	if d.Logged("the tables to follow have changed") > 0 {
		t.Error("the table was not followed throughout")
	}
}
