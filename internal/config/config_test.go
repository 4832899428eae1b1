package config

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/text/encoding/unicode"

	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/internal/source/sqldb"
)

const (
	testDSN    = "app:hunter2@tcp(127.0.0.1:3306)/shop"
	mysqlBlock = `mysql { dsn = "` + testDSN + `" }` + "\n"
)

func space(label, key, more string) string {
	return fmt.Sprintf("keyspace %q {\nkey = %q\nquery = \"SELECT id FROM t\"\nttl = \"30m\"\n%s\n}\n", label, key, more)
}

// product is a whole config in which more starts at line 6.
func product(more string) string { return mysqlBlock + space("product", "product:<id>", more) }

func mustParse(t *testing.T, src string) *Config {
	t.Helper()
	cfg, err := Parse("c.hcl", []byte(src))
	if err != nil {
		t.Fatal(err)
	}
	return cfg
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

func readText(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func loadFiles(t *testing.T, files map[string]string) *Config {
	t.Helper()
	dir := t.TempDir()
	t.Setenv("CREDENTIALS_DIRECTORY", dir)
	for name, text := range files {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	cfg, err := Load(filepath.Join(dir, "c.hcl"))
	if err != nil {
		t.Fatal(err)
	}
	return cfg
}

func TestDefaults(t *testing.T) {
	keys, _ := keyspace.ParseTemplate("product:<id>", false)
	format, _ := codec.Preset("stoker")
	format.EnvelopesUnstated, format.MarkerUnstated = true, true
	cfg := mustParse(t, product(""))
	equal(t, *cfg.Keyspaces[0], keyspace.Keyspace{
		Label: "product", Keys: keys, Format: format, Lock: keyspace.PresetLock("stoker", keys), Query: "SELECT id FROM t", IDColumn: "id", Shape: keyspace.Row,
		QueryTimeout: 5 * time.Second,
		Timing:       keyspace.Timing{TTL: 30 * time.Minute, Jitter: 3 * time.Minute, NullTTL: 30 * time.Second},
		Busy:         keyspace.Busy{AboveQPS: 5000, BelowQPS: 4000, NullTTL: 10 * time.Second},
	})
	equal(t, cfg.Sources(), []Source{{Options: cfg.Database}})
	cfg.Keyspaces, cfg.All = nil, nil
	equal(t, *cfg, Config{
		Redis:    redisconn.Options{Addresses: []string{"127.0.0.1:6379"}},
		Database: sqldb.Options{DSN: testDSN, MaxConnections: 4, MaxQueriesPerSecond: 200, QueryTimeout: 5 * time.Second},
		Scan:     Scan{Interval: 5 * time.Second, MaxDuty: 0.1, MaxIndexBytes: 128 << 20},
		Listen:   "127.0.0.1:9466",
		Log:      Log{Level: hclog.Info},
	})
}

func TestAKeyspaceInheritsQueryTimeout(t *testing.T) {
	src := "mysql {\ndsn = \"" + testDSN + "\"\nquery_timeout = \"8s\"\n}\n" + space("product", "product:<id>", "")
	equal(t, mustParse(t, src).Keyspaces[0].QueryTimeout, 8*time.Second)
}

func TestEmptyBlocksTurnJobsOn(t *testing.T) {
	k := mustParse(t, product("prewarm {}\nbloom {}\nhotkey {}\naudit {}")).Keyspaces[0]
	equal(t, k.Prewarm, &keyspace.Prewarm{})
	equal(t, k.Bloom, &keyspace.Bloom{Cron: k.Bloom.Cron, FalsePositiveRate: 0.01, Parts: 1})
	equal(t, k.Hotkey, &keyspace.Hotkey{MinQPS: 100, MaxKeys: 1000, CoolDown: 10 * time.Minute, Wrap: true, Monitor: true})
	equal(t, k.Audit, &keyspace.Audit{Cron: k.Bloom.Cron, Sample: 1000})
	first := k.Bloom.Cron.Next(time.Unix(1e9, 0))
	equal(t, k.Bloom.Cron.Next(first).Sub(first), time.Hour)
}

func TestSettingsReachTheirFields(t *testing.T) {
	t.Setenv("DB", "3")
	cfg := mustParse(t, product(`
		id_column = "product_id"
		shape = "rows"
		order_by = "ORDER BY stars DESC, id;"
		mode = "logical"
		jitter = 0
		null_ttl = "4s"
		max_stale = "1d12h"
		restore = true
		query_timeout = "30s"
		busy { above_qps = 100 }
		prewarm { ids = "SELECT id FROM t LIMIT 5;" }
		hotkey { sampler = "reports" }
		bloom {
			layout = "redisson"
			name = "ids"
			codec = "marshalling"
			element = "key"
			expected_insertions = 1000000
		}
		format {
			preset = "hmdp"
			expiry = "array"
			envelope_members = { z = 1.5, "@class" = "x", a = null }
			time_zone = "Asia/Shanghai"
			null_marker = false
			lock = "<key>_lock"
			lock_kind = "redisson"
			nulls = "keep"
			decimals = "text"
			booleans = ["open"]
			json_columns = ["tags"]
			row_members = { v = [true] }
		}`)+`
		redis {
			addresses = ["[::1]:26379", "redis-2:26379"]
			username = "u"
			password = "p"
			database = env("DB", "0")
			sentinel_master = "m"
			sentinel_username = "su"
			sentinel_password = env("STOKER_TEST_UNSET", "sp")
		}
		http { listen = "" }
		log {
			level = "warn"
			format = "json"
		}`)
	equal(t, cfg.Redis, redisconn.Options{
		Addresses: []string{"[::1]:26379", "redis-2:26379"}, Username: "u", Password: "p", Database: 3,
		SentinelMaster: "m", SentinelUsername: "su", SentinelPassword: "sp",
	})
	equal(t, cfg.Listen, "")
	equal(t, cfg.Log, Log{Level: hclog.Warn, JSON: true})

	k := cfg.Keyspaces[0]
	lock, _ := keyspace.ParseLockName("<key>_lock", k.Keys)
	equal(t, k.Format.Zone.String(), "Asia/Shanghai")
	equal(t, *k, keyspace.Keyspace{
		Label: "product", Keys: k.Keys, Stated: true, Query: k.Query, IDColumn: "product_id", OrderBy: "stars DESC, id",
		Shape: keyspace.Rows, Logical: true, Restore: true, Lock: lock, HashLock: true, QueryTimeout: 30 * time.Second,
		Timing:  keyspace.Timing{TTL: 30 * time.Minute, NullTTL: 4 * time.Second, MaxStale: 36 * time.Hour},
		Busy:    keyspace.Busy{AboveQPS: 100, BelowQPS: 80, NullTTL: 4 * time.Second},
		Prewarm: &keyspace.Prewarm{IDs: "SELECT id FROM t LIMIT 5"},
		Hotkey:  &keyspace.Hotkey{MinQPS: 100, MaxKeys: 1000, CoolDown: 10 * time.Minute},
		Bloom: &keyspace.Bloom{Cron: k.Bloom.Cron, FalsePositiveRate: 0.01, Parts: 1, Redisson: &keyspace.Redisson{
			Name: "ids", Codec: "marshalling", Element: "key", ExpectedInsertions: 1_000_000,
		}},
		Format: codec.Format{
			ValueMember: "data", ExpiryMember: "expireTime", Expiry: codec.Array, Zone: k.Format.Zone, LocalTimestamps: true,
			EnvelopeMembers: []codec.Member{{Name: "z", JSON: "1.5"}, {Name: "@class", JSON: `"x"`}, {Name: "a", JSON: "null"}},
			NoNullMarker:    true,
			Rows: codec.RowStyle{
				CamelCase: true, Times: codec.Milliseconds, TextDecimals: true, Booleans: []string{"open"},
				JSONColumns: []string{"tags"}, Members: []codec.Member{{Name: "v", JSON: "[true]"}},
			},
		},
	})
}

func TestHotKeysOfAForeignEnvelopeStayInPlace(t *testing.T) {
	for format, wrap := range map[string]bool{
		`value_member = "data"`:                       false,
		`expiry_member = "until"`:                     false,
		"value_member = \"data\"\nmixed_forms = true": true,
		`null_marker = "*"`:                           true,
	} {
		equal(t, mustParse(t, product("hotkey {}\nformat {\n"+format+"\n}")).Keyspaces[0].Hotkey.Wrap, wrap)
	}
}

func TestAValueIsTextUnlessItIsJSON(t *testing.T) {
	equal(t, mustParse(t, product(`shape = "value"`)).Keyspaces[0].Format.Text, true)
	equal(t, mustParse(t, product("shape = \"value\"\njson = true")).Keyspaces[0].Format.Text, false)
}

func TestSecretsComeFromFiles(t *testing.T) {
	cfg := loadFiles(t, map[string]string{
		"dsn":      testDSN + "\n",
		"password": "\ufeff two words \r\n",
		"c.hcl": space("a", "a:<id>", "") + `
			mysql { dsn = file("${env("CREDENTIALS_DIRECTORY")}/dsn") }
			redis { password = file("password") }`,
	})
	equal(t, cfg.Database.DSN, testDSN)
	equal(t, cfg.Redis.Password, " two words ")
}

func TestTLSFilesAreLoaded(t *testing.T) {
	cert, key := selfSigned(t)
	cfg := loadFiles(t, map[string]string{
		"cert.pem": string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert})),
		"key.pem":  string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})),
		"c.hcl": product("") + `redis {
			tls {
				ca_file = "cert.pem"
				cert_file = "cert.pem"
				key_file = "key.pem"
				server_name = "cache"
			}
		}`,
	})
	got := cfg.Redis.TLS
	equal(t, got.Certificates[0].Certificate[0], cert)
	if got.RootCAs == nil || got.ServerName != "cache" || got.InsecureSkipVerify || cfg.Database.TLS != nil {
		t.Errorf("got %+v", got)
	}
}

func TestTheExampleReadsTheSameHoweverItIsSaved(t *testing.T) {
	t.Setenv("STOKER_MYSQL_DSN", testDSN)
	src := readText(t, "../../config.hcl")
	want := mustParse(t, src)
	equal(t, len(want.Keyspaces), 5)
	equal(t, want.Keyspaces[4].Query, "SELECT id, title, published_at FROM headline ORDER BY published_at DESC, id DESC LIMIT 10")

	windows := strings.ReplaceAll(src, "\n", "\r\n")
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(windows)
	if err != nil {
		t.Fatal(err)
	}
	for _, saved := range []string{windows, "\ufeff" + windows, utf16, strings.TrimSpace(src), strings.ReplaceAll(src, "\n", " \t\n")} {
		equal(t, mustParse(t, saved), want)
	}
}

func TestKeyspacesThatOnlyLookAlikeAreAccepted(t *testing.T) {
	cfg := mustParse(t, product("integer_ids = true")+space("stock", "product:stock:<id>", "")+space("all", "product:all", ""))
	for key, want := range map[string]keyspace.Label{"product:1": "product", "product:stock:1": "stock", "product:all": "all"} {
		owner, _ := cfg.Keyspaces.Owner(key)
		equal(t, owner.Label, want)
	}
}

func selfSigned(t *testing.T) (cert, key []byte) {
	t.Helper()
	private := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	cert, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{}, &x509.Certificate{}, private.Public(), private)
	if err != nil {
		t.Fatal(err)
	}
	if key, err = x509.MarshalPKCS8PrivateKey(private); err != nil {
		t.Fatal(err)
	}
	return cert, key
}
