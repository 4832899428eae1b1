//go:build install

package install

import (
	"debug/elf"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/cache-stoker/stoker/internal/testenv"
)

// TestDist builds for this machine's architecture only, which is the one that it can run.
func TestDist(t *testing.T) {
	tools, err := filepath.Abs(checkout + "/.tools")
	testenv.Must(t, err)
	s := release(t)
	s.run("make", "dist", "ARCHES="+runtime.GOARCH, "NFPM="+tools+"/nfpm-$(NFPM_VERSION)/nfpm")
	shell{t: t, dir: s.dir + "/dist"}.run("sha256sum", "--check", "SHA256SUMS")
	stem := s.dir + "/dist/stoker_" + tag[1:] + "_linux_" + runtime.GOARCH
	t.Run("tarball", func(t *testing.T) { testTarball(t, stem+".tar.gz") })
	t.Run("deb", func(t *testing.T) { testDeb(t, stem+".deb") })
	t.Run("rpm", func(t *testing.T) { testRPM(t, stem+".rpm") })
}

func testTarball(t *testing.T, file string) {
	s, root := shell{t: t, dir: t.TempDir()}, t.TempDir()
	s.run("tar", "-xzf", file, "--strip-components=1")
	s.with("DESTDIR="+root, "PREFIX=/usr").run("./install.sh")
	hasFiles(t, root, "/usr", "share/doc/stoker/LICENSE")
	contains(t, read(t, root, "usr/share/doc/stoker/LICENSE-dependencies"), "github.com/go-sql-driver/mysql@v", "Mozilla Public License")

	binary, err := elf.Open(root + "/usr/bin/stoker")
	testenv.Must(t, err)
	defer binary.Close()
	if slices.ContainsFunc(binary.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
		t.Error("the binary is not static")
	}
}

// machine is an empty root on which systemd seems to run. Its systemctl only notes what it is asked.
func machine(t *testing.T) (s shell, asked func() string) {
	root, bin := t.TempDir(), t.TempDir()
	for _, dir := range []string{"/run/systemd/system", "/var/lib/dpkg"} {
		testenv.Must(t, os.MkdirAll(root+dir, 0o755))
	}
	write(t, bin+"/systemctl", "#!/bin/sh\necho \"$*\" >>\"$0.log\"\n")
	s = shell{t, root, []string{"DPKG_ROOT=" + root, "PATH=" + bin + ":" + os.Getenv("PATH") + ":/usr/sbin:/sbin"}}
	return s, func() string {
		defer write(t, bin+"/systemctl.log", "")
		return strings.ReplaceAll(read(t, bin, "systemctl.log"), "\n", "; ")
	}
}

func equal(t *testing.T, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

// What systemctl is asked.
const (
	reloading  = "daemon-reload; "
	installing = reloading + "is-active stoker.service; try-restart stoker.service; "
	removing   = "stop stoker.service stoker-prewarm@*.service; disable stoker.service; " + reloading
)

func testDeb(t *testing.T, file string) {
	s, asked := machine(t)
	dpkg := func(args ...string) string {
		return s.run(append([]string{"dpkg", "--root=" + s.dir, "--log=" + s.dir + "/log", "--force-script-chrootless,not-root,depends"}, args...)...)
	}
	contains(t, dpkg("--install", file), "stoker ("+tag[1:]+")", "systemctl enable --now stoker")
	equal(t, asked(), installing)
	hasFiles(t, s.dir, "/usr", "share/zsh/vendor-completions/_stoker", "share/doc/stoker/copyright")
	works(t, s.dir+"/usr/bin/stoker")

	edit(t, s.dir)
	dpkg("--install", file)
	equal(t, asked(), reloading+installing)
	dpkg("--remove", "stoker")
	equal(t, asked(), removing)
	keptEdits(t, s.dir)
	dpkg("--purge", "stoker")
	if _, err := os.Stat(s.dir + "/etc/stoker"); err == nil {
		t.Error("a purge left /etc/stoker")
	}
}

// testRPM reads the package, since only root can install one.
func testRPM(t *testing.T, file string) {
	s, asked := machine(t)
	query := func(format string) string {
		return s.run("rpm", "--dbpath", s.dir+"/rpm", "--query", "--package", "--queryformat", format, file)
	}
	equal(t, query("%{NAME} %{VERSION} %{LICENSE}"), "stoker "+tag[1:]+" Apache-2.0")
	contains(t, query("[%{FILENAMES} %{FILEMODES:perms} %{FILEFLAGS:fflags}\n]"),
		"/usr/bin/stoker -rwxr-xr-x", "/etc/stoker/config.hcl -rw-r--r-- cn", "/etc/stoker/stoker.env -rw------- cn", // config, noreplace
		"/usr/lib/systemd/system/stoker.service", "/usr/share/zsh/site-functions/_stoker", "/usr/share/doc/stoker/LICENSE -rw-r--r-- l")

	// rpm tells each script how many versions will be left.
	script := func(name, left string) string { return s.run("sh", "-c", query("%{"+name+"}"), name, left) }
	contains(t, script("POSTIN", "1"), "systemctl enable --now stoker")
	equal(t, asked(), installing)
	equal(t, script("POSTIN", "2")+script("PREUN", "1")+script("POSTUN", "1"), "")
	equal(t, asked(), installing+reloading)
	equal(t, script("PREUN", "0")+script("POSTUN", "0"), "")
	equal(t, asked(), removing)
}
