package binlog

import (
	"slices"
	"sync"
	"time"

	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/source/catalog"
	"github.com/cache-stoker/stoker/internal/source/reads"
)

// inputs is what a keyspace's values are made from. It never changes.
type inputs struct {
	names  []keyspace.FollowedTable // its blocks, and the tables, views and functions that its query reads
	uses   []reads.Use
	hidden bool // there may be other views and functions in those schemas
	// plain is what the query selects, if each value is no more than those columns of one row; see updates.go.
	plain []string
	// outdated says that DDL has changed one of them since the query was analysed, so it may now read anything.
	outdated bool
}

func inputsOf(ks *keyspace.Keyspace, c catalog.Coverage) *inputs {
	in := &inputs{names: slices.Clone(c.Tables), uses: c.Uses, hidden: c.Opaque || ks.Loader != nil}
	for _, name := range c.Names {
		in.names = append(in.names, keyspace.FollowedTable{Schema: name.Schema, Name: name.Table})
	}
	// A number that may be a counter waits for its app, and so gains nothing.
	refreshed := ks.Loader == nil && !ks.DeletesChanged() && !ks.MayHaveCounters()
	oneRow := len(c.Names) == 1 && len(c.Uses) == 1 && ks.Shape != keyspace.Rows && !ks.Keys.Single()
	if refreshed && oneRow && c.Complete() {
		in.plain = reads.PlainColumns(ks.Query)
	}
	return in
}

func (in *inputs) hasSchema(schema string) bool {
	return slices.ContainsFunc(in.names, func(t keyspace.FollowedTable) bool { return t.InSchema(schema) })
}

// knownInputs passes what each inspection finds to the stream, which so never waits for a query to be analysed.
type knownInputs struct {
	mu       sync.Mutex
	latest   map[*keyspace.Keyspace]*inputs
	outdated map[*keyspace.Keyspace]time.Time
}

func (k *knownInputs) of(ks *keyspace.Keyspace) *inputs {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.latest[ks]
}

// learn takes an analysis, unless the stream has met DDL since it began. One that begins later sees that DDL, since the
// server holds its lock on the table from before it logs it until it shows.
func (k *knownInputs) learn(ks *keyspace.Keyspace, in *inputs, began time.Time) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.latest == nil {
		k.latest, k.outdated = map[*keyspace.Keyspace]*inputs{}, map[*keyspace.Keyspace]time.Time{}
	}
	if began.After(k.outdated[ks]) {
		k.latest[ks] = in
	}
}

// outdate holds until the next inspection, which a resync brings on within seconds.
func (k *knownInputs) outdate(ks *keyspace.Keyspace) {
	if ks.Query == "" { // its inputs are its blocks
		return
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	in := *k.latest[ks]
	in.outdated = true
	k.latest[ks], k.outdated[ks] = &in, time.Now()
}
