//go:build faults

package faults

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/cache-stoker/stoker/internal/bloom/filter"
	"github.com/cache-stoker/stoker/internal/testenv"
)

// These tests are about work that must stay small, or must hold up no other.

// rows creates a table of the ids 1 to 2^doublings, with a column n.
func (s shop) rows(table string, doublings int) {
	statements := []string{"SET sql_log_bin = 0", "CREATE TABLE " + table + " (id INT PRIMARY KEY, n INT) SELECT 1 AS id, 0 AS n"}
	for i := range doublings {
		statements = append(statements, fmt.Sprintf("INSERT INTO %s SELECT id + %d, 0 FROM %[1]s", table, 1<<i))
	}
	s.DB.Session(statements...)
}

func TestAHeartbeatThatIsLoggedAsAStatementCostsNothing(t *testing.T) {
	t.Parallel()
	s := shopOf(t, shopConfig)
	s.DB.Do("CREATE TABLE heartbeat (server_id INT PRIMARY KEY, ts VARCHAR(26))")
	s.asReader(shopConfig)
	s.run()
	for range 3 {
		s.DB.Session("SET binlog_format = STATEMENT", "REPLACE INTO `heartbeat` (ts, server_id) VALUES (NOW(6), 1)")
		s.awaitCurrent()
		if r, answer := s.record(), s.answer(987654321); r.Events != 0 || r.Resyncs != 0 || answer != filter.Absent {
			t.Fatalf("the filter answers %v, and the record is %+v", answer, r)
		}
	}
}

func TestACountInAColumnThatIsNotCachedCostsNoQuery(t *testing.T) {
	t.Parallel()
	s := shopOf(t, shopConfig)
	s.DB.Do("ALTER TABLE product ADD views INT NOT NULL DEFAULT 0")
	s.run()
	s.DB.Do("UPDATE product SET views = views + 1")
	s.awaitCurrent()
	if r := s.record(); r.Keys != 0 || r.Resyncs != 0 {
		t.Errorf("the record is %+v", r)
	}
}

// It is not parallel, since it keeps both servers busy and is timed.
func TestAMillionChangesUnderALoaderHoldUpNoOtherKeyspace(t *testing.T) {
	site := testenv.NewSite(t)
	site.Handle(func(res http.ResponseWriter, req *http.Request) { fmt.Fprintf(res, `{"new":%q}`, req.URL.Path) })
	s := shopOf(t, shopConfig+fmt.Sprintf(`
		keyspace "page" {
			key   = "page:<id>"
			ttl   = "1h"
			query = "SELECT id FROM page"
			loader { url = "%s/<id>" }
			follow {}
		}`, site.URL))
	s.rows("page", 20)
	s.run()
	const old = `{"old":true}`
	pipe := s.App.Pipeline()
	var cached []string
	for id := 1; id <= 1<<20; id += 10 {
		cached = append(cached, fmt.Sprint("page:", id))
		pipe.Set(t.Context(), cached[len(cached)-1], old, time.Hour)
	}
	_, err := pipe.Exec(t.Context())
	testenv.Must(t, err)

	s.DB.Session("UPDATE page SET n = 1", "UPDATE product SET name = 'new' WHERE id = 1")
	committed := time.Now()
	await(t, func() error { return expect(s.name(1) == "new", "the product is still called %s", s.name(1)) })
	took := time.Since(committed)
	t.Logf("the product's change took %v", took)
	if took > 30*time.Second { // on a busy machine
		t.Error("that is too long")
	}
	await(t, func() error {
		values, err := s.App.MGet(t.Context(), cached...).Result()
		left := strings.Count(fmt.Sprint(values), old)
		return expect(err == nil && left == 0, "%d pages are old (error %v)", left, err)
	})
	t.Logf("the last old page went after %v", time.Since(committed))
}

func TestRefreshingAGroupThatHasNoRowsReadsAFew(t *testing.T) {
	t.Parallel()
	s := shopOf(t, shopConfig)
	s.rows("item", 15)
	s.DB.Session("CREATE TABLE sale (id INT PRIMARY KEY, item INT, amount INT, KEY (item)) SELECT id, id DIV 2 + 1 AS item, 1 AS amount FROM item", "ANALYZE TABLE item, sale")
	rowsRead := func() (total int) {
		var counters []struct {
			Value int `db:"Value"`
		}
		testenv.Must(t, s.DB.Unsafe().Select(&counters, "SHOW GLOBAL STATUS LIKE 'Handler_read%'"))
		for _, c := range counters {
			total += c.Value
		}
		return total
	}
	for _, query := range []string{
		"SELECT item AS id, COUNT(*) AS sales FROM sale GROUP BY item",
		"SELECT item AS id, SUM(amount) AS total FROM sale GROUP BY item ORDER BY item",
		"SELECT item.id, item.n, SUM(amount) AS total FROM item JOIN sale ON sale.item = item.id GROUP BY item.id",
		"SELECT item.id, item.n, SUM(amount) AS total FROM item LEFT JOIN sale ON sale.item = item.id GROUP BY item.id, item.n",
	} {
		s.Configure(fmt.Sprintf("keyspace \"sold\" {\nkey = \"sold:<id>\"\nttl = \"1h\"\nquery = %q\n}", query))
		before := rowsRead()
		s.says(0, "refresh sold:99999999")
		if n := rowsRead() - before; n > 1000 { // asking for the count and about the tables reads some too
			t.Errorf("%d rows were read for %s", n, query)
		}
	}
}

func TestManyKeyspacesAndNoAppAreNoProblemThroughAReconnect(t *testing.T) {
	t.Parallel()
	var config strings.Builder
	for i := range 120 {
		fmt.Fprintf(&config, "keyspace \"k%d\" {\nkey = \"k%[1]d:<id>\"\nttl = \"1h\"\nquery = \"SELECT id, name FROM product\"\nrestore = true\nprewarm {}\n}\n", i)
	}
	s := shopOf(t, config.String())
	d := s.Start("run")
	await(t, func() error { return expect(d.Logged("prewarm: done") >= 120, "not every prewarm is done") })
	for _, kind := range []string{"normal", "pubsub"} {
		testenv.Must(t, s.App.ClientKillByFilter(t.Context(), "TYPE", kind).Err())
	}
	d.Await("restore", "working again")
	s.awaitStatus("all is well")
	for range 5 { // which spans several readings of the hit rate
		endure(2 * time.Second)
		s.says(0, "status", "all is well")
	}
}
