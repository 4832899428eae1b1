package infer_test

import (
	"strings"
	"testing"
	"time"

	"github.com/cache-stoker/stoker/internal/cli/infer"
	"github.com/cache-stoker/stoker/internal/config"
	"github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/internal/testenv"
	"github.com/cache-stoker/stoker/internal/testenv/servers"
)

// drafted runs init, and expects some texts in a draft that loads, and that follows with an action.
func drafted(t *testing.T, opts infer.Options, action infer.Action, texts ...string) *config.Config {
	t.Helper()
	draft, err := infer.Run(t.Context(), opts)
	testenv.Must(t, err)
	cfg, err := config.Parse("config.hcl", []byte(draft.Config))
	testenv.Must(t, err)
	if ks := cfg.Keyspaces[0]; (ks.Follow == nil) != (action == infer.Off) || ks.DeletesChanged() != (action == infer.Deletes) {
		t.Errorf("want follow: %s\n%s", action, draft.Config)
	}
	for _, text := range texts {
		if !strings.Contains(draft.Config, text) {
			t.Errorf("the draft lacks %s\n%s", text, draft.Config)
		}
	}
	return cfg
}

func TestWithNoBinlogTheDraftSaysWhatFollowNeeds(t *testing.T) {
	t.Parallel()
	r := shops(t)
	cache(t, r, time.Hour, `{"id":1,"name":"茶馆"}`)
	drafted(t, options(r), infer.Off, "# follow {}", "set log_bin")
}

func TestFollowIsDraftedWhereTheServerAllowsItAndARefreshIsSafe(t *testing.T) {
	t.Parallel()
	db := testenv.DatabaseOn(t, testenv.MySQL(t, servers.Binlog()...))
	r := testenv.With(t, db, redisconn.Standalone, unused)
	for _, statement := range []string{
		"CREATE TABLE kind (id INT PRIMARY KEY, name VARCHAR(20) NOT NULL)", "INSERT INTO kind VALUES (1, 'a'), (2, 'b')",
		"CREATE TABLE shop (id INT PRIMARY KEY, name VARCHAR(20) NOT NULL, kind_id INT NOT NULL, KEY (kind_id))",
		"INSERT INTO shop VALUES (1, 'a', 1), (2, 'b', 2)",
		"CREATE VIEW listed AS SELECT s.id, k.name FROM shop s JOIN kind k ON k.id = s.kind_id",
		"CREATE VIEW crossed AS SELECT s.id, (SELECT MIN(name) FROM kind) AS name FROM shop s",
		"CREATE USER reader", "GRANT SELECT ON " + db.Name + ".* TO reader",
	} {
		db.Do(statement)
	}
	opts := options(r)
	opts.DSN = strings.Replace(db.DSN, "root", "reader", 1)
	sound := []string{`{"id":1,"name":"a"}`, `{"id":2,"name":"b"}`}
	cache(t, r, time.Hour, sound...)
	drafted(t, opts, infer.Off, "GRANT REPLICATION CLIENT, REPLICATION SLAVE")
	db.Do("GRANT REPLICATION CLIENT ON *.* TO reader")
	drafted(t, opts, infer.Off, "GRANT REPLICATION SLAVE")
	db.Do("GRANT REPLICATION SLAVE ON *.* TO reader")
	drafted(t, opts, infer.Refreshes, `table "shop" { columns = ["id"] }`)

	for _, unsafe := range [][]string{
		{sound[0], `{"id":2,"name":"other"}`},
		{`{"id":1,"name":"a","owner":"x"}`, `{"id":2,"name":"b","owner":"x"}`}, // it matches, as a constant that may be none
	} {
		cache(t, r, time.Hour, unsafe...)
		drafted(t, opts, infer.Deletes, "A guess writes no value")
		cache(t, r, 0, unsafe...)
		drafted(t, opts, infer.Off, "The server allows this block", `#   table "shop"`)
	}
	for _, unmatched := range [][]string{nil, {`{"id":1,"name":"a","distance":3}`, `{"id":2,"name":"b","distance":4}`}} {
		cache(t, r, time.Hour, unmatched...)
		drafted(t, opts, infer.Off, "The server allows this block", `#   table "shop"`)
	}

	cache(t, r, time.Hour, sound...)
	view := opts
	view.Table, view.IDColumn = "listed", "id"
	drafted(t, view, infer.Off, "SHOW VIEW")
	db.Do("GRANT SHOW VIEW ON " + db.Name + ".* TO reader")
	drafted(t, view, infer.Refreshes, `table "kind" { ids = `)
	view.Table = "crossed"
	drafted(t, view, infer.Off, "does not show how")

	db.Do("SET GLOBAL binlog_row_image = MINIMAL")
	drafted(t, opts, infer.Refreshes)
	opts.IDColumn = "kind_id"
	drafted(t, opts, infer.Off, "binlog_row_image = FULL")
	db.Do("SET GLOBAL binlog_format = MIXED")
	drafted(t, opts, infer.Off, "binlog_format = ROW")
}

func TestAQueryThatBuildsItsValueCanBeFollowed(t *testing.T) {
	t.Parallel()
	db := testenv.DatabaseOn(t, testenv.MySQL(t, servers.Binlog()...))
	r := testenv.With(t, db, redisconn.Standalone, unused)
	db.Do(`CREATE TABLE shop (id INT PRIMARY KEY, at DATETIME NOT NULL, size ENUM('bit', 'binary') NOT NULL, opens TIME NOT NULL, since YEAR NOT NULL,
		extra JSON NOT NULL, code VARBINARY(9) NOT NULL)`)
	db.Do(`INSERT INTO shop VALUES (1, '2030-01-01 08:00:00', 'bit', '09:30:00', 2020, '{"b": 1, "a": [2]}', 'tea')`)
	cache(t, r, time.Hour, `["a.Shop",{"id":1,"at":["java.util.Date",1893484800000],"size":["a.Size","bit"],"opens":"09:30:00","since":2020,"extra":{"a":[2],"b":1},"code":"tea"}]`)
	opts := options(r)
	opts.Zone = "UTC"
	drafted(t, opts, infer.Refreshes, "1 matching", `table "shop" { columns = ["id"] }`)
}
