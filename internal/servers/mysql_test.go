package servers

import (
	"testing"

	_ "github.com/go-sql-driver/mysql"
	"github.com/jmoiron/sqlx"
)

func TestMySQLKeepsCommittedRowsThroughARestart(t *testing.T) {
	t.Parallel()
	server, err := StartMySQL("--max-connections=33")
	must(t, err)
	t.Cleanup(server.Stop)

	before := sqlx.MustOpen("mysql", server.DSN(""))
	before.MustExec("CREATE DATABASE shop")
	before.MustExec("CREATE TABLE shop.notes (body TEXT)")
	before.MustExec("INSERT INTO shop.notes VALUES ('🔥')")
	before.Close()

	must(t, server.Restart())

	after := sqlx.MustOpen("mysql", server.DSN("shop"))
	defer after.Close()
	var body string
	var limit int
	must(t, after.QueryRow("SELECT body, @@max_connections FROM notes").Scan(&body, &limit))
	if body != "🔥" || limit != 33 {
		t.Errorf("got %q and max_connections %d, want 🔥 and 33", body, limit)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
