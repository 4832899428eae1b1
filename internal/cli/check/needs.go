package check

import (
	"slices"
	"strconv"
	"strings"

	"github.com/cache-stoker/stoker/internal/config"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/redisconn"
)

// A need is Redis commands that Stoker sends, itself or from its scripts, for one purpose.
type need struct {
	purpose string // as the ACL's table in docs/access.md has it
	applies func(situation) bool
	// without is what Stoker loses if it can work without them.
	without string
	// Each command is given with as many arguments as Redis needs to queue it. K is a key of Stoker's own.
	commands []string
}

type situation struct {
	*config.Config
	primary
	topology redisconn.Topology
}

// needs is the whole ACL. The tests hold docs/access.md to it, and run every job under it.
var needs = []need{
	{
		purpose: "Always",
		applies: always,
		commands: []string{
			"info", "time", "dbsize", "scan 0", "multi", "eval return 0", "evalsha 0 0",
			"exists K", "touch K", "pttl K", "pexpire K 1", "del K", "getrange K 0 0", "strlen K", "set K v",
			"hget K f", "hgetall K", "hset K f v", "hincrby K f 1", "hdel K f",
			"sadd K m", "srem K m", "smismember K m", "sscan K 0", "xadd K * f v", "xrange K - +", "xrevrange K + -",
			"zadd K 0 m", "zrem K m", "zscore K m", "zmscore K m", "zcount K 0 0", "zrange K 0 0", "zrangebyscore K 0 0", "zremrangebyscore K 0 0", "zscan K 0",
		},
	},
	{
		purpose:  "To be named in `CLIENT LIST`",
		applies:  always,
		without:  "its connections have no name in CLIENT LIST",
		commands: []string{"client|setname stoker"},
	},
	{
		purpose:  "Redis 7.2 and later",
		applies:  func(s situation) bool { return s.atLeast(7, 2) },
		without:  "each sweep counts as a use of every entry, which misleads eviction",
		commands: []string{"client|no-touch on"},
	},
	{
		purpose:  "A `database` other than 0",
		applies:  func(s situation) bool { return s.Redis.Database != 0 },
		commands: []string{"select 0"},
	},
	{
		purpose:  "Cluster",
		applies:  func(s situation) bool { return s.topology == redisconn.Cluster },
		commands: []string{"cluster|slots", "command", "asking"},
	},
	{
		purpose:  "Cluster, on Redis 7 and later",
		applies:  func(s situation) bool { return s.topology == redisconn.Cluster && s.atLeast(7, 0) },
		without:  "each request for the cluster's layout is refused once before CLUSTER SLOTS answers it",
		commands: []string{"cluster|shards"},
	},
	{
		purpose:  "`bloom`",
		applies:  anyKeyspace(func(ks *keyspace.Keyspace) bool { return ks.Bloom != nil }),
		commands: []string{"append K v", "rename K K", "unlink K", "bitfield_ro K", "hsetnx K f v", "scard K", "sismember K m"},
	},
	{
		purpose:  "`layout = \"redisson\"`, besides",
		applies:  anyKeyspace(func(ks *keyspace.Keyspace) bool { return ks.Bloom != nil && ks.Bloom.Redisson != nil }),
		commands: []string{"hmget K f", "mset K v", "setrange K 0 v", "setbit K 0 1", "bitop or K K"},
	},
	{
		purpose:  "`shape = \"hash\"`",
		applies:  hasHashes,
		commands: []string{"hlen K", "hkeys K", "hstrlen K f", "hrandfield K"},
	},
	{
		purpose:  "`shape = \"hash\"`, on Redis 7.4 or Valkey 9 and later",
		applies:  func(s situation) bool { return hasHashes(s) && s.timesFields() },
		without:  "no hash is refreshed, since its fields might have TTLs of their own",
		commands: []string{"hpttl K FIELDS 1 f"},
	},
	{
		purpose:  "To tell entries from the apps' other keys",
		applies:  always,
		without:  "a changed key that is of another Redis type than its keyspace's is not deleted",
		commands: []string{"type K"},
	},
	{
		purpose:  "`follow`",
		applies:  anyKeyspace(func(ks *keyspace.Keyspace) bool { return ks.Follow != nil }),
		commands: []string{"sismember K m", "unlink K"},
	},
	{
		purpose:  "Without `scan.interval`, to hear of the apps' writes",
		applies:  func(s situation) bool { return !s.Scan.Fixed && tracksFor((*keyspace.Keyspace).HasEnvelopes)(s) },
		without:  "only a sweep finds an envelope that an app writes, and sweeps slow down less at rest",
		commands: tracking,
	},
	{
		purpose:  "`follow`, to hear of slow readers and of ids that are spelt otherwise",
		applies:  tracksFor(hearsSlowReaders),
		without:  "an old row that a slow reader sets waits for a recheck or the audit, and a key that spells its id unlike its row for a scan",
		commands: tracking,
	},
	{
		purpose:  "A family, to hear of its members",
		applies:  tracksFor(isFamily),
		without:  "each change to a family waits for a SCAN of all keys",
		commands: tracking,
	},
	{
		purpose:  "`field`",
		applies:  anyKeyspace(hasField),
		commands: []string{"hmget K f", "hscan K 0", "hrandfield K"},
	},
	{
		purpose:  "`stop_after_idle`",
		applies:  anyKeyspace(stopsIdle),
		commands: []string{"object|idletime K", "object|freq K"},
	},
	{
		purpose:  "`restore`",
		applies:  anyKeyspace(restores),
		commands: tracking,
	},
	{
		purpose: "`restore`, if another database has keys",
		applies: func(s situation) bool {
			return anyKeyspace(restores)(s) && s.Redis.Database == 0 && len(s.info.DatabasesBut(0)) > 0
		},
		without:  "a new key that is deleted within milliseconds is taken for another database's, and is not restored",
		commands: []string{"select 0"},
	},
	{
		purpose:  "`hotkey`, to hear of deletes",
		applies:  tracksFor(func(ks *keyspace.Keyspace) bool { return ks.Hotkey != nil }),
		without:  "a deleted hot key is filled only when it is next polled",
		commands: tracking,
	},
	{
		purpose:  "`hotkey` with the `monitor` sampler",
		applies:  anyKeyspace(monitors),
		without:  "only the reads that clients report can make a key hot",
		commands: []string{"monitor"},
	},
	{
		purpose: "With client tracking or `MONITOR`, to limit what Redis buffers",
		applies: func(s situation) bool {
			return anyKeyspace(func(ks *keyspace.Keyspace) bool {
				return ks.Restore || ks.Hotkey != nil || hearsSlowReaders(ks) || isFamily(ks) || ks.HasEnvelopes() && !s.Scan.Fixed
			})(s)
		},
		without:  "Redis sets no limit to what it buffers for a frozen daemon, and only restore still listens for changed keys",
		commands: []string{"subscribe " + redisconn.StreamChannel},
	},
	{
		purpose:  "`lock_kind = \"redisson\"`",
		applies:  anyKeyspace(locksAsRedisson),
		commands: []string{"hexists K f", "publish redisson_lock__channel:{stoker} 0"},
	},
	{
		purpose: "The same in a Cluster, on Redis 7 and later",
		applies: func(s situation) bool {
			return anyKeyspace(locksAsRedisson)(s) && s.topology == redisconn.Cluster && s.atLeast(7, 0)
		},
		without:  "an app that waits for a lock with SSUBSCRIBE, as newer Redisson does, sleeps until the lock would have expired",
		commands: []string{"spublish redisson_lock__channel:{stoker} 0"},
	},
}

func always(situation) bool { return true }

func anyKeyspace(has func(*keyspace.Keyspace) bool) func(situation) bool {
	return func(s situation) bool { return slices.ContainsFunc(s.All, has) }
}

var tracking = []string{"client|tracking on", "ping"}

// tracksFor is for a feature that can do without client tracking. It does not apply beside restore, which cannot.
func tracksFor(has func(*keyspace.Keyspace) bool) func(situation) bool {
	return func(s situation) bool { return anyKeyspace(has)(s) && !anyKeyspace(restores)(s) }
}

var hasHashes = anyKeyspace(func(ks *keyspace.Keyspace) bool { return ks.Shape == keyspace.Hash })

// timesFields reports whether the fields of a hash can have TTLs of their own. Valkey calls itself Redis 7.2.
func (p primary) timesFields() bool {
	major, _, _ := strings.Cut(p.info["valkey_version"], ".")
	valkey, _ := strconv.Atoi(major)
	return p.atLeast(7, 4) || valkey >= 9
}

func hearsSlowReaders(ks *keyspace.Keyspace) bool {
	return ks.Follow != nil && ks.Loads() && !ks.AppWrites() || ks.HasSpellings()
}

func restores(ks *keyspace.Keyspace) bool { return ks.Restore }

func locksAsRedisson(ks *keyspace.Keyspace) bool { return ks.HashLock }

func monitors(ks *keyspace.Keyspace) bool { return ks.Hotkey != nil && ks.Hotkey.Monitor }

// rule is the ACL rule that allows a command.
func rule(command string) string { return "+" + strings.Fields(command)[0] }
