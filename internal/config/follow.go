package config

import (
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/cache-stoker/stoker/internal/keyspace"
)

func readFollow(s *section, k *keyspace.Keyspace, hasQuery bool) *keyspace.Follow {
	action := s.get("action")
	f := &keyspace.Follow{Delete: either(action, k.AppWrites(), "refresh", "delete"), ChangedAt: bareName(s.get("changed_at").name(""))}
	if k.AppWrites() && !f.Delete {
		action.reject("refresh", "an app fills only a key that is missing; remove action, and a changed key is deleted and then requested")
	}
	for _, b := range s.all("table") {
		name := strings.Join(b.Labels, " ")
		block := s.p.open(strings.TrimSuffix(s.pathOf("table."+name), "."), b.Body, b.TypeRange.Start)
		table, err := parseTableName(name)
		switch {
		case len(b.Labels) != 1:
			block.fail(`it needs one name; write it like table "product" {}`)
		case err != nil:
			block.fail("%s is not a table's name; %v", show(name), err)
		}
		readTableKeys(block, &table, k.Keys)
		table.Except, table.Watch = readExcept(block, table), readWatch(block.get("watch").onlyIf(f.ChangedAt == "", "the log, and not with changed_at"))
		table.ChangedAt = bareName(block.get("changed_at").onlyIf(f.ChangedAt != "", "changed_at in the follow block").name(""))
		f.Tables = append(f.Tables, table)
	}
	if s.present && (f.Delete || k.Loader != nil) && !hasQuery && f.Tables == nil {
		s.fail(`with no query, it has to name the tables; add a block like table "product" {}`)
	}
	return ifPresent(s, f)
}

var tableName = regexp.MustCompile("^(?:(`[^`]+`|[^.`]+)\\.)?(`[^`]+`|[^.`]+)$")

func parseTableName(text string) (keyspace.FollowedTable, error) {
	m := tableName.FindStringSubmatch(text)
	if m == nil || strings.ContainsFunc(text, invisible) || strings.TrimSpace(text) != text {
		return keyspace.FollowedTable{}, errors.New(`write it like "product" or "shop.product", with no space or invisible character around it`)
	}
	t := keyspace.FollowedTable{Schema: strings.Trim(m[1], "`"), Name: strings.Trim(m[2], "`")}
	if strings.ContainsAny(strings.TrimSuffix(t.Schema, "*")+strings.TrimSuffix(t.Name, "*"), "*%") {
		return t, errors.New(`for shards, end it in *, like "orders_*"`)
	}
	return t, nil
}

// readTableKeys reads how a changed row leads to its keys.
func readTableKeys(s *section, t *keyspace.FollowedTable, keys keyspace.Template) {
	columns, ids := s.get("columns").onlyIf(!keys.Single(), "an <id> in key"), s.get("ids").onlyIf(!keys.Single(), "an <id> in key")
	names := bareNames(columns)
	switch {
	case !columns.ok():
	case ids.ok():
		columns.fail("ids already says how to find the keys; keep one of the two")
	case len(names) == len(keys.Parts()) && !slices.Contains(names, ""):
		t.Columns = names
	case keys.Composite():
		columns.fail(`it must name a column for each part of the key, in order, like ["%s"]; if the table holds only some, use ids to select them all`,
			strings.Join(keys.Parts(), `", "`))
	default:
		columns.fail(`it must name the one column that holds the key's id, like ["product_id"]`)
	}
	if text := ids.text(""); ids.ok() {
		column, query, err := parseIDsQuery(text, s.p.sql)
		if err != nil {
			ids.fail("%v", err)
		}
		t.Columns, t.IDs = []string{column}, query
	}
}

// bareNames reads a list of names, which may be in quotes.
func bareNames(v *setting) []string {
	names := v.list(nil)
	for i, name := range names {
		names[i] = bareName(name)
	}
	return names
}

func bareName(name string) string { return strings.Trim(name, "`\" ") }

func readWatch(watch *setting) []string {
	names := bareNames(watch)
	if watch.ok() && (names == nil || slices.Contains(names, "")) {
		watch.fail(`it must name the columns that the values depend on, like ["name", "price"]`)
	}
	return names
}

func readExcept(s *section, t keyspace.FollowedTable) []string {
	except := s.get("except").onlyIf(strings.HasSuffix(t.Name, "*"), "a table's name that ends in *")
	names := bareNames(except)
	for _, name := range names {
		fits := t.Matches(t.Schema, name) && !strings.Contains(strings.TrimSuffix(name, "*"), "*")
		if except.ok() && (!fits || strings.EqualFold(name, t.Name)) {
			except.fail(`%s is not some of the block's tables; write names with no database, which may end in *, like "order_item_*" for "order_*"`, show(name))
		}
	}
	return names
}
