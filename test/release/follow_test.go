package release

import (
	bytecodec "encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/cache-stoker/stoker/internal/testenv"
)

// moveFollowersHere sets the stored positions to the end of a private MySQL's binlog, as if they had been
// recorded there. It changes only values, in the release's own layout.
func (w *world) moveFollowersHere() {
	t := w.t
	t.Helper()
	var version, server, base string
	testenv.Must(t, w.db.QueryRow("SELECT @@version, @@log_bin_basename").Scan(&version, &base))
	identity := "SELECT @@server_uuid"
	if strings.Contains(version, "MariaDB") {
		identity = "SELECT CONCAT(@@GLOBAL.server_id, '@', @@hostname, ':', @@port)"
	}
	testenv.Must(t, w.db.Get(&server, identity))
	files, err := filepath.Glob(base + ".[0-9]*")
	if err != nil || len(files) == 0 {
		t.Fatalf("found no binlog at %s: %v", base, err)
	}
	file := files[len(files)-1]
	log, err := os.ReadFile(file)
	testenv.Must(t, err)
	created := bytecodec.LittleEndian.Uint32(log[4:]) // the time of the first event, after the magic number

	for _, key := range w.keys("stoker:*:follow") {
		stored := w.value(key)
		for member, value := range map[string]any{"server": server, "file": filepath.Base(file), "offset": len(log), "created": int(created)} {
			stored = regexp.MustCompile(`"`+member+`":[^,}]+`).ReplaceAllLiteralString(stored, fmt.Sprintf("%q:%#v", member, value))
		}
		w.set(key, stored)
	}
}

func TestStoredFollowersAndResyncsAreShown(t *testing.T) {
	eachRelease(t, v2, func(t *testing.T, r release) {
		w := storedWorld(t, r)
		status := w.json(0, "status")
		stored := gjson.Parse(w.value("stoker:{customer}:follow"))
		customer := keyspaceIn(status, "customer").Get("follow")
		expect(t, customer, map[string]string{
			"file": stored.Get("position.file").Raw, "offset": stored.Get("position.offset").Raw,
			"events": stored.Get("events").Raw, "keys": "1", "resyncs": "1", "state": `"paused"`,
		})
		if lag := customer.Get("lag_seconds"); lag.Float() <= 0 || lag.Float() > time.Hour.Seconds() {
			t.Errorf("the lag is %s, want the time since the release's daemon stopped", lag.Raw)
		}

		done := jobIn(status, "customer", "resync")
		expect(t, done, map[string]string{"due": `""`, "last.done": "3"})
		within(t, "the last resync", done.Get("last.began"), -time.Hour, time.Minute)
		if pending := jobIn(status, "account", "resync"); !strings.Contains(pending.Get("due").String(), "TRUNCATE") {
			t.Errorf("the resync of account is %s, want it due for the TRUNCATE", pending.Raw)
		}
	})
}

func TestFollowerGoesOnFromItsStoredRecord(t *testing.T) {
	eachRelease(t, v2, func(t *testing.T, r release) {
		w := privateWorld(t, r)
		w.load("redis.txt", 0)
		w.moveFollowersHere()
		w.remove("stoker:{legacy}:follow") // Only the followed set now tells this loss from a first start.
		w.sql("UPDATE customer SET name = 'Di' WHERE id = 1", "UPDATE category SET name = 'Cha'")
		w.run(0, "resume")
		w.start("run")

		testenv.Eventually(t, "the changes from before the start to be applied", func() bool {
			return w.value("customer:1") == `{"id":1,"name":"Di"}` && w.value("listing:2") == `{"id":2,"title":"Black","category":"Cha"}`
		})
		var status gjson.Result
		testenv.Eventually(t, "the followers to save their records", func() bool {
			status = w.json(0, "status")
			keys := func(name string) int64 { return keyspaceIn(status, name).Get("follow.keys").Int() }
			return keys("customer") > 1 && keys("listing") > 0 && keyspaceIn(status, "legacy").Get("follow.file").String() != ""
		})
		for name, resyncs := range map[string]string{"customer": "1", "listing": "0", "legacy": "1"} { // customer's is the stored one
			t.Run(name, func(t *testing.T) { expect(t, keyspaceIn(status, name), map[string]string{"follow.resyncs": resyncs}) })
		}
	})
}
