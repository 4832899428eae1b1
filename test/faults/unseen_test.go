//go:build faults

package faults

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/cache-stoker/stoker/internal/testenv"
	"github.com/cache-stoker/stoker/internal/worker/audit"
)

// These tests are about changes that no follower sees, and that the audit has to put right.

// shopOf returns a shop on a server of its own, with another configuration.
func shopOf(t *testing.T, config string) shop {
	server := ownMySQL(t, logging(1)...)
	s := newShop(t, testenv.DatabaseOn(t, server), server.Addr)
	s.Configure(config)
	return s
}

func words(text string) string { return strings.Join(strings.Fields(text), " ") }

// says runs a command, checks its exit code and that it prints some phrases, and returns all that it prints.
func (s shop) says(code int, command string, phrases ...string) string {
	s.t.Helper()
	p := s.Run(code, strings.Fields(command)...)
	said := words(p.Stdout.String() + p.Stderr.String())
	if !testenv.HasAll(said, phrases...) {
		s.t.Errorf("stoker %s lacks some of %q:\n%s", command, phrases, said)
	}
	return said
}

func (s shop) awaitStatus(phrases ...string) {
	s.t.Helper()
	await(s.t, func() error {
		said := words(s.status())
		return expect(testenv.HasAll(said, phrases...), "status lacks some of %q:\n%s", phrases, said)
	})
}

func (s shop) awaitFirstPass() {
	s.t.Helper()
	testenv.Eventually(s.t, "the audit's first pass", func() bool {
		proof, _ := audit.LoadProof(s.t.Context(), s.Store, s.Keyspace.Label)
		return !proof.Since.IsZero()
	})
}

// awaitRepair waits until the first product's entry has been deleted or replaced.
func (s shop) awaitRepair() {
	s.t.Helper()
	await(s.t, func() error { return expect(s.name(1) != "p1", "product 1 still has its old name") })
}

func TestARowThatChangesBeforeItIsFollowedIsPutRight(t *testing.T) {
	const change = "UPDATE product SET name = 'new' WHERE id = 1"
	each(t, map[string]func(s shop){
		"between prewarm and run": func(s shop) {
			s.says(0, "prewarm product")
			s.awaitName(1, "p1")
			s.DB.Do(change)
			s.Start("run")
		},
		"follow is added by a reload": func(s shop) {
			s.Configure(strings.Replace(shopConfig, "follow {}", "", 1))
			d := s.Start("run")
			d.Await("prewarm: done")
			s.DB.Do(change)
			s.Configure(shopConfig)
			d.Signal(syscall.SIGHUP)
		},
		"the grant is given late": func(s shop) {
			const user = "follower@'127.0.0.1'"
			s.DB.Session("CREATE USER "+user, "GRANT SELECT ON "+s.DB.Name+".* TO "+user)
			s.DB.DSN = strings.Replace(s.DB.DSN, "root", "follower", 1)
			s.Configure(shopConfig)
			d := s.Start("run")
			d.Await("prewarm: done")
			d.Await("GRANT REPLICATION CLIENT")
			s.DB.Session(change, "GRANT REPLICATION CLIENT, REPLICATION SLAVE ON *.* TO "+user)
			s.awaitCurrent()
		},
		"the position is evicted while no daemon runs": func(s shop) {
			s.run().Stop()
			s.DB.Do(change)
			testenv.Must(s.t, s.App.Del(s.t.Context(), s.App.Keys(s.t.Context(), "stoker:*").Val()...).Err())
			s.Start("run")
		},
	}, func(t *testing.T, miss func(shop)) {
		s := shopOf(t, shopConfig)
		miss(s)
		s.awaitRepair()
		s.awaitName(2, "p2")
	})
}

func TestAValueThatChangesWithNoEventForItsKeyIsPutRight(t *testing.T) {
	type silent struct {
		before        []string
		query, blocks string
		change        []string
	}
	const labels = "CREATE TABLE label (id BIGINT PRIMARY KEY, text VARCHAR(9)) SELECT id, name AS text FROM product"
	each(t, map[string]silent{
		"ON DELETE SET NULL": {
			before: []string{labels, "ALTER TABLE product ADD label BIGINT, ADD FOREIGN KEY (label) REFERENCES label (id) ON DELETE SET NULL", "UPDATE product SET label = id"},
			query:  "SELECT id, IF(label IS NULL, 'new', name) AS name FROM product",
			change: []string{"DELETE FROM label WHERE id = 1"},
		},
		"NOW": {
			before: []string{"ALTER TABLE product ADD ends DATETIME"},
			query:  "SELECT id, IF(ends < NOW(), 'new', name) AS name FROM product",
			change: []string{"UPDATE product SET ends = NOW() + INTERVAL 8 SECOND WHERE id = 1"}, // after the last recheck
		},
		"RANK": {
			query:  "SELECT id, CONCAT('p', RANK() OVER (ORDER BY id)) AS name FROM product",
			change: []string{"INSERT INTO product VALUES (0, 'first')"},
		},
		"a stored function": {
			before: []string{labels, "CREATE FUNCTION text_of(n BIGINT) RETURNS VARCHAR(9) READS SQL DATA RETURN (SELECT text FROM label WHERE id = n)"},
			query:  "SELECT id, text_of(id) AS name FROM product",
			change: []string{"UPDATE label SET text = 'new' WHERE id = 1"},
		},
		"a table that is joined twice": {
			before: []string{labels, "ALTER TABLE product ADD a BIGINT DEFAULT 3, ADD b BIGINT", "UPDATE product SET b = id"},
			query:  "SELECT p.id, a.text AS other, b.text AS name FROM product p JOIN label a ON a.id = p.a JOIN label b ON b.id = p.b",
			blocks: "table \"product\" {}\ntable \"label\" { ids = \"SELECT id FROM product WHERE a IN (<id>)\" }",
			change: []string{"UPDATE label SET text = 'new' WHERE id = 1"},
		},
		"a trigger that the user cannot see": {
			before: []string{"CREATE TABLE beat (id INT)", "CREATE TRIGGER renames AFTER INSERT ON beat FOR EACH ROW UPDATE product SET name = 'new' WHERE id = 1"},
			query:  "SELECT id, name FROM product",
			change: []string{"SET binlog_format = STATEMENT", "INSERT INTO beat VALUES (1)"},
		},
	}, func(t *testing.T, c silent) {
		config := strings.NewReplacer("SELECT id, name FROM product", c.query, "follow {}", "follow {\n"+c.blocks+"\n}").Replace(shopConfig)
		s := shopOf(t, config)
		s.DB.Session(c.before...)
		s.asReader(config)
		s.Start("run").Await("prewarm: done")
		s.awaitName(1, "p1")
		s.awaitCurrent()
		s.awaitFirstPass()
		s.DB.Session(c.change...)
		s.awaitRepair()
	})
}

// asReader has Stoker log in with no more grants than it needs.
func (s shop) asReader(config string) {
	const user = "reader@'127.0.0.1'"
	s.DB.Session("CREATE USER "+user, "GRANT SELECT, EXECUTE ON "+s.DB.Name+".* TO "+user, "GRANT REPLICATION CLIENT, REPLICATION SLAVE ON *.* TO "+user)
	s.DB.DSN = strings.Replace(s.DB.DSN, "root", "reader", 1)
	s.Configure(config)
}

func TestAReaderWhoseTransactionIsOpenForSevenSecondsLeavesNoOldRow(t *testing.T) {
	t.Parallel()
	s := shopOf(t, shopConfig)
	s.run()
	tx := s.DB.MustBegin()
	defer func() { _ = tx.Rollback() }()
	var name string
	testenv.Must(t, tx.Get(&name, "SELECT name FROM product WHERE id = 2"))
	s.DB.Do("UPDATE product SET name = 'new' WHERE id = 1")
	endure(7 * time.Second)
	testenv.Must(t, tx.Get(&name, "SELECT name FROM product WHERE id = 1"))
	testenv.Must(t, s.App.Set(t.Context(), "product:1", fmt.Sprintf(`{"id":1,"name":%q}`, name), time.Hour).Err())
	set := time.Now()
	s.awaitRepair()
	if took := time.Since(set); name != "p1" || took > 5*time.Second { // the audit would take longer
		t.Errorf("the reader's %s stayed for %v", name, took)
	}
}
