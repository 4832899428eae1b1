//go:build systemd

package systemd

import (
	"fmt"
	"strings"
	"testing"
)

const (
	config  = "/etc/stoker/config.hcl"
	secrets = "/etc/stoker/stoker.env"

	status   = "systemctl show --property=ActiveState,StatusText stoker"
	mainPID  = "systemctl show --property=MainPID --value stoker"
	warnings = "journalctl --quiet --unit=stoker --priority=warning --output=cat"
	upgrade  = "dpkg --install /stoker.deb"
	source   = "set -a && . " + secrets + " && set +a"
)

const install = `
dpkg --install /stoker.deb
systemctl start mariadb redis-server
mariadb -e "CREATE DATABASE shop; CREATE TABLE shop.product (id INT PRIMARY KEY, name TEXT);
	INSERT INTO shop.product VALUES (1, 'tea');
	CREATE USER stoker@localhost IDENTIFIED BY 'right'; GRANT SELECT ON shop.* TO stoker@localhost"
echo "STOKER_MYSQL_DSN='stoker:right@tcp(127.0.0.1:3306)/shop'" >>/etc/stoker/stoker.env
cat >>/etc/stoker/config.hcl <<'END'
keyspace "product" {
  key   = "product:<id>"
  query = "SELECT id, name FROM product"
  ttl   = "1h"
  format { preset = "plain" }
  prewarm {}
}
END
cp -a /etc/stoker /good`

// The steps share one guest, since a boot takes long. Each finds the daemon running on the good configuration.
func TestTheService(t *testing.T) {
	g := boot(t)
	g.run(install, "systemctl enable --now stoker")
	g.run(status, "ActiveState=inactive")
	g.run("systemctl enable --now stoker")
	g.works()

	for _, step := range []struct {
		name string
		test func(guest)
	}{
		{"commands in a new shell", testNewShell},
		{"reload", testReload},
		{"upgrade", testUpgrade},
		{"bad configuration", testBadConfiguration},
		{"sandbox", testSandbox},
		{"wrong password", testWrongPassword},
		{"crash", testCrash},
		{"watchdog", testWatchdog},
		{"reboot", testReboot},
	} {
		t.Run(step.name, func(t *testing.T) {
			g := g
			g.t = t
			defer g.restore()
			step.test(g)
		})
	}
}

func (g guest) restore() {
	if g.t.Failed() {
		log, _ := g.try("journalctl --unit=stoker --lines=30")
		g.t.Log(log)
	}
	g.run("cp /good/* /etc/stoker; systemctl reset-failed stoker; systemctl restart stoker; journalctl --rotate --vacuum-time=1us")
}

// works empties Redis, and waits for the daemon to fill it again.
func (g guest) works() {
	g.t.Helper()
	g.run("redis-cli flushall")
	g.await("redis-cli get product:1", `"name":"tea"`)
}

func (g guest) edit(file, from, to string) {
	g.t.Helper()
	g.run(fmt.Sprintf("grep -q '%s' %s; sed -i 's|%[1]s|%[3]s|' %[2]s", from, file, to))
}

func (g guest) stillRuns(pid string) {
	g.t.Helper()
	if now := g.run(mainPID); now != pid {
		g.t.Fatalf("the daemon was process %s, and is now %s", pid, now)
	}
}

// replaces waits until another daemon has taken the place of one.
func (g guest) replaces(pid string) {
	g.t.Helper()
	g.await(fmt.Sprintf("test ! -e /proc/%s; %s", pid, status), "ActiveState=active")
}

func testNewShell(g guest) {
	g.run("! stoker status", source)
	g.run(source+"; stoker status", "product")
	g.run("redis-cli del product:1; systemctl start stoker-prewarm@product; redis-cli get product:1", "tea")
}

func testReload(g guest) {
	pid := g.run(mainPID)
	g.edit(config, `key   = "product:<id>"`, `key = "item:<id>"`)
	g.run("systemctl reload stoker")
	g.await("redis-cli get item:1", "tea")
	g.stillRuns(pid)
	if log := g.run(warnings); strings.Contains(log, "[INFO]") {
		g.t.Errorf("among the warnings:\n%s", log)
	}
}

func testUpgrade(g guest) {
	pid := g.run(mainPID)
	g.edit(config, "FROM product", "FROM nowhere")
	g.run("systemctl reload stoker")
	g.await(status, "was refused")
	g.run(upgrade, "keeps running", "last reload was refused")
	g.edit(config, "prewarm {}", "prewram {}")
	g.run(upgrade, "keeps running", `did you mean "prewarm"`)
	g.stillRuns(pid)

	g.run("cp /good/config.hcl /etc/stoker; systemctl reload stoker")
	g.await("journalctl --unit=stoker", "reloaded: keyspaces=1")
	g.run(upgrade)
	g.replaces(pid)
	g.works()
}

func testBadConfiguration(g guest) {
	g.edit(config, "prewarm {}", "prewram {}")
	g.run("! systemctl restart stoker")
	g.await(warnings, `did you mean "prewarm"`)
	g.run(status, "ActiveState=failed")
	g.run("! systemctl start stoker-prewarm@product")
	g.await("journalctl --identifier=stoker-prewarm --priority=warning", `did you mean "prewarm"`)
}

func testSandbox(g guest) {
	const check = "stoker check --offline"
	g.run(`mkdir -m 700 /etc/stoker/credentials; umask 077
		echo 'stoker:right@tcp(127.0.0.1:3306)/shop' | tee /etc/stoker/dsn /etc/stoker/credentials/dsn`)
	g.edit(config, `env("STOKER_MYSQL_DSN")`, `file("dsn")`)
	g.run(check, `cannot read "/etc/stoker/dsn"`, "mode 600", "LoadCredential")
	g.run("! systemctl restart stoker")
	g.await(warnings, "permission denied")

	// The cure that it names.
	g.edit(config, `file("dsn")`, `file("${env("CREDENTIALS_DIRECTORY", "/etc/stoker/credentials")}/dsn")`)
	g.run(check, "Warnings: 0.")
	g.run(`mkdir /etc/systemd/system/stoker.service.d; cd /etc/systemd/system/stoker.service.d
		printf '[Service]\nLoadCredential=dsn:/etc/stoker/credentials/dsn\n' >override.conf
		systemctl daemon-reload; systemctl restart stoker`)
	g.works()

	g.run("cp /good/config.hcl /etc/stoker; ln -s /run/mysqld/mysqld.sock /tmp/mysql.sock")
	g.edit(secrets, "right@tcp(127.0.0.1:3306)", "right@unix(/tmp/mysql.sock)")
	g.run(source+"; "+check, `cannot connect to "/tmp/mysql.sock"`)
	g.run("systemctl restart stoker")
	g.await(status, "not yet logged in to mysql", "no such file")
}

func testWrongPassword(g guest) {
	g.edit(secrets, ":right@", ":wrong@")
	g.run("systemctl restart stoker")
	g.await(status, "not yet logged in to mysql", "Access denied")
	g.edit(secrets, ":wrong@", ":right@")
	g.run("systemctl reload stoker")
	g.await(status, "systemctl restart stoker")
	g.await(warnings, "stoker.env has changed")
	g.run("systemctl restart stoker")
	g.works()
	if text := g.run(status); strings.Contains(text, "restart") || strings.Contains(text, "logged in") {
		g.t.Errorf("after the restart: %s", text)
	}
}

func testCrash(g guest) {
	pid := g.run(mainPID)
	g.run("kill -SEGV " + pid)
	g.replaces(pid)
	g.await(warnings+" | grep SIGSEGV", "segmentation violation")
	g.works()
}

func testWatchdog(g guest) {
	pid := g.run(mainPID)
	g.run("kill -STOP " + pid)
	g.replaces(pid)
	g.await(warnings+" | grep Watchdog", "Watchdog timeout")
	g.works()
}

func testReboot(g guest) {
	g.run("redis-cli flushall; systemd-run --on-active=2 --timer-property=AccuracySec=1 systemctl reboot")
	g.readUntil("booted")
	g.await(status, "ActiveState=active")
	g.await("mariadb-admin ping; redis-cli ping", "is alive", "PONG")
	g.works()
}
