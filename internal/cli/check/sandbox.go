package check

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/cache-stoker/stoker/internal/config"
)

// hiddenFolders are those that the units' sandbox replaces with empty ones.
var hiddenFolders = []string{"/tmp", "/var/tmp", "/home", "/root", "/run/user"}

// What a file's mode allows users other than its owner and its group.
const (
	othersRead  fs.FileMode = 0o004
	othersWrite fs.FileMode = 0o002
	othersEnter fs.FileMode = 0o001
)

// sandbox names what root can open and the systemd service cannot. These are only warnings, since an
// override of the unit may let it in.
func (r *Report) sandbox(cfg *config.Config) {
	t := r.on("service")
	for _, file := range cfg.Files {
		if why := outOfReach(file, othersRead); why != "" {
			t.add(Warning, fmt.Sprintf("the systemd service cannot read %q, since %s", file, why),
				"keep it in /etc/stoker with mode 644; or pass a secret in stoker.env, or with LoadCredential= in the unit")
		}
	}
	for _, socket := range cfg.Sockets {
		if why := outOfReach(socket, othersWrite); why != "" {
			t.add(Warning, fmt.Sprintf("the systemd service cannot connect to %q, since %s", socket, why),
				"connect over TCP, or give the server a socket under /run that every user may open")
		}
	}
}

// outOfReach says why the service's user, who owns nothing, has not some access to a path; "" if it has.
func outOfReach(path string, access fs.FileMode) string {
	named, _ := filepath.Abs(path)
	target, _ := filepath.EvalSymlinks(named) // "" if it is missing, which other checks report
	for _, path := range []string{named, target} {
		for _, folder := range hiddenFolders {
			if strings.HasPrefix(path, folder+"/") {
				return "its sandbox hides " + folder
			}
		}
		for need := access; path != filepath.Dir(path); path, need = filepath.Dir(path), othersEnter {
			if info, err := os.Stat(path); err == nil && info.Mode()&need == 0 {
				return fmt.Sprintf("it runs as a user of its own, and %q has mode %o", path, info.Mode().Perm())
			}
		}
	}
	return ""
}
