package refresher

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/cache-stoker/stoker/internal/entries/intent"
	"github.com/cache-stoker/stoker/internal/entries/outcome"
	"github.com/cache-stoker/stoker/internal/judge"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/source"
	"github.com/cache-stoker/stoker/internal/source/budget"
	"github.com/cache-stoker/stoker/internal/testenv"
	"github.com/cache-stoker/stoker/internal/worker/evidence"
)

var gateSeeds = flag.Uint64("gate-seeds", 400, "how many caches TestTheGateKeepsItsTable draws")

// TestTheGateKeepsItsTable draws a configuration, a cache and some changes from each seed, runs them through real
// servers, and holds what became of every key to the table in docs/guarantees.md. It asks package judge only for the
// state of the format.
func TestTheGateKeepsItsTable(t *testing.T) {
	t.Parallel()
	r := testenv.New(t, products(""))
	r.DB.Do("CREATE TABLE numbered (id INT PRIMARY KEY, name VARCHAR(20), stock INT) ENGINE = MEMORY")
	r.DB.Do("CREATE TABLE named (id VARCHAR(20) PRIMARY KEY, name VARCHAR(20), stock INT) ENGINE = MEMORY")
	met := map[string]bool{}
	for seed := range *gateSeeds {
		d := &drawing{Rig: r, t: t, rand: rand.New(rand.NewPCG(seed, 0)), met: met}
		if d.run(); t.Failed() {
			t.Fatalf("seed %d: %s, while the format was %s, under\n%s", seed, d.reasonName, d.state, d.config)
		}
	}
	for _, want := range []string{
		"stated", "proven", "unknown", "contradicted", "created", "not created", "replaced", "deleted", "marked", "counter kept", "member kept", "stranger kept", "fresh again",
	} {
		if !met[want] {
			t.Errorf("no seed came to %q", want)
		}
	}
}

// drawing is one seed's world.
type drawing struct {
	*testenv.Rig
	t    *testing.T
	rand *rand.Rand
	met  map[string]bool

	shape, preset, counters, table, config, reasonName string
	deletes                                            bool
	untimed                                            int // entries with no TTL
	state                                              judge.State
	why                                                intent.Reason
	items                                              []*drawn
}

// drawn is one key, and what the test knows of it.
type drawn struct {
	id          string
	row         *product // nil if there is none
	kind        string   // of its entry
	stranger    bool     // the app's key for something else
	named       bool     // by a change
	transitions []source.Transition
}

type product struct {
	name  string
	stock int
}

func pick[T any](d *drawing, choices ...T) T { return choices[d.rand.IntN(len(choices))] }

func (d *drawing) run() {
	d.drawConfig()
	d.drawCache()
	ks, table := d.Keyspace, d.Table()
	keeper := evidence.New(evidence.Options{Store: d.Store, Subjects: []evidence.Subject{{Keyspace: ks, Values: table}}, Log: d.Log})
	testenv.Must(d.t, keeper.Sample(d.t.Context(), keyspace.Set{ks}))
	_, err := keeper.Review(d.t.Context(), ks)
	testenv.Must(d.t, err)
	d.state = keeper.Of(ks).State
	d.met[string(d.state)] = true

	d.drawChanges()
	before := d.snapshot()
	d.hand(New(Options{
		Store: d.Store, Sources: map[*keyspace.Keyspace]source.Source{ks: table}, Log: d.Log, Evidence: keeper,
		Hot: func(*keyspace.Keyspace, string) bool { return true },
	}))
	after := d.snapshot()
	for _, it := range d.items {
		if fault := d.fault(it, before[it.id], after[it.id]); fault != "" {
			d.t.Errorf("item:%s (%s, row %+v) %s: from %+v to %+v", it.id, it.kind, it.row, fault, before[it.id], after[it.id])
		}
	}
}

func (d *drawing) drawConfig() {
	d.shape, d.preset, d.table = pick(d, "row", "row", "value", "hash"), pick(d, "", "", "plain", "stoker"), pick(d, "numbered", "named")
	d.deletes = d.rand.IntN(8) == 0
	columns := map[string]string{"row": "name, stock", "hash": "name, stock", "value": "stock"}[d.shape]
	lines := []string{`key = "item:<id>"`, `ttl = "1h"`, fmt.Sprintf("shape = %q\nquery = \"SELECT id, %s FROM %s\"", d.shape, columns, d.table), "follow {}"}
	if d.deletes {
		lines[3] = `follow { action = "delete" }`
	} else if d.shape != "row" {
		d.counters = pick(d, "", "", "[]", `["stock"]`)
	}
	if d.counters != "" {
		lines = append(lines, "counters = "+d.counters)
	}
	if d.preset != "" {
		lines = append(lines, fmt.Sprintf("format { preset = %q }", d.preset))
	}
	d.config = "keyspace \"item\" {\n" + strings.Join(lines, "\n") + "\n}\n"
	d.Configure(testenv.Unstated + d.config)
}

func (d *drawing) drawCache() {
	ctx := d.t.Context()
	testenv.Must(d.t, d.App.FlushAll(ctx).Err())
	d.DB.Do("DELETE FROM " + d.table)
	// Most entries of one cache are of one kind, so that each state of the format comes up.
	kinds := []string{"absent", "copy", "old", "wider", "counted", "list", "pickle", "nil", "due envelope"}
	usual, oddShare := pick(d, "absent", "copy", "copy", "copy", "old", "wider", "counted", "pickle"), pick(d, 0, 0.2, 0.6)
	var values []string
	for n := 1; n <= 12; n++ {
		it := &drawn{id: fmt.Sprint(n), row: &product{fmt.Sprint("p", n), 100 * n}, kind: usual}
		if d.table == "named" {
			it.id = "u" + it.id
		}
		if d.rand.Float64() < oddShare {
			it.kind = pick(d, kinds...)
		} else if n > 10 {
			it.kind = "absent"
		}
		d.cache(it, pick(d, time.Hour, time.Hour, 0))
		if it.kind == "nil" || n == 12 {
			it.row = nil
		} else {
			values = append(values, fmt.Sprintf("('%s', '%s', %d)", it.id, it.row.name, it.row.stock))
		}
		d.items = append(d.items, it)
	}
	d.DB.Do("INSERT INTO " + d.table + " VALUES " + strings.Join(append(values, "('99', 'other', 1)"), ", "))

	d.App.Set(ctx, "item:u1:cart", `{"id":"u1","items":[3]}`, pick(d, 0, time.Hour))
	d.App.Set(ctx, "item:u1:visits", "7", time.Hour)
	d.App.Set(ctx, "item:next_id", "13", 0)
	d.App.RPush(ctx, "item:top", "u1")
	for _, id := range []string{"u1:cart", "u1:visits", "u1:banned", "next_id", "top"} {
		if id != "next_id" || d.shape != "value" || d.table != "named" { // where it is like an entry in every way
			d.items = append(d.items, &drawn{id: id, stranger: true})
		}
	}
}

// cache has the app write an entry of the item's kind.
func (d *drawing) cache(it *drawn, ttl time.Duration) {
	ctx, key, p := d.t.Context(), "item:"+it.id, *it.row
	switch {
	case it.kind == "old" && d.shape != "value":
		p.name = "old"
	case it.kind == "counted" && d.shape != "row" && d.counters != "[]":
		p.stock -= 30
	case it.kind == "wider" && d.shape != "value", it.kind == "due envelope" && d.shape == "row":
	case slices.Contains([]string{"old", "counted", "wider", "due envelope"}, it.kind):
		it.kind = "copy" // this shape has no such entries
	}
	members := d.members(it.id, p)
	if it.kind == "wider" {
		members["views"] = pick(d, "5", `"a"`, "null")
	}
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(members)) {
		pairs = append(pairs, fmt.Sprintf("%q:%s", name, members[name]))
	}
	object := "{" + strings.Join(pairs, ",") + "}"
	switch {
	case it.kind == "absent":
	case it.kind == "list":
		d.App.RPush(ctx, key, "a")
	case it.kind == "pickle":
		d.App.Set(ctx, key, "\x80\x05\x95\x10"+it.id, 0)
	case it.kind == "nil" && d.shape != "value":
		d.App.Set(ctx, key, pick(d, "", "nil"), 0)
	case it.kind == "nil":
		it.kind = "absent"
	case it.kind == "due envelope":
		d.App.Set(ctx, key, `{"expire_time":1,"value":`+object+"}", 0)
	case d.shape == "hash":
		for name, text := range members {
			d.App.HSet(ctx, key, name, strings.Trim(text, `"`))
		}
	case d.shape == "value":
		d.App.Set(ctx, key, p.stock, 0)
	default:
		d.App.Set(ctx, key, object, 0)
	}
	if ttl > 0 {
		d.App.Expire(ctx, key, ttl)
	} else if it.kind != "absent" {
		d.untimed++
	}
}

// members returns a row's members as JSON, or its one column under the name stock.
func (d *drawing) members(id string, p product) map[string]string {
	if d.shape == "value" {
		return map[string]string{"stock": fmt.Sprint(p.stock)}
	}
	if d.table == "named" {
		id = fmt.Sprintf("%q", id)
	}
	return map[string]string{"id": id, "name": fmt.Sprintf("%q", p.name), "stock": fmt.Sprint(p.stock)}
}

func (d *drawing) drawChanges() {
	for _, it := range d.items {
		change := pick(d, "", "name", "stock", "delete")
		switch it.named = change != "" && !it.stranger; {
		case !it.named:
		case it.row == nil:
			it.row = &product{"new", 5}
			d.DB.Do("INSERT INTO "+d.table+" VALUES (?, 'new', 5)", it.id)
		case change == "delete":
			it.transitions, it.row = []source.Transition{{Column: "stock", From: fmt.Sprint(it.row.stock)}}, nil
			d.DB.Do("DELETE FROM "+d.table+" WHERE id = ?", it.id)
		default:
			if change == "name" {
				it.row.name = "renamed"
			} else {
				it.transitions = []source.Transition{{Column: "stock", From: fmt.Sprint(it.row.stock), To: fmt.Sprint(it.row.stock + 7)}}
				it.row.stock += 7
			}
			d.DB.Do("UPDATE "+d.table+" SET name = ?, stock = ? WHERE id = ?", it.row.name, it.row.stock, it.id)
		}
	}
}

// hand gives the keys to the refresher for one reason.
func (d *drawing) hand(r *Refresher) {
	reasons := map[string]intent.Reason{
		"changes": intent.Committed, "more changes": intent.Committed, "a resync": intent.Resync, "a prewarm": intent.Prewarm, "an overwrite": intent.Overwrite,
		"a refresh by hand": intent.Asked, "a repair": intent.Repair, "expiry": intent.Due, "deletes": intent.Deleted, "a promotion": intent.Promote,
		"an audit": intent.Audited, "a late write": intent.Written,
	}
	d.reasonName = pick(d, slices.Sorted(maps.Keys(reasons))...)
	d.why = reasons[d.reasonName]
	var checks []outcome.Check
	var keys []string
	for _, it := range d.items {
		c := outcome.Check{Key: "item:" + it.id}
		if d.why == intent.Committed {
			c.SetTransitions(it.transitions)
		}
		if (it.named || d.why != intent.Committed) && (!it.stranger || d.why != intent.Asked) {
			checks, keys = append(checks, c), append(keys, c.Key)
		}
	}
	work := intent.Work{Keyspace: d.Keyspace, Why: d.why, Keys: keys}
	switch {
	case d.why.Policy().Stale:
		work.Keys, work.Checks = nil, checks
	case d.why == intent.Promote && (d.shape == "hash" || d.preset == "plain"):
		return
	case d.why.Policy().Queued:
		ticket, err := d.MySQL.Budget().Acquire(d.t.Context(), budget.Refresh)
		testenv.Must(d.t, err)
		defer ticket.Release()
		work.Ticket = ticket
	}
	_, err := r.Submit(d.t.Context(), work)
	if !judge.IsHeld(err) {
		testenv.Must(d.t, err)
	}
}

// cached is a key as an app would find it. Its zero value is an absent one.
type cached struct {
	Type, Raw string
	Members   map[string]string // as JSON, or the text of each field
	Envelope  bool
	TTL       time.Duration // rounded, so that only a write changes it
}

func (d *drawing) snapshot() map[string]cached {
	ctx, all := d.t.Context(), map[string]cached{}
	for _, it := range d.items {
		key := "item:" + it.id
		c := cached{Type: d.App.Type(ctx, key).Val(), TTL: max(d.App.TTL(ctx, key).Val(), 0), Members: map[string]string{}}
		if c.TTL > 0 {
			c.TTL = max(c.TTL.Round(30*time.Minute), time.Second)
		}
		switch c.Type {
		case "none":
			continue
		case "hash":
			c.Members = d.App.HGetAll(ctx, key).Val()
			c.Raw = fmt.Sprint(c.Members)
		case "string":
			c.Raw = d.App.Get(ctx, key).Val()
			value := gjson.Parse(c.Raw)
			if c.Envelope = value.Get("expire_time").Exists(); c.Envelope {
				value = value.Get("value")
			}
			for name, member := range value.Map() {
				c.Members[name] = member.String()
			}
			if keyspace.IsInteger(c.Raw) {
				c.Members["stock"] = c.Raw
			}
		}
		all[it.id] = c
	}
	return all
}

// fault returns the rule that a key's fate breaks, or "".
func (d *drawing) fault(it *drawn, before, after cached) string {
	writable := d.state == judge.Stated || d.state == judge.Proven
	existed, exists := before.Type != "", after.Type != ""
	untouched := before.Type == after.Type && before.Raw == after.Raw && before.TTL == after.TTL
	toldToDelete := d.deletes && d.why.Policy().Stale
	isCount := existed && d.shape != "row" && it.kind != "list" && it.kind != "pickle" && it.kind != "nil" && (it.kind == "counted" || d.counters == `["stock"]`)
	hasOwnCount := d.shape == "hash" && keyspace.IsInteger(before.Members["views"])
	note := func(what string) string { d.met[what] = true; return "" }

	switch {
	case it.stranger && !untouched:
		return "was touched, though no change named it and it is unlike the entries"
	case it.stranger:
		return note("stranger kept")
	case toldToDelete && d.why == intent.Committed && it.named && exists:
		return "was not deleted"
	case toldToDelete && exists && before.Raw != after.Raw:
		return "was written, though it was to be deleted"
	case toldToDelete && (d.why == intent.Committed || d.why == intent.Resync || !isCount && !hasOwnCount):
		return ""
	case d.why == intent.Written && exists && !before.Envelope && before.Raw != after.Raw && before.Raw != "NULL_OBJECT":
		return "was replaced, though its app may have written through"
	case isCount && after.Members["stock"] != before.Members["stock"], hasOwnCount && after.Members["views"] != before.Members["views"]:
		return "lost a count"
	case after.Raw == "NULL_OBJECT" && (d.preset != "stoker" || it.row != nil):
		return "got a marker that the app has not asked for"
	case after.Envelope && !before.Envelope && d.preset != "stoker" && !slices.ContainsFunc(d.items, func(o *drawn) bool { return o.kind == "due envelope" }):
		return "got an envelope that the app has not asked for"
	case !existed && exists && !writable:
		return "was created with no evidence"
	case after.Raw == "NULL_OBJECT" && !untouched:
		return note("marked")
	case !existed && exists && !d.holdsRow(it, after, false):
		return "was created with another value than its row's"
	case !existed && exists:
		return note("created")
	case !existed && d.why == intent.Prewarm && it.row != nil && d.state == judge.Stated && (d.untimed < 3 || d.shape == "row" || d.counters != ""):
		return "was not filled, though the format is stated"
	case !existed:
		return note("not created")
	case !exists:
		return d.faultOfDelete(it, before, writable)
	case before.Raw != after.Raw:
		return d.faultOfReplacement(it, before, after, writable)
	}
	// It is as it was.
	// A number that was cached while there was no row cannot be shown to be a copy.
	mayCount := isCount || hasOwnCount || d.shape != "row" && d.counters != "[]" && it.row != nil && it.row.name == "new" && len(before.Members) > 0
	mayGo := before.TTL > 0 && !before.Envelope && !mayCount
	changed := d.why == intent.Committed && it.named
	switch {
	case changed && mayGo && !d.holdsRow(it, after, false) && (it.row != nil || it.kind != "nil"):
		return "stays old, though it has a TTL"
	case changed && it.kind == "nil" && it.row != nil:
		return "still says that there is no row"
	case changed && writable && it.kind == "copy" && !mayCount && !d.holdsRow(it, after, false):
		return "stays old, though it could be replaced"
	case isCount:
		return note("counter kept")
	case it.kind == "wider":
		return note("member kept")
	}
	return ""
}

func (d *drawing) faultOfDelete(it *drawn, before cached, writable bool) string {
	d.met["deleted"] = true
	rowIsGone := it.row == nil && it.kind != "wider" && it.kind != "list" && it.kind != "pickle"
	switch {
	case rowIsGone && (writable || d.why == intent.Asked || d.why == intent.Due && before.Envelope), it.kind == "nil":
		return ""
	case before.TTL == 0 || before.Envelope:
		return "was deleted, though its app may count on its being there"
	case !it.named && it.row != nil && it.kind != "old" && d.why != intent.Resync:
		return "was deleted, though it is not known to be old"
	}
	return ""
}

func (d *drawing) faultOfReplacement(it *drawn, before, after cached, writable bool) string {
	for name := range before.Members {
		if _, kept := after.Members[name]; !kept {
			return "lost the member " + name
		}
	}
	needed := d.state == judge.Unknown && (d.why == intent.Asked || d.why == intent.Due && before.Envelope)
	switch {
	case before.Type != after.Type || it.kind == "pickle":
		return "was written over, though it is not in the format"
	case (before.TTL == 0) != (after.TTL == 0) && before.Envelope == after.Envelope:
		return "gained or lost its TTL"
	// A hash that cannot be deleted gets the fields that the app is known to write alike, and keeps the others.
	case !writable && !needed && d.shape != "hash":
		return "was replaced with no evidence"
	case d.why == intent.Promote:
		if !maps.Equal(before.Members, after.Members) {
			return "changed as it was wrapped"
		}
	case !d.holdsRow(it, after, d.shape == "hash"):
		return "was replaced with another value than its row's"
	case d.why == intent.Committed:
		d.met["fresh again"] = true
	}
	d.met["replaced"] = true
	return ""
}

// holdsRow reports whether an entry has its row's values, but perhaps for the stock.
func (d *drawing) holdsRow(it *drawn, c cached, butStock bool) bool {
	if it.row == nil {
		return false
	}
	for name, text := range d.members(it.id, *it.row) {
		if c.Members[name] != strings.Trim(text, `"`) && (name != "stock" || !butStock) {
			return false
		}
	}
	return true
}
