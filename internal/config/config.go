// Package config reads and checks Stoker's HCL configuration. docs/configuration.md is its reference.
package config

import (
	"path/filepath"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/hcl/v2"

	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/problem"
	"github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/internal/source/sqldb"
	"github.com/cache-stoker/stoker/internal/source/sqltext"
)

// Config is a checked configuration, with its defaults filled in.
type Config struct {
	Redis    redisconn.Options
	Database sqldb.Options // the mysql or the postgres block's; it has no DSN if no keyspace needs one
	Scan     Scan
	Listen   string // "" for no HTTP server
	Log      Log

	// Secrets is the path of the stoker.env beside the file, which a package installs for its service; "" if there is none.
	Secrets string
	// Files and Sockets are what the configuration has Stoker open. Files lacks systemd's credentials.
	Files, Sockets []string

	named []Source // the source blocks

	// Keyspaces has those that have a query or a loader. All also has those whose keys are only ever deleted.
	Keyspaces, All keyspace.Set
}

// Scan paces the sweeps of Redis.
type Scan struct {
	Interval time.Duration
	MaxDuty  float64
	Fixed    bool // the file states the interval, so sweeps do not slow down at rest
	// MaxIndexBytes bounds the memory for the names of families' members, for each source. Other spellings of ids
	// get a quarter as much again.
	MaxIndexBytes int
}

// Log says what is logged, and how.
type Log struct {
	Level hclog.Level
	JSON  bool
}

// Load reads a configuration file. Any error is an *Error.
func Load(path string) (*Config, error) {
	src, err := readFile(path)
	if err != nil {
		return nil, &Error{file: path, problems: []fault{{Problem: problem.Of(err)}}}
	}
	cfg, err := Parse(path, src)
	if err == nil {
		cfg.Files = append(cfg.Files, path)
	}
	return cfg, err
}

// Parse reads a configuration, whose relative paths start at the folder of filename. Any error is
// an *Error.
func Parse(filename string, src []byte) (*Config, error) {
	p := &parser{dir: filepath.Dir(filename)}
	cfg := p.parse(src)
	if len(p.problems) > 0 {
		return nil, newError(filename, p.problems)
	}
	cfg.Secrets, cfg.Files, cfg.Sockets = p.secrets(), p.files, p.sockets
	return cfg, nil
}

// parser collects problems rather than stopping at the first.
type parser struct {
	dir      string
	sql      sqltext.Syntax // of the keyspace that is being read
	sections []*section
	problems []fault
	included int // the bytes that env and file have returned

	files, sockets []string
	credentials    string // the folder that stands for systemd's credentials, once the file has asked for it
}

func (p *parser) parse(src []byte) *Config {
	body := p.syntax(src)
	if body == nil {
		return nil
	}
	root := p.open("", body, hcl.InitialPos)
	sources := readSources(root)
	cfg := &Config{
		Redis:    readRedis(root.block("redis")),
		Database: sources[0].Options,
		Scan:     readScan(root.block("scan")),
		Listen:   readListen(root.block("http")),
		Log:      readLog(root.block("log")),
	}
	cfg.All = readKeyspaces(root, sources)
	for _, d := range sources[1:] {
		cfg.named = append(cfg.named, d.Source)
	}
	if len(cfg.All.On("")) > 0 || len(cfg.All) == 0 && cfg.named == nil {
		example := `mysql { dsn = env("STOKER_MYSQL_DSN") }`
		if sources[0].sql == sqltext.Postgres {
			example = `postgres { dsn = env("STOKER_POSTGRES_DSN") }`
		}
		sources[0].dsn.required(example)
	}
	cfg.Keyspaces = cfg.All.Where((*keyspace.Keyspace).Loads)
	for _, s := range p.sections {
		s.reportUnknown()
	}
	return cfg
}

func (p *parser) report(at hcl.Pos, setting, format string, args ...any) {
	if len(p.problems) < maxProblems {
		p.problems = append(p.problems, fault{at, setting, problem.New(format, args...)})
	}
}

func readScan(s *section) Scan {
	interval := s.get("interval")
	return Scan{
		Fixed:    interval.written(),
		Interval: interval.duration(5*time.Second, 10*time.Millisecond),
		MaxDuty:  s.get("max_duty").number(0.1, 0.001, 1),

		MaxIndexBytes: s.get("max_index_mb").integer(128, 1, 1<<20) << 20,
	}
}

func readListen(s *section) string {
	listen := s.get("listen")
	address := listen.text("127.0.0.1:9466")
	if _, _, ok := splitAddress(address); !ok && address != "" {
		listen.reject(address, `it is not host:port; write it like "127.0.0.1:9466", or "" for no HTTP server`)
	}
	return address
}

func readLog(s *section) Log {
	return Log{
		Level: hclog.LevelFromString(s.get("level").choice("info", "trace", "debug", "info", "warn", "error")),
		JSON:  s.get("format").choice("text", "text", "json") == "json",
	}
}
