package config

import (
	"slices"
	"strings"
	"time"

	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/problem"
)

// The settings that say how Stoker makes a value of rows, and how it writes one.
var (
	rowSettings   = []string{"shape", "order_by"}
	writeSettings = []string{"json", "mode", "ttl", "jitter", "null_ttl", "max_stale", "stop_after_idle", "counters"}
)

func readKeyspaces(root *section, sources []declared) keyspace.Set {
	if len(root.all("keyspace")) == 0 {
		root.p.report(root.at, "keyspace", `there is none; add a block keyspace "NAME" { … } with key, query and ttl`)
	}
	var set keyspace.Set
	var claims []claim
	for label, s := range root.named("keyspace", "product") {
		k := &keyspace.Keyspace{Label: label}
		s.p.sql = readSource(s, k, sources)
		c := readKeyspace(s, k)
		set = append(set, c.Keyspace)
		if c.key.ok() {
			claims = append(claims, c)
		}
	}
	checkClaims(claims)
	set.Separate()
	return set
}

func readKeyspace(s *section, k *keyspace.Keyspace) claim {
	key, query := readKey(s, k), s.get("query")
	k.Loader = readLoader(s.block("loader"), k.Keys, key.ok())
	k.Follow = readFollow(s.block("follow"), k, query.written())
	onlyDeletes := k.Follow != nil && k.Follow.Delete && !query.written() && k.Loader == nil
	switch {
	case onlyDeletes:
	case k.Keys.Family():
		key.reject(k.Keys.String(), `* makes a family of keys, which is only ever deleted; give it follow { action = "delete" } and no query or loader, or write \\* for a plain star`)
	case k.Keys.HasField():
		s.get("field").fail(`a field is only ever deleted; give the keyspace follow { action = "delete" } and no query or loader`)
	case k.Loader == nil:
		query.required(`query = "SELECT id, name FROM product"`)
	}
	k.Query = readSQL(query, parseSelect).String()
	k.IDFormat = keyspace.IDFormat(s.get("id_format").onlyIf(!k.Keys.Single(), "an <id> in key").
		onlyIf(query.written() || k.Follow != nil, "a query or follow").onlyIf(!k.Keys.Integers(), "integer_ids = false").
		choice("", "uuid", "uuid_swapped", "hex"))

	format := s.block("format")
	c := claim{k, key, readFormat(format, k)}
	switch {
	case onlyDeletes:
		readDeletes(s, format, k)
		return c
	case k.AppWrites():
		refuseWrites(s)
		k.Shape, k.Format.Storage, k.Stated = keyspace.Value, codec.AnyType, true
	case k.Loader != nil:
		readLoadedValues(s, format, k)
		readWrites(s, format, k)
	default:
		readRows(s, format, k)
		if f, columns := &k.Format, selectedNames(k.Query, s.p.sql); k.Shape == keyspace.Row && rowHas(f, columns, f.ValueMember) && rowHas(f, columns, f.ExpiryMember) {
			query.fail("a row with both %q and %q would look like an envelope; rename one with AS, or set other members in format {}", f.ValueMember, f.ExpiryMember)
		}
		readWrites(s, format, k)
	}
	prewarm, bloom := s.block("prewarm"), s.block("bloom")
	k.Restore = s.get("restore").boolean(false)
	k.Prewarm = readPrewarm(prewarm, k.Keys)
	k.Bloom = readBloom(bloom, k.Keys)
	for _, job := range []*section{prewarm, bloom} {
		if job.present && k.Loader != nil && !query.written() && !k.Keys.Single() {
			job.fail(`a loader cannot list the ids; add a query that does, like query = "SELECT id FROM product"`)
		}
	}
	return c
}

// readDeletes reads the settings of a keyspace whose keys are only ever deleted.
func readDeletes(s, format *section, k *keyspace.Keyspace) {
	k.Format.Storage, k.Stated = codec.AnyType, true
	settings := slices.Concat(rowSettings, writeSettings, []string{"restore"})
	why := problem.New("it applies only with a query or a loader; add one, or remove this")
	if k.Keys.HasField() {
		k.Format.CutField = k.Keys.CutField
	}
	if !k.HasLocks() {
		why = problem.New("a family or a field is only ever deleted, whatever it holds; remove this")
		if format.present {
			format.fail("%v", why)
		}
	}
	if k.Keys.Family() {
		settings = slices.DeleteFunc(settings, func(name string) bool { return name == "counters" })
		if counters := s.get("counters"); counters.ok() {
			if k.Counters = append([]string{}, counters.list(nil)...); len(k.Counters) > 0 {
				counters.fail("a family has no columns; write counters = [] if all its members are copies, or remove this")
			}
		}
	}
	s.refuse(settings, []string{"busy", "prewarm", "bloom", "hotkey", "audit"}, why)
}

var errInvisible = problem.New("it has a non-breaking space or another invisible character; retype it")

// readKey reads the key's pattern and the columns of its parts, and returns the setting key.
func readKey(s *section, k *keyspace.Keyspace) *setting {
	// A key that is wrong is replaced by a sound one, so that the other settings can be checked.
	standIn, _ := keyspace.ParseTemplate("key:<id>", false)
	key, integers := s.get("key").required(`key = "product:<id>"`), s.get("integer_ids")
	k.Keys = parsed(key, standIn, func(pattern string) (keyspace.Template, error) {
		if strings.ContainsFunc(pattern, invisible) {
			return standIn, errInvisible
		}
		return keyspace.ParsePattern(pattern, integers.boolean(false))
	})
	k.Keys = parsed(s.get("field"), k.Keys, func(pattern string) (keyspace.Template, error) {
		if strings.ContainsFunc(pattern, invisible) {
			return standIn, errInvisible
		}
		return k.Keys.WithField(pattern, integers.boolean(false))
	})
	integers.onlyIf(!k.Keys.Single(), "an <id> in key")
	column := s.get("id_column").onlyIf(k.Keys.Single() || slices.Contains(k.Keys.Parts(), "id"), "an <id> in key, since any other part names its column")
	k.IDColumn = bareName(column.name("id"))
	if k.IDColumn != "id" && slices.ContainsFunc(k.Keys.Parts(), func(part string) bool { return part != "id" && strings.EqualFold(part, k.IDColumn) }) {
		column.reject(k.IDColumn, "it is another part of the key; give each part a column of its own")
	}
	return key
}

// readRows reads how the rows of an id become a value.
func readRows(s, format *section, k *keyspace.Keyspace) {
	shape := s.get("shape")
	if name, _ := shape.scalar(); slices.Contains([]string{"list", "set", "zset", "sorted_set"}, name) {
		shape.reject(name, "Stoker writes only strings and hashes; %s", codec.LeaveToApp)
	}
	k.Shape = keyspace.Shape(shape.choice("row", "row", "rows", "value", "hash"))
	k.OrderBy = readSQL(s.get("order_by").onlyIf(k.Shape == keyspace.Rows || shape.failed, `shape = "rows"`), parseOrderBy).String()
	isJSON := s.get("json").onlyIf(k.Shape == keyspace.Value || shape.failed, `shape = "value"`).boolean(false)
	k.Format.Text = k.Shape == keyspace.Value && !isJSON
	mode := s.get("mode")
	k.Logical = mode.choice("ttl", "ttl", "logical") == "logical"
	if k.Shape != keyspace.Hash {
		if !shape.failed {
			format.refuse([]string{"omit_fields"}, nil, problem.New(`it applies only with shape = "hash"; add that, or remove this setting`))
		}
		return
	}
	if k.Logical {
		mode.reject("logical", "a hash has no envelope; remove mode, and add hotkey {} to refresh the hot ones before they expire")
	}
	noMarker := problem.New("a hash has no null marker, and its key is deleted if its row is gone; remove this")
	s.refuse([]string{"null_ttl"}, []string{"busy"}, noMarker)
	format.refuse([]string{"null_marker"}, nil, noMarker)
	s.refuse([]string{"max_stale"}, nil, problem.New("a hash has no envelope, and goes when its TTL ends; remove this"))
	k.Logical, k.Format.Storage, k.Format.NoNullMarker, k.Format.MixedForms = false, codec.Hash, true, false
}

// readWrites reads the settings of a keyspace whose entries Stoker writes.
func readWrites(s, format *section, k *keyspace.Keyspace) {
	k.Timing = readTiming(s)
	idle := s.get("stop_after_idle")
	k.StopAfterIdle = idle.duration(0, time.Second)
	if idle.ok() && !k.HasEnvelopes() {
		idle.fail(`only envelopes are refreshed when nobody reads them, and this keyspace has none; remove this, or set mode = "logical"`)
	}
	k.Busy = readBusy(s.block("busy"), k.Timing.NullTTL)
	hotkey := s.block("hotkey")
	k.Hotkey = readHotkey(hotkey, &k.Format)
	k.Audit = readAudit(s.block("audit"))
	k.Counters = readCounters(s.get("counters"), k)
	noteWhatIsStated(format, hotkey, k)
}

func readCounters(v *setting, k *keyspace.Keyspace) []string {
	if !v.ok() {
		return nil
	}
	columns := append([]string{}, v.list(nil)...)
	switch {
	case len(columns) == 0:
	case k.Shape != keyspace.Value && k.Shape != keyspace.Hash:
		v.fail(`Redis cannot count inside JSON; set shape = "value" or "hash", or remove this`)
	case k.Logical:
		v.fail("Redis cannot count inside an envelope; remove this, or mode")
	case k.Follow != nil && k.Follow.Delete:
		v.fail(`follow's action "delete" would delete them; remove this, or action`)
	}
	return columns
}

// rowHas reports whether the JSON of a row with these columns has a member.
func rowHas(f *codec.Format, columns []string, member string) bool {
	return hasMember(f.Rows.Members, member) || slices.ContainsFunc(columns, func(column string) bool {
		if f.Rows.CamelCase {
			return strings.EqualFold(strings.ReplaceAll(column, "_", ""), member)
		}
		return column == member
	})
}

func readTiming(s *section) keyspace.Timing {
	ttl := s.get("ttl").required(`ttl = "30m"`).duration(keyspace.MinTTL, keyspace.MinTTL)
	return keyspace.Timing{
		TTL:      ttl,
		Jitter:   s.get("jitter").duration(ttl/10, 0),
		NullTTL:  s.get("null_ttl").duration(30*time.Second, time.Millisecond),
		MaxStale: s.get("max_stale").duration(0, 0),
	}
}

func readBusy(s *section, nullTTL time.Duration) keyspace.Busy {
	above, below, short := s.get("above_qps"), s.get("below_qps"), s.get("null_ttl")
	b := keyspace.Busy{AboveQPS: above.number(5000, 1, maxQPS)}
	b.BelowQPS = below.number(0.8*b.AboveQPS, 0.1, maxQPS)
	b.NullTTL = short.duration(min(10*time.Second, nullTTL), time.Millisecond)
	if b.BelowQPS > b.AboveQPS && !above.failed {
		below.reject(decimal(b.BelowQPS), "it is more than above_qps; use %s or less", decimal(b.AboveQPS))
	}
	if b.NullTTL > nullTTL {
		short.reject(b.NullTTL.String(), "it is longer than the keyspace's null_ttl; use %q or less", nullTTL)
	}
	return b
}
