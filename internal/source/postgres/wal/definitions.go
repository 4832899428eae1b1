package wal

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/source/budget"
	"github.com/cache-stoker/stoker/internal/source/catalog"
)

// The stream has no DDL. Nothing is sent when a column is rewritten, a partition is dropped or attached, a view is replaced, or
// a table is made again and so leaves the publication. So the catalog is watched instead.

// definitions is what the catalog last said of each keyspace's tables and views.
type definitions struct {
	mu      sync.Mutex
	of      map[*keyspace.Keyspace]definition
	changed keyspace.Set
}

type definition struct {
	oids     []string
	unsent   string // those of the tables that the publication leaves out
	compared string // all that and the tables' digests, as they last were; "" at first

	analysis  *catalog.Coverage // says which columns the query reads; nil from a change until the next inspection
	changedAt time.Time         // when the last change was noticed
}

// set takes what an inspection has found. One that began before the last change may have analysed the old query.
func (d *definitions) set(ks *keyspace.Keyspace, oids []string, unsent string, analysis *catalog.Coverage, began time.Time) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.of == nil {
		d.of = map[*keyspace.Keyspace]definition{}
	}
	def := d.of[ks]
	def.oids, def.unsent = distinct(oids), unsent
	if began.After(def.changedAt) {
		def.analysis = analysis
	}
	d.of[ks] = def
}

func (d *definitions) analysisOf(ks *keyspace.Keyspace) *catalog.Coverage {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.of[ks].analysis
}

func (d *definitions) takeChanged() (changed keyspace.Set) {
	d.mu.Lock()
	defer d.mu.Unlock()
	changed, d.changed = d.changed, nil
	return changed
}

// digests has a row for each table or view, of all that could change its rows or stop them from being sent. A rewrite or a
// TRUNCATE gives a table another file, as VACUUM FULL does too.
const digests = `WITH RECURSIVE tree(root, oid) AS (
		SELECT oid, oid FROM unnest($1::oid[]) oid UNION SELECT root, inhrelid FROM tree JOIN pg_inherits ON inhparent = oid
	), publication AS (SELECT oid, xmin FROM pg_publication WHERE pubname = $2)
	SELECT root, md5(string_agg(concat_ws(' ', c.oid, relfilenode, relnamespace, relname, (SELECT xmin FROM publication),
		(SELECT string_agg(concat_ws(' ', attname, atttypid, atttypmod), ',' ORDER BY attnum) FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0),
		(SELECT xmin FROM pg_rewrite WHERE ev_class = c.oid AND rulename = '_RETURN'),
		(SELECT oid FROM pg_publication_rel WHERE prrelid = c.oid AND prpubid = (SELECT oid FROM publication))
	), ',' ORDER BY c.oid)) AS digest
	FROM tree CROSS JOIN LATERAL (SELECT * FROM pg_class WHERE oid = tree.oid OFFSET 0) c GROUP BY root`

// compareDefinitions notes the keyspaces whose definitions are not as they were, for the stream to have resynced.
func (l *Log) compareDefinitions(ctx context.Context) error {
	d := &l.definitions
	d.mu.Lock()
	asked := maps.Clone(d.of)
	d.mu.Unlock()
	var oids []string
	for _, def := range asked {
		oids = append(oids, def.oids...)
	}
	var rows []struct{ Root, Digest string }
	if err := l.server.Ask(ctx, budget.Hot, &rows, digests, "{"+strings.Join(oids, ",")+"}", l.publication); err != nil {
		return fmt.Errorf("reading the tables' definitions: %w", err)
	}
	byOID := map[string]string{}
	for _, row := range rows {
		byOID[row.Root] = row.Digest
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	for ks, def := range asked {
		now := "-" + def.unsent
		for _, oid := range def.oids {
			now += byOID[oid]
		}
		latest := d.of[ks]
		if latest.compared != "" && latest.compared != now {
			latest.analysis, latest.changedAt = nil, time.Now()
			if !slices.Contains(d.changed, ks) {
				d.changed = append(d.changed, ks)
			}
		}
		latest.compared = now
		d.of[ks] = latest
	}
	return nil
}
