package wal

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/problem"
	"github.com/cache-stoker/stoker/internal/source/budget"
	"github.com/cache-stoker/stoker/internal/source/catalog"
	"github.com/cache-stoker/stoker/internal/source/postgres"
	"github.com/cache-stoker/stoker/internal/source/reads"
)

// Stoker only prints the SQL for a publication, and never FOR ALL TABLES: once a table with no replica identity is in one,
// the app's UPDATE and DELETE of it fail.

// publication is what the server says of it, and the SQL that it still needs.
type publication struct {
	name        string // for SQL
	version     int
	exists      bool
	sendsAll    bool                // kinds of change
	sendsStored bool                // generated columns
	tables      map[reads.Name]bool // whether each is sent with all its rows and columns

	mu      sync.Mutex
	first   []string // the statements that have to come before any table is added
	lacking []string // the tables to add
}

func (l *Log) readPublication(ctx context.Context, version int) (*publication, error) {
	var rows []struct {
		Schema, Table string
		SendsAll      bool `db:"sends_all"`
		SendsStored   bool `db:"sends_stored"`
		Whole         bool
	}
	// Filters of rows and columns came with PostgreSQL 15, and generated columns with 18.
	err := l.server.Ask(ctx, budget.Refresh, &rows, `SELECT COALESCE(schemaname, '') AS schema, COALESCE(tablename, '') AS table,
			pubinsert AND pubupdate AND pubdelete AND pubtruncate AS sends_all, COALESCE(to_jsonb(p)->>'pubgencols', '') = 's' AS sends_stored,
			NOT EXISTS (SELECT FROM pg_publication_rel r JOIN pg_class c ON c.oid = prrelid JOIN pg_namespace n ON n.oid = relnamespace
				WHERE prpubid = p.oid AND nspname = schemaname AND relname = tablename
				AND COALESCE(to_jsonb(r)->>'prqual', to_jsonb(r)->>'prattrs') IS NOT NULL) AS whole
		FROM pg_publication p LEFT JOIN pg_publication_tables USING (pubname) WHERE pubname = $1`, l.publication)
	p := &publication{name: postgres.Quote(l.publication), version: version, tables: map[reads.Name]bool{}}
	for _, row := range rows {
		p.exists, p.sendsAll, p.sendsStored = true, row.SendsAll, row.SendsStored
		p.tables[reads.Name{Schema: row.Schema, Table: row.Table}] = row.Whole
	}
	return p, err
}

// fault says why the publication cannot be read, or returns nil. Call it after cover has seen every keyspace, so that
// its SQL names all their tables.
func (p *publication) fault() error {
	switch {
	case !p.exists:
		create := "CREATE PUBLICATION " + p.name
		if p.lacking != nil {
			create += " FOR TABLE " + strings.Join(distinct(p.lacking), ", ")
		}
		return problem.New("there is no publication %s; as the tables' owner, run: %s", p.name, statements(append(distinct(p.first), create)))
	case !p.sendsAll:
		return problem.New("the publication %s leaves out some kinds of change; make another for Stoker, and name it in the setting publication", p.name)
	default:
		return nil
	}
}

func distinct(all []string) []string { return slices.Compact(slices.Sorted(slices.Values(all))) }

func statements(all []string) string { return strings.Join(all, "; ") + ";" }

// table is one that a block matches, or a partition or a child of it.
type table struct {
	OID, Parent           string
	RootSchema, RootTable string // of the one that is matched
	Schema, Table         string
	Kind                  string
	Logged, Full          bool
	Identity, Generated   postgres.Names // columns
	Virtual               postgres.Names // those of the generated ones that are not stored
}

func (t table) name() reads.Name { return reads.Name{Schema: t.Schema, Table: t.Table} }
func (t table) quoted() string   { return postgres.Quote(t.Schema) + "." + postgres.Quote(t.Table) }

const tree = `WITH RECURSIVE tree(rootschema, roottable, oid, parent) AS (
		SELECT nspname, relname, c.oid, 0::oid FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace` + postgres.WhereLike + `
		UNION SELECT rootschema, roottable, inhrelid, inhparent FROM tree JOIN pg_inherits ON inhparent = oid)
	SELECT tree.*, nspname AS schema, relname AS table, relkind AS kind, relpersistence = 'p' AS logged, relreplident = 'f' AS full,
		(SELECT json_agg(attname) FROM pg_index JOIN pg_attribute ON attrelid = indrelid AND attnum = ANY ((indkey::int2[])[0:indnkeyatts - 1])
			WHERE indrelid = c.oid AND indimmediate AND (relreplident = 'd' AND indisprimary OR relreplident = 'i' AND indisreplident)) AS identity,
		(SELECT json_agg(attname) FROM pg_attribute WHERE attrelid = c.oid AND attgenerated <> '' AND NOT attisdropped) AS generated,
		(SELECT json_agg(attname) FROM pg_attribute WHERE attrelid = c.oid AND attgenerated = 'v' AND NOT attisdropped) AS virtual
	FROM tree JOIN pg_class c USING (oid) JOIN pg_namespace n ON n.oid = relnamespace ORDER BY 1, 2, parent, relname`

// treesOf returns the tables that a block matches, each before its partitions and children.
func (l *Log) treesOf(ctx context.Context, t *budget.Ticket, block keyspace.FollowedTable) (trees [][]table, err error) {
	var all []table
	err = l.server.Select(ctx, t, &all, tree, catalog.Like(block.Schema), catalog.Like(block.Name))
	for _, one := range all {
		if !block.Matches(one.RootSchema, one.RootTable) {
			continue
		}
		if one.Parent == "0" {
			trees = append(trees, nil)
		}
		trees[len(trees)-1] = append(trees[len(trees)-1], one)
	}
	return trees, err
}

// cover adds the stream's gaps to a keyspace's coverage, and has its tables' definitions watched.
func (l *Log) cover(ctx context.Context, t *budget.Ticket, ks *keyspace.Keyspace, c *catalog.Coverage, p *publication, began time.Time) error {
	blocks := slices.Clone(c.Tables)
	for _, name := range c.Names {
		if !slices.ContainsFunc(blocks, func(b keyspace.FollowedTable) bool { return b.Matches(name.Schema, name.Table) }) {
			blocks = append(blocks, keyspace.FollowedTable{Schema: name.Schema, Name: name.Table})
		}
	}
	var oids, unsent []string
	needsNumbers := l.server.NeedsOldNumbers(ctx, t, ks)
	for i, block := range blocks {
		trees, err := l.treesOf(ctx, t, block)
		if err != nil {
			return err
		}
		for _, tree := range trees {
			oids = append(oids, tree[0].OID)
			if isView := tree[0].Kind == "v" || tree[0].Kind == "m"; isView || i >= len(c.Tables) {
				continue
			}
			if !p.sends(tree) {
				unsent = append(unsent, tree[0].OID)
			}
			c.AddGap(p.gapIn(tree, block, needsNumbers))
		}
	}
	l.definitions.set(ks, oids, fmt.Sprint(unsent), c, began)
	return nil
}

// sends reports whether each table that holds rows is published whole, under its own name or a parent's.
func (p *publication) sends(tree []table) bool {
	var isSent func(table) bool
	isSent = func(t table) bool {
		parent := slices.IndexFunc(tree, func(other table) bool { return other.OID == t.Parent })
		return p.tables[t.name()] || parent >= 0 && tree[parent].Kind == "p" && isSent(tree[parent])
	}
	return !slices.ContainsFunc(tree, func(t table) bool { return t.Kind != "p" && !isSent(t) })
}

// gapIn says why some changes to a table would not lead to their keys, with the SQL that cures it. Only a row's old
// numbers tell a copy of them from a counter.
func (p *publication) gapIn(tree []table, block keyspace.FollowedTable, needsNumbers bool) problem.Problem {
	root := tree[0]
	isFollowed := func(column string) bool {
		return slices.ContainsFunc(block.Columns, func(name string) bool { return strings.EqualFold(name, column) })
	}
	var identities []string
	for _, t := range tree {
		identifies := slices.DeleteFunc(slices.Clone(t.Identity), func(c string) bool { return !isFollowed(c) })
		lacksID := t.Identity == nil || len(identifies) < len(block.Columns)
		needsFull := !t.Full && (lacksID || needsNumbers)
		unsent := t.Generated
		if p.sendsStored {
			unsent = t.Virtual
		}
		// Since PostgreSQL 18, a published table takes no UPDATE if its identity has a generated column that is not published.
		refusesFull := p.version >= 180000 && unsent != nil
		needsIndex := t.Full || lacksID || slices.ContainsFunc(unsent, func(c string) bool { return slices.Contains(t.Identity, c) })
		switch {
		case t.Kind == "f" || !t.Logged:
			return problem.New("the table %s is foreign or unlogged, so its changes are not in the log; poll it with changed_at", t.quoted())
		case slices.ContainsFunc(unsent, isFollowed):
			return problem.New("the column that leads from the table %s to keys is generated, so the stream leaves it out; follow another, or poll with changed_at", t.quoted())
		case t.Kind == "p":
		case refusesFull && needsIndex:
			return problem.New("the table %s has a generated column, so publishing it with a full replica identity would make the app's updates fail; "+
				"first give it REPLICA IDENTITY USING INDEX, of a unique index with %q and no generated column, or poll with changed_at", t.quoted(), block.Columns)
		case refusesFull && needsFull:
			return problem.New("the table %s has a generated column, so the stream cannot have its old numbers, and a cached one cannot be told from a counter; "+
				"name the keyspace's counters, as with counters = []", t.quoted())
		case needsFull:
			identities = append(identities, "ALTER TABLE "+t.quoted()+" REPLICA IDENTITY FULL")
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.first = append(p.first, identities...)
	var later string
	if root.Kind == "p" && identities != nil {
		later = " and give each later partition that identity as it is made"
	}
	_, listed := p.tables[root.name()]
	switch {
	case root.Kind == "p" && root.Identity == nil && !p.sends(tree):
		return problem.New("the partitioned table %s has no primary key, so publishing it would make the app's updates of each new partition fail; "+
			"give it one, or poll with changed_at", root.quoted())
	case listed && !p.tables[root.name()]:
		return problem.New("the publication %s has only some rows or columns of the table %s; add the table to it with no filter", p.name, root.quoted())
	case !p.sends(tree):
		p.lacking = append(p.lacking, root.quoted())
		return problem.New("the publication %s lacks the table %s; as its owner, run: %s%s", p.name, root.quoted(),
			statements(append(identities, "ALTER PUBLICATION "+p.name+" ADD TABLE "+p.toAdd(tree))), later)
	case identities != nil && needsNumbers:
		return problem.New("the stream lacks the old numbers of the table %s, so a cached one cannot be told from a counter, and stays; "+
			"name the keyspace's counters, as with counters = [], or as the table's owner, run: %s%s", root.quoted(), statements(identities), later)
	case identities != nil:
		return problem.New("the replica identity of the table %s lacks %q, so the keys of a row that is moved or deleted are not known; as its owner, run: %s%s",
			root.quoted(), block.Columns, statements(identities), later)
	default:
		return problem.Problem{}
	}
}

// toAdd names a table or, if it is published, the children that it has gained since. Partitions need no adding.
func (p *publication) toAdd(tree []table) string {
	if !p.tables[tree[0].name()] {
		return tree[0].quoted()
	}
	var names []string
	for _, t := range tree {
		if !p.tables[t.name()] {
			names = append(names, "ONLY "+t.quoted())
		}
	}
	return strings.Join(names, ", ")
}
