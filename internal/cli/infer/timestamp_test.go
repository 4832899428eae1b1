package infer_test

import (
	"testing"

	"github.com/cache-stoker/stoker/internal/cli/infer"
	"github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/internal/testenv"
)

func TestATimestampIsDraftedAsTheAppReadsIt(t *testing.T) {
	t.Parallel()
	db := testenv.DatabaseOn(t, testenv.MySQL(t, "--default-time-zone=-03:00"))
	r := testenv.With(t, db, redisconn.Standalone, unused)
	db.Do("CREATE TABLE sale (id INT PRIMARY KEY, paid TIMESTAMP(3) NULL, due DATETIME)")
	db.Do("INSERT INTO sale VALUES (1, '2029-12-31 21:00:00.125', '2030-01-01 09:00:00')")
	var samples []sample
	for _, c := range []struct {
		name, zone, entry string
		settings          []string
	}{
		{
			name: "its instant, beside a DATETIME in the app's zone", entry: `{"id":1,"paid":1893456000125,"due":1893456000000}`,
			settings: []string{"`id`, `paid`, `due` FROM", `time_zone = "Asia/Tokyo"`},
		},
		{
			name: "the printed time, taken to be in the app's zone", entry: `{"id":1,"paid":1893412800125}`,
			settings: []string{"CAST(`paid` AS DATETIME(3))", `time_zone = "Asia/Tokyo"`},
		},
		{
			name: "its instant with the app's offset", entry: `{"id":1,"paid":"2030-01-01T09:00:00.125+09:00"}`,
			settings: []string{"`id`, `paid` FROM", `time_zone = "Asia/Tokyo"`},
		},
		{
			name: "its instant on the app's clock", entry: `{"id":1,"paid":"2030-01-01T09:00:00.125"}`,
			settings: []string{"`id`, `paid` FROM", `time_zone = "Asia/Tokyo"`},
		},
		{name: "the printed time", entry: `{"id":1,"paid":"2029-12-31T21:00:00.125"}`, settings: []string{"`id`, `paid` FROM"}},
		{name: "the printed time, though the zone is known", zone: "Asia/Tokyo", entry: `{"id":1,"paid":"2029-12-31T21:00:00.125"}`},
		{name: "the printed time as a value", zone: "Asia/Tokyo", entry: `2029-12-31 21:00:00.125`},
		{name: "built from its instant", entry: `["a.Sale",{"id":1,"paid":["java.util.Date",1893456000125]}]`},
		{name: "built from the printed time", entry: `["a.Sale",{"id":1,"paid":["java.util.Date",1893412800125]}]`},
		{name: "built on the app's clock", entry: `["a.Sale",{"id":1,"paid":[2030,1,1,9,0,0,125000000]}]`},
		{name: "built with the app's offset", entry: `["a.Sale",{"id":1,"paid":"2030-01-01T09:00:00.125000+09:00"}]`},
	} {
		guesses := map[byte]string{'{': "null_marker nulls", '[': "null_marker query", '2': "null_marker"}[c.entry[0]]
		samples = append(samples, sample{
			name: c.name, table: "sale", key: "sale:<id>", with: func(o *infer.Options) { o.Zone = c.zone },
			entries: map[string]any{"sale:1": c.entry}, settings: c.settings, guesses: guesses,
		})
	}
	allMatch(t, r, samples)
}
