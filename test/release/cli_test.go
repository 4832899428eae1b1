package release

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/cache-stoker/stoker/internal/testenv"
	"github.com/cache-stoker/stoker/internal/testenv/servers"
)

var (
	commandList = regexp.MustCompile(`(?m)^[\w ]*Commands:\n((?:  .*\n)+)`)
	flagLine    = regexp.MustCompile(`(?m)^ +(?:(-\w), )?(--[\w-]+)( \S+)?  .*?(\(default ".*"\))?$`)
)

// describeCommand lists what the help says of a command and of those below it.
func describeCommand(s shell, command string) []string {
	help := s.run(0, strings.TrimPrefix(command, "stoker")+" --help")
	facts := []string{command}
	for _, match := range flagLine.FindAllStringSubmatch(help, -1) {
		shorthand, flag, placeholder, fallback := match[1], command+" "+match[2], match[3], match[4]
		if placeholder != "" {
			flag += " VALUE"
		}
		facts = append(facts, flag)
		if shorthand != "" {
			facts = append(facts, flag+" (or "+shorthand+")")
		}
		if fallback != "" {
			facts = append(facts, flag+" "+fallback)
		}
	}
	for _, list := range commandList.FindAllStringSubmatch(help, -1) {
		for line := range strings.Lines(list[1]) {
			facts = append(facts, describeCommand(s, command+" "+strings.Fields(line)[0])...)
		}
	}
	return facts
}

func TestCommandsAndFlagsRemain(t *testing.T) {
	t.Parallel()
	facts := describeCommand(shell{t: t}, "stoker")
	for _, r := range underTest(t) {
		r.keeps(t, "commands.txt", facts)
	}
}

func TestExitCodesRemain(t *testing.T) {
	eachRelease(t, v1, func(t *testing.T, r release) {
		w := storedWorld(t, r)
		draft := "init --redis " + w.rdb.Options().Addr
		byCode := [][]string{
			0: {
				"", "version", "--version", "help hot", "completion bash", "check", "check --offline", "-c " + w.config + " status",
				"inspect product:777", "bloom test product:777", "audit product", "hot list product",
				draft + " --table product --key product:<id> --id-column id --time-zone UTC",
				"prewarm product price --overwrite --dry-run", "bloom rebuild --dry-run", "refresh product:5 price:1",
				"hot pin --for 90m product:5", "hot unpin product:5", "pause", "resume",
			},
			1: {
				"audit review", "audit review --repair --dry-run", // The reviews have wrong entries,
				"refresh review:2", // and one that is unreadable.
				draft + " --table review --key review:<id>",
			},
			2: {
				"no-such-command", "status --no-such-flag", "bloom", "hot no-such-command", "inspect", "refresh", draft + " --key product:",
				"prewarm no-such-keyspace", "inspect no-such-key", "bloom test price:1", "hot pin --for soon product:1",
				"status --config " + w.config + ".missing",
			},
		}
		w.expectExitCodes(byCode)

		w.with("REDIS_ADDR="+brokenServer(t)).run(1, "status")
		w.sql("DROP TABLE ledger")
		w.run(1, "prewarm ledger")
		w.run(1, "check")
		w.configure(w.readFixture(t, "shop.hcl") + "no_such_setting = 1\n")
		for _, line := range []string{"check --offline", "status", "run"} {
			w.run(2, line)
		}
	})
}

func TestExitCodesOfTheSecondReleaseRemain(t *testing.T) {
	eachRelease(t, v2, func(t *testing.T, r release) {
		w := storedWorld(t, r)
		w.spoilLegacy()
		redis := " --redis " + w.rdb.Options().Addr
		tomorrow := time.Now().Add(day).UTC().Format(time.RFC3339)
		w.expectExitCodes([][]string{
			0: {
				"top --for 1s" + redis, "init" + redis, "init --table customer" + redis, "init --key customer:<id>" + redis,
				"hot pin --at 10:00 product:5", "hot pin --at " + tomorrow + " product:6", "hot list --scheduled",
				"hot pin --keyspace product --query SELECT(8)", "hot unpin --keyspace product --query SELECT(8)",
				"refresh legacy:1 --force --dry-run", "prewarm legacy --force --dry-run", "bloom rebuild item --force",
				"audit product --repair --force", "refresh card:1 page:1", "retire price --dry-run", "retire price",
			},
			1: {"refresh legacy:1", "prewarm legacy", "top --redis " + brokenServer(t)}, // legacy is held.
			2: {
				"retire", "retire no-such-keyspace", "top --for soon", "hot pin page:1", "hot pin --keyspace product",
				"hot pin --at 2020-01-01T00:00:00Z product:1",
			},
		})
		w.load("daemon.txt", time.Hour)
		w.expectExitCodes([][]string{1: {"retire product", "retire product --dry-run"}})
	})
}

// expectExitCodes runs command lines in order, each listed under its exit code.
func (w *world) expectExitCodes(byCode [][]string) {
	for code, lines := range byCode {
		for _, line := range lines {
			w.t.Run(strings.ReplaceAll(line, w.config, "FILE"), func(t *testing.T) { shell{t, w.env}.run(code, line) })
		}
	}
}

// brokenServer returns the address of a server that hangs up on everyone.
func brokenServer(t *testing.T) string {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	testenv.Must(t, err)
	t.Cleanup(func() { _ = l.Close() })
	go func() {
		for {
			conn, err := l.Accept()
			if err != nil {
				return
			}
			_ = conn.Close()
		}
	}()
	return l.Addr().String()
}

func TestDaemonExitsWithZeroOnASignal(t *testing.T) {
	eachRelease(t, v1, func(t *testing.T, r release) {
		w := emptyWorld(t, r)
		for _, sig := range []os.Signal{syscall.SIGTERM, syscall.SIGINT} {
			daemon := w.start("run")
			daemon.url()
			daemon.signal(sig)
			daemon.exits(0)
		}
	})
}

func TestSettingsStillLoad(t *testing.T) {
	eachRelease(t, v1, func(t *testing.T, r release) {
		dir := t.TempDir()
		testenv.Must(t, os.CopyFS(dir, os.DirFS(r.fixture("settings"))))
		_, err := servers.NewCertificates(dir)
		testenv.Must(t, err)
		files, err := filepath.Glob(filepath.Join(dir, "*.hcl"))
		if err != nil || len(files) == 0 {
			t.Fatalf("found no configuration files: %v", err)
		}
		for _, file := range files {
			t.Run(filepath.Base(file), func(t *testing.T) {
				shell{t, []string{"STOKER_CONFIG=" + file, "DSN=stoker@unix(/run/mysqld/mysqld.sock)/shop"}}.run(0, "check --offline")
			})
		}
	})
}

// The program is under testdata so that a tool which renames something leaves it as it was released.
func TestGoProgramStillCompiles(t *testing.T) {
	eachRelease(t, v1, func(t *testing.T, r release) {
		listSources()
		out, err := exec.CommandContext(t.Context(), "go", "build", "./"+r.fixture("program")).CombinedOutput()
		if err != nil {
			t.Errorf("an exported name was removed or changed since the release: %v\n%s", err, out)
		}
	})
}
