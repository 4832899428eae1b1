// Package redisconn connects to Redis in any topology and knows its shards, their health and its clock.
package redisconn

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"github.com/redis/go-redis/v9/maintnotifications"
)

// Timeout bounds one exchange with Redis.
const Timeout = 2 * time.Second

// Topology is the kind of deployment.
type Topology string

// The topologies.
const (
	Standalone Topology = "standalone"
	Sentinel   Topology = "sentinel"
	Cluster    Topology = "cluster"
)

// Store is a connected Redis deployment.
type Store struct {
	// Client sends each command to the primary that has its key.
	Client   redis.UniversalClient
	Topology Topology
	Clock

	opts   Options
	layout atomic.Pointer[layout]
	down   sync.Map // the shards whose last probe failed

	watchers     sync.Map // by a server's address
	unsubscribed sync.Map // by a server's address, when it last refused SUBSCRIBE

	mu    sync.Mutex
	nodes map[nodeKey]*redis.Client
}

type nodeKey struct {
	addr     string
	database int
}

// Connect finds out what kind of deployment the options lead to, and connects to it.
// It turns go-redis's process-wide log off: that repeats, on stderr, errors which callers get anyway.
func Connect(ctx context.Context, opts Options) (*Store, error) {
	logging.Disable()
	if opts.Username != "" && opts.Password == "" {
		// Given no password, go-redis would stay the default user. A "nopass" user takes any.
		opts.Password = "nopass"
	}
	s := &Store{opts: opts, nodes: map[nodeKey]*redis.Client{}}
	err := s.open(ctx)
	if err == nil {
		_, err = s.Discover(ctx)
	}
	if err == nil {
		s.Client.AddHook(&sharer{store: s, gathering: map[Shard]*trip{}})
		node := s.Client
		if s.Topology == Cluster { // the cluster client might pick a node that is down
			node = s.Node(s.layout.Load().asked)
		}
		err = s.SetClock(ctx, node)
	}
	if err != nil {
		s.Close()
		if text := err.Error(); strings.Contains(text, "SELECT is not allowed") || strings.Contains(text, "DB index is out of range") {
			err = fmt.Errorf("%w; the server has no database %d, so correct redis.database", err, opts.Database)
		}
		return nil, fmt.Errorf("redis: %w", err)
	}
	return s, nil
}

func (s *Store) open(ctx context.Context) error {
	if s.opts.SentinelMaster != "" {
		s.Topology = Sentinel
		s.Client = hooked(redis.NewFailoverClient(s.universal(s.opts.Addresses...).Failover()), s.opts.After)
		return nil
	}
	var failures []error
	for _, addr := range s.opts.Addresses {
		info, err := ReadInfo(ctx, s.Node(addr))
		if err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", addr, err))
			continue
		}
		switch mode := info.Mode(); {
		case mode == "cluster":
			s.Topology = Cluster
			s.Client = hooked(s.newCluster(), s.opts.After)
		case mode == "sentinel":
			return fmt.Errorf("%s is a Sentinel; set redis.sentinel_master to the name of the primary it watches", addr)
		case info["role"] != "master":
			failures = append(failures, fmt.Errorf("%s is a replica; put its primary in redis.addresses", addr))
			continue
		default:
			s.Topology = Standalone
			s.Client = s.Node(addr)
		}
		return nil
	}
	return errors.Join(failures...)
}

func (s *Store) universal(addrs ...string) *redis.UniversalOptions {
	return &redis.UniversalOptions{
		Addrs:            addrs,
		Username:         s.opts.Username,
		Password:         s.opts.Password,
		DB:               s.opts.Database,
		TLSConfig:        s.opts.TLS,
		MasterName:       s.opts.SentinelMaster,
		SentinelUsername: s.opts.SentinelUsername,
		SentinelPassword: s.opts.SentinelPassword,
		OnConnect:        introduce,

		// Every caller is a loop that tries again, so fail soon and let it decide when.
		MaxRetries:            1,
		DialerRetries:         1,
		DialTimeout:           Timeout,
		ReadTimeout:           Timeout,
		WriteTimeout:          Timeout,
		ContextTimeoutEnabled: true,
		PoolSize:              32,

		Protocol:                 2,
		DisableIdentity:          true,
		MaintNotificationsConfig: &maintnotifications.Config{Mode: maintnotifications.ModeDisabled},
	}
}

// introduce names a connection and keeps its reads from making keys look used to LRU and LFU.
// Servers before 7.2, and ACLs without CLIENT, refuse; Stoker works without either.
func introduce(ctx context.Context, cn *redis.Conn) error {
	for _, args := range [][]any{{"client", "setname", "stoker"}, {"client", "no-touch", "on"}} {
		if err := cn.Do(ctx, args...).Err(); err != nil && !Refused(err) {
			return err
		}
	}
	return nil
}

// Refused reports whether err is Redis's own answer, rather than a failure to get one.
func Refused(err error) bool {
	var answer redis.Error
	return errors.As(err, &answer)
}

// Node returns a client of one server.
func (s *Store) Node(addr string) *redis.Client { return s.NodeIn(addr, s.opts.Database) }

// NodeIn is Node for any of the server's databases.
func (s *Store) NodeIn(addr string, database int) *redis.Client {
	s.mu.Lock()
	defer s.mu.Unlock()
	at := nodeKey{addr, database}
	if s.nodes[at] == nil {
		opts := s.universal(addr).Simple()
		opts.DB = database
		s.nodes[at] = hooked(redis.NewClient(opts), s.opts.After)
	}
	return s.nodes[at]
}

// Database returns the number of the database in use.
func (s *Store) Database() int { return s.opts.Database }

// Close closes every connection.
func (s *Store) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.Client != nil {
		_ = s.Client.Close()
	}
	for _, node := range s.nodes {
		_ = node.Close()
	}
}

// Options says how to reach Redis.
type Options struct {
	Addresses []string // seeds, or the sentinels when SentinelMaster is set
	Username  string
	Password  string
	Database  int
	TLS       *tls.Config

	SentinelMaster   string
	SentinelUsername string
	SentinelPassword string

	// After, unless nil, sees every exchange of every client once it is over, but not those of a Conn.
	After func(ctx context.Context, cmds []redis.Cmder)
}

// after makes a redis.Hook of Options.After.
type after func(ctx context.Context, cmds []redis.Cmder)

func hooked[C redis.UniversalClient](client C, hook after) C {
	if hook != nil {
		client.AddHook(hook)
	}
	return client
}

func (after) DialHook(next redis.DialHook) redis.DialHook { return next }

func (a after) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		defer a(ctx, []redis.Cmder{cmd})
		cmd.SetErr(next(ctx, cmd)) // which go-redis does only after the hooks
		return cmd.Err()
	}
}

func (a after) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		if ctx.Value(sharedKey{}) == nil { // or each of its parts is seen by itself
			defer a(ctx, cmds)
		}
		return next(ctx, cmds)
	}
}
