package audit_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/cache-stoker/stoker/internal/testenv"
	"github.com/cache-stoker/stoker/internal/worker/audit"
)

func TestAuditsShareOneScanAndFailByThemselves(t *testing.T) {
	t.Parallel()
	like := func(name, table string) string {
		return strings.NewReplacer(`"product"`, `"`+name+`"`, "product:", name+":", "FROM product", "FROM "+table).Replace(products) + "\n"
	}
	r, ctx := testenv.New(t, like("a", "product")+like("b", "missing")+like("c", "product")), t.Context()
	r.Products(3)
	set(t, r, map[string]string{
		"a:1": `{"id":1,"name":"p1"}`, "a:2": `{"id":2,"name":"p2"}`, "b:1": "{}", "c:1": `{"id":1,"name":"old"}`, "d:1": "{}",
	})
	var all []audit.Options
	for _, ks := range r.Config.All {
		all = append(all, audit.Options{Store: r.Store, Source: r.MySQL.Table(ks), Keyspace: ks, MaxDuty: 1})
	}
	var got [][4]any
	audit.RunAll(ctx, all, func(_ int, report audit.Report, err error) {
		got = append(got, [4]any{report.Cached, report.Matching, report.Stale, err != nil})
	})
	if want := [][4]any{{2, 2, 0, false}, {1, 0, 0, true}, {1, 0, 1, false}}; !slices.Equal(got, want) {
		t.Errorf("cached, matching, stale and failed are %v, want %v", got, want)
	}
	if stats := r.App.Info(ctx, "commandstats").Val(); !strings.Contains(stats, "cmdstat_scan:calls=1,") {
		t.Errorf("want one SCAN:\n%s", stats)
	}
}
