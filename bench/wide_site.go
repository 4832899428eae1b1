package main

import (
	"context"
	"crypto/md5"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/cache-stoker/stoker/bench/internal/relay"
	"github.com/cache-stoker/stoker/bench/internal/shop"
	"github.com/cache-stoker/stoker/internal/testenv/servers"
)

// site is one input's deployment: its tables, its cache and its configuration.
type site struct {
	*lab
	input

	cluster *servers.Cluster      // nil unless the input has one
	cache   redis.UniversalClient // with no delay, as tables has none
	tables  *sql.DB

	redisAddr, dsn string // as Stoker and the app reach the servers
	daemon         *child
}

// item is a row, and the value of its entry.
type item struct {
	ID    any    `json:"id"`
	Name  string `json:"name"`
	Stock int    `json:"stock" redis:"stock"`
	Body  string `json:"body"  redis:"body"`
}

// table names the table of a keyspace, and the keyspace.
func table(keyspace int) string { return fmt.Sprintf("item_%c_%c", 'a'+keyspace/26, 'a'+keyspace%26) }

// prefix starts a keyspace's keys. `init` would take a digit for an id, and so too any of a hundred words in one place.
func prefix(keyspace int) string { return strings.ReplaceAll(table(keyspace), "_", ":") + ":" }

func (in input) id(row int) string {
	text := strconv.Itoa(row)
	if in.name != uuidKeys {
		return text
	}
	sum := md5.Sum([]byte(text))
	return fmt.Sprintf("%x-%x-%x-%x-%x", sum[:4], sum[4:6], sum[6:8], sum[8:10], sum[10:])
}

// keysOf returns the keys that cache a row.
func (in input) keysOf(keyspace int, id string) (keys []string) {
	key := prefix(keyspace) + id
	if in.name != keyFamilies {
		return []string{key}
	}
	for member := range familySize {
		keys = append(keys, fmt.Sprintf("%s:page:%d", key, member))
	}
	return keys
}

// sampleSize is how many keys an operation on some keys is given. Each keyspace has as many.
func (in input) sampleSize() int {
	keysOfAnID := perKey(in) / in.rows
	return max(1, min(900, perKey(in)/10)/keysOfAnID) * keysOfAnID
}

// sampledIDs returns the ids that each keyspace has in the sample.
func (in input) sampledIDs() (ids []string) {
	rows := in.sampleSize() * in.rows / perKey(in)
	for i := range rows {
		ids = append(ids, in.id(1+i*in.rows/rows))
	}
	return ids
}

func (in input) sampledKeys() (keys []string) {
	for ks := range in.keyspaces {
		for _, id := range in.sampledIDs() {
			keys = append(keys, in.keysOf(ks, id)...)
		}
	}
	return keys
}

func (s *site) open(ctx context.Context) (err error) {
	s.cache, s.redisAddr = s.rdb, s.redis.Addr
	if s.name == threeShards {
		if s.cluster, err = servers.StartCluster(3, 0); err != nil {
			return err
		}
		s.redisAddr = s.cluster.Nodes[0].Addr
		s.cache = s.connect()
	}
	mysqlAddr := s.mysql.Addr
	if s.delay > 0 {
		var relayErr error
		s.redisAddr, relayErr = relay.Start(ctx, s.redisAddr, s.delay)
		mysqlAddr, err = relay.Start(ctx, mysqlAddr, s.delay)
		if err := errors.Join(err, relayErr); err != nil {
			return err
		}
	}
	s.dsn = fmt.Sprintf("wide@tcp(%s)/wide", mysqlAddr)
	if err := errors.Join(s.createTables(ctx), s.writeConfig()); err != nil || s.name != keyFamilies {
		return err
	}
	var ids []string
	for row := range s.rows {
		ids = append(ids, s.id(1+row))
	}
	return s.cacheMembers(ctx, ids)
}

func (s *site) close() {
	s.killChildren()
	if s.tables != nil {
		_ = s.tables.Close()
	}
	if s.cluster != nil {
		_ = s.cache.Close()
		s.cluster.Stop()
	}
}

// connect returns a client of Redis as an app would have it.
func (s *site) connect() redis.UniversalClient {
	return redis.NewUniversalClient(&redis.UniversalOptions{Addrs: []string{s.redisAddr}, IsClusterMode: s.cluster != nil})
}

// createTables gives them a database and a user of their own, so that `init` sees no other benchmark's.
func (s *site) createTables(ctx context.Context) (err error) {
	idType, id := "BIGINT", "seq"
	if s.name == uuidKeys {
		idType, id = "CHAR(36)", "INSERT(INSERT(INSERT(INSERT(MD5(seq), 21, 0, '-'), 17, 0, '-'), 13, 0, '-'), 9, 0, '-')"
	}
	statements := []string{
		"SET sql_log_bin = 0", "DROP DATABASE IF EXISTS wide", "CREATE DATABASE wide", "CREATE USER IF NOT EXISTS wide@'127.0.0.1'",
		"GRANT SELECT ON wide.* TO wide@'127.0.0.1'", "GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO wide@'127.0.0.1'",
	}
	for ks := range s.keyspaces {
		statements = append(statements, fmt.Sprintf("CREATE TABLE wide.%[1]s (id %s PRIMARY KEY, name VARCHAR(40), stock INT, body MEDIUMTEXT)"+
			" SELECT %s AS id, CONCAT('%[1]s ', seq) AS name, seq %% 500 AS stock, REPEAT(MD5(CONCAT('%[1]s', seq)), %[4]d) AS body FROM seq_1_to_%d",
			table(ks), idType, id, s.bodyBytes/32, s.rows))
	}
	if err := s.execute(ctx, append(statements, "SET sql_log_bin = 1")...); err != nil {
		return err
	}
	s.tables, err = shop.Open(s.mysql.DSN("wide"), 1)
	return err
}

func (s *site) writeConfig() (err error) {
	if s.listen, err = servers.FreeAddr(); err != nil {
		return err
	}
	config := fmt.Appendf(nil, "redis { addresses = [%q] }\nmysql {\ndsn = %q\nmax_queries_per_second = 0\n}\nhttp { listen = %q }\n", s.redisAddr, s.dsn, s.listen)
	block := `keyspace "%[1]s" {
  key   = "%[2]s<id>"
  query = "SELECT id, name, stock, body FROM %[1]s"
  ttl   = "30m"
  format { preset = "stoker" }
  prewarm {}
  bloom {}
  hotkey {}
  follow {}
}
`
	switch s.name {
	case hashes:
		block = strings.Replace(block, `format { preset = "stoker" }`, "format { preset = \"plain\" }\nshape = \"hash\"\ncounters = []", 1)
	case keyFamilies:
		block = "keyspace %[1]q {\nkey = \"%[2]s<id>:*\"\nfollow {\naction = \"delete\"\ntable %[1]q {}\n}\n}\n"
	}
	for ks := range s.keyspaces {
		config = fmt.Appendf(config, block, table(ks), prefix(ks))
	}
	return os.WriteFile(s.configPath(), config, 0o600)
}

// cacheMembers fills some rows' families, as their app would.
func (s *site) cacheMembers(ctx context.Context, ids []string) error {
	rows, err := loadItems(ctx, s.tables, 0, ids)
	pipe := s.cache.Pipeline()
	for id, row := range rows {
		value, _ := json.Marshal(row) // only strings and numbers
		for _, key := range s.keysOf(0, id) {
			pipe.Set(ctx, key, value, longTTL)
		}
	}
	_, setErr := pipe.Exec(ctx)
	return errors.Join(err, setErr)
}

func inList(ids []string) string { return "('" + strings.Join(ids, "', '") + "')" }

func loadItems(ctx context.Context, db *sql.DB, keyspace int, ids []string) (map[string]item, error) {
	rows, err := db.QueryContext(ctx, "SELECT id, name, stock, body FROM "+table(keyspace)+" WHERE id IN "+inList(ids))
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	items := map[string]item{}
	for rows.Next() {
		var id string
		var row item
		if err := rows.Scan(&id, &row.Name, &row.Stock, &row.Body); err != nil {
			return nil, err
		}
		row.ID = id
		if n, err := strconv.Atoi(id); err == nil {
			row.ID = float64(n) // as JSON decodes it
		}
		items[id] = row
	}
	return items, rows.Err()
}

// change updates the sample's rows in one transaction, and returns what then has to be true of the cache.
// The transaction is left for the caller to commit.
func (s *site) change(ctx context.Context) (commit func() error, want map[string]item, err error) {
	if s.name == keyFamilies {
		err = s.cacheMembers(ctx, s.sampledIDs())
	}
	execute := func(statement string) error {
		_, err := s.tables.ExecContext(ctx, statement) // the pool has one connection
		return err
	}
	err = errors.Join(err, execute("BEGIN"))
	for ks := range s.keyspaces {
		err = errors.Join(err, execute("UPDATE "+table(ks)+" SET stock = stock + 1 WHERE id IN "+inList(s.sampledIDs())))
	}
	want, loadErr := s.sampledRows(ctx)
	return func() error { return execute("COMMIT") }, want, errors.Join(err, loadErr)
}

// sampledRows returns the sample's rows by their keys.
func (s *site) sampledRows(ctx context.Context) (map[string]item, error) {
	byKey := map[string]item{}
	for ks := range s.keyspaces {
		rows, err := loadItems(ctx, s.tables, ks, s.sampledIDs())
		if err != nil {
			return nil, err
		}
		for id, row := range rows {
			for _, key := range s.keysOf(ks, id) {
				byKey[key] = row
			}
		}
	}
	return byKey, expect("sampled rows", len(byKey), s.sampleSize())
}

// dropRight takes out of want the keys whose entries have their rows, or are gone if they are a family's.
// It stops at the first few that do not, so that polling costs the servers little.
func (s *site) dropRight(ctx context.Context, want map[string]item) error {
	for few := 1; len(want) > 0; few *= 4 {
		pipe, asked := s.cache.Pipeline(), map[string]func(item) bool{}
		for key := range want {
			if asked[key] = s.ask(ctx, pipe, key); len(asked) == few {
				break
			}
		}
		if _, err := pipe.Exec(ctx); err != nil && !errors.Is(err, redis.Nil) {
			return err
		}
		left := len(want) - len(asked)
		for key, isRight := range asked {
			if isRight(want[key]) {
				delete(want, key)
			}
		}
		if len(want) > left {
			break
		}
	}
	return nil
}

// ask adds the read of an entry to a pipeline, and returns what compares the answer with a row.
func (s *site) ask(ctx context.Context, pipe redis.Pipeliner, key string) (isRight func(item) bool) {
	var got item
	switch s.name {
	case keyFamilies:
		found := pipe.Exists(ctx, key)
		return func(item) bool { return found.Val() == 0 }
	case hashes:
		fields := pipe.HGetAll(ctx, key)
		return func(row item) bool { return fields.Scan(&got) == nil && got.Stock == row.Stock && got.Body == row.Body }
	}
	value := pipe.GetRange(ctx, key, 0, -1) // a GET might make the key hot
	return func(row item) bool { return json.Unmarshal([]byte(value.Val()), &got) == nil && got == row }
}

// allRight fails unless every entry of the sample has its row.
func (s *site) allRight(ctx context.Context) error {
	want, err := s.sampledRows(ctx)
	if err == nil {
		err = s.dropRight(ctx, want)
	}
	return errors.Join(err, expect("entries that may be wrong", len(want), 0))
}

func (s *site) flush(ctx context.Context) error {
	if cluster, ok := s.cache.(*redis.ClusterClient); ok {
		return cluster.ForEachMaster(ctx, func(ctx context.Context, node *redis.Client) error { return node.FlushAll(ctx).Err() })
	}
	return s.cache.FlushAll(ctx).Err()
}
