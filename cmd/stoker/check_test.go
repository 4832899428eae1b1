package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cache-stoker/stoker/internal/cli/check"
	"github.com/cache-stoker/stoker/internal/testenv"
)

func checked(t *testing.T, out string) (report struct {
	Problems, Warnings int
	Findings           []check.Finding
}) {
	t.Helper()
	testenv.Must(t, json.NewDecoder(strings.NewReader(out)).Decode(&report))
	return report
}

func TestCheckFailsOnAProblemButNotOnAWarning(t *testing.T) {
	t.Parallel()
	r := testenv.New(t, products(`ttl = "1h"`))
	contains(t, stoker(t, r.Path, exitFailed, "check"), "PROBLEM", "product query", "cure: correct the table's name", "Problems: 1.")
	r.Products(2)
	if report := checked(t, stoker(t, r.Path, exitDone, "check", "--json")); report.Problems != 0 || report.Warnings == 0 {
		t.Errorf("%+v", report)
	}
}

func TestAnInstalledConfigurationIsCheckedForItsService(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	path := filepath.Join(dir, "config.hcl")
	configure := func(dsn string) {
		testenv.Must(t, os.WriteFile(path, []byte("mysql { dsn = "+dsn+" }\n"+products(`ttl = "1h"`)), 0o600))
	}
	configure(`"root@unix(/tmp/mysql.sock)/shop"`)
	contains(t, stoker(t, path, exitDone, "check", "--offline"), "Warnings: 0.")

	testenv.Must(t, os.WriteFile(filepath.Join(dir, "stoker.env"), nil, 0o600))
	contains(t, stoker(t, path, exitDone, "check", "--offline"),
		`cannot connect to "/tmp/mysql.sock", since its sandbox hides /tmp`, `cannot read "`+path)
	configure(`env("STOKER_TEST_UNSET")`)
	contains(t, stoker(t, path, exitMisused, "status"), "set -a && . "+dir+"/stoker.env")
}

func TestCheckOfflineAsksNoServer(t *testing.T) {
	t.Parallel()
	config := unreachable(t, products(`ttl = "1h"`))
	contains(t, stoker(t, config, exitDone, "check", "--offline"), "valid, with 1 keyspace")
	out := stoker(t, config, exitFailed, "check")
	if contains(t, out, "Problems: 2."); strings.Contains(out, "hunter2") {
		t.Error(out)
	}
}

func TestCheckNamesAFailedServerOnce(t *testing.T) {
	t.Parallel()
	out := stoker(t, unreachable(t, products(`ttl = "1h"`)), exitFailed, "check")
	if contains(t, out, "PROBLEM  redis ", "PROBLEM  mysql "); strings.Contains(out, "redis: ") || strings.Contains(out, "mysql: ") {
		t.Error(out)
	}
}

func TestCheckGivesABadConfigAsJSONToo(t *testing.T) {
	t.Parallel()
	config := writeConfig(t, "mysql { dsn = \"app@tcp(db)/shop\" }\n"+products(`ttl = "soon"`, `mod = "ttl"`))
	report := checked(t, stoker(t, config, exitMisused, "check", "--json"))
	if report.Problems != 2 || report.Findings[1].Cure != `did you mean "mode"?` {
		t.Errorf("%+v", report)
	}
}
