package release

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/cache-stoker/stoker/internal/testenv"
)

var (
	// The members of these objects are named by data, such as a time or a column.
	dataObjects = []string{"causes", "expiries", "held", "keyspaces", "members", "refreshes"}
	// These members hold one of a few words, which a script compares.
	wordMembers = []string{
		"action", "answer", "filter", "follow", "form", "kind", "level", "loader", "refreshes[].by", "state", "topology", "verdict",
	}
)

// describeJSON lists the type of a value and of everything in it.
func describeJSON(path string, value gjson.Result) []string {
	member := path[strings.LastIndex(path, ".")+1:]
	isWord := slices.ContainsFunc(wordMembers, func(name string) bool { return strings.HasSuffix(path, "."+name) })
	switch {
	case value.IsObject():
		facts := []string{path + " object"}
		for name, inner := range value.Map() {
			if slices.Contains(dataObjects, member) {
				name = "*"
			}
			facts = append(facts, describeJSON(path+"."+name, inner)...)
		}
		return facts
	case value.IsArray():
		facts := []string{path + " array"}
		for _, item := range value.Array() {
			facts = append(facts, describeJSON(path+"[]", item)...)
		}
		return facts
	case value.IsBool():
		return []string{path + " boolean"}
	case value.Type == gjson.String && isWord:
		return []string{path + " string " + value.Raw}
	case value.Type == gjson.String && !value.Time().IsZero():
		return []string{path + " string (RFC 3339)"}
	}
	return []string{path + " " + strings.ToLower(value.Type.String())}
}

type jsonFacts []string

// describer returns a function that runs a command, expects an exit code, and adds the facts of its output.
func (f *jsonFacts) describer(w *world) func(code int, command, args string) {
	return func(code int, command, args string) {
		w.t.Helper()
		*f = append(*f, describeJSON(command+": $", w.json(code, command+" "+args))...)
	}
}

// Many members appear only in some state, so the commands are run in each of those.
func TestJSONMembersRemain(t *testing.T) {
	eachRelease(t, v1, func(t *testing.T, r release) {
		w, ctx := storedWorld(t, r), t.Context()
		var facts jsonFacts
		describe := facts.describer(w)
		describe(0, "version", "")
		describe(0, "status", "")
		describe(0, "hot list", "")
		describe(0, "bloom test", "product:1 product:777")
		for _, key := range []string{"product:1", "product:5", "product:404", "product:777", "review:2"} {
			describe(0, "inspect", key)
		}
		describe(1, "audit", "product review")
		describe(0, "prewarm", "product")
		describe(0, "refresh", "product:5")
		describe(0, "bloom rebuild", "product")

		w.load("daemon.txt", time.Hour)
		testenv.Must(t, w.rdb.Del(ctx, "stoker:{product}:bloom:added").Err())
		describe(0, "status", "") // with a daemon, and a filter that has lost its seal
		describe(0, "bloom test", "product:1")

		w.sql("DELETE FROM product")
		describe(1, "bloom rebuild", "product") // withheld

		testenv.Must(t, w.rdb.Set(ctx, "stoker:{price}:job:prewarm", "not a hash", 0).Err())
		describe(1, "status", "") // with an error

		describe(0, "check", "--offline") // The findings of an online check depend on the servers' versions.
		w.configure("not a configuration")
		describe(2, "check", "--offline")

		if r.since(v2) {
			facts.addTop(storedWorld(t, r))
			facts.addOutlooksAndFollowers(storedWorld(t, r))
		}
		r.keeps(t, "json.txt", facts)
	})
}

// addTop describes a report in which each kind of key was read often enough to have a rate.
func (f *jsonFacts) addTop(w *world) {
	keys := []string{"product:5", "product:6", "price:1", "price:2", "product:777", "\xff"} // with a TTL, with none, and missing
	var report gjson.Result
	testenv.Eventually(w.t, "top to give every key a rate", func() bool {
		top := w.start("top", "--json", "--for", "1s", "--redis", w.rdb.Options().Addr)
		for !top.ended() {
			testenv.Must(w.t, w.rdb.MGet(w.t.Context(), keys...).Err())
		}
		top.exits(0)
		report = gjson.Parse(top.stdout.String())
		return int(report.Get("keys.#(reads_per_second>0)#|#").Int()) == len(keys)
	})
	*f = append(*f, describeJSON("top: $", report)...)
}

// addOutlooksAndFollowers describes inspect's verdicts, agents and obstacles, a follower's states, and retire.
func (f *jsonFacts) addOutlooksAndFollowers(w *world) {
	describe := f.describer(w)
	describe(0, "hot list", "--scheduled")
	describe(0, "bloom rebuild", "item")
	describe(0, "retire", "price --dry-run")

	w.remove("product:6")
	w.set("shop:2", `{"id":2,"name":"茶 2"}`)                             // in the wrong form
	w.set("price:2", `{"expire_time":1,"value":{"id":2,"price":20.90}}`) // overdue
	w.set("review:3", `{"id":3,"stars":5}`)                              // under a lock with no TTL
	testenv.Must(w.t, w.rdb.Set(w.t.Context(), "item:1", `{"id":1,"name":"茶 1"}`, time.Hour).Err())
	w.sql("DROP TABLE orders", "INSERT INTO product (id) VALUES (777)") // which the filter lacks
	for _, key := range []string{
		"product:3", "product:6", "product:7", "product:007", "product:777", "shop:2", "price:1", "price:2",
		"review:1", "review:3", "item:1", "order:1", "customer:1",
	} {
		describe(0, "inspect", key)
	}

	w.load("redis.txt", time.Hour) // so that the followers' records stay current
	w.run(0, "resume")
	w.remove("stoker:{customer}:follow")
	describe(0, "status", "") // current, and down
	w.load("daemon.txt", time.Hour)
	describe(0, "status", "") // starting, and held
	w.spoilLegacy()           // since inspect takes a sample of its own
	describe(0, "inspect", "legacy:1")
	w.remove("stoker:instances*")
	describe(0, "status", "") // behind
}
