package keyspace

import (
	"errors"
	"strings"

	"github.com/cache-stoker/stoker/internal/problem"
)

const keyMark = "<key>"

// LockName derives the name of an entry's lock from its key or its id.
type LockName struct {
	prefix, suffix string
	byID           bool
}

// ParseLockName reads a pattern such as "<key>:updating" or "lock:shop:<id>", for the keys of a
// template. <id> stands for all the parts of a key, as they themselves do. A single key's lock may also be a plain name.
func ParseLockName(pattern string, keys Template) (LockName, error) {
	if parts := keys.marks(); parts != "" && parts != keyMark {
		pattern = strings.Replace(pattern, parts, idMark, 1)
	}
	_, names := cutAtMarks(pattern)
	for _, name := range names {
		if mark := "<" + name + ">"; mark != keyMark && mark != idMark {
			return LockName{}, problem.New("%q would be taken literally; use <key>, or all the key's parts as the key has them", mark)
		}
	}
	marks := strings.Count(pattern, keyMark) + strings.Count(pattern, idMark)
	if marks > 1 || marks == 0 && (!keys.single || pattern == "") {
		return LockName{}, errors.New(`it needs <key> or <id>, once, as in "<key>:updating"`)
	}
	var l LockName
	var byKey bool
	l.prefix, l.suffix, byKey = strings.Cut(pattern, keyMark)
	if !byKey {
		l.prefix, l.suffix, _ = strings.Cut(pattern, idMark)
		l.byID = true
	}
	if t := l.Template(keys); t.prefix == keys.prefix && t.suffix == keys.suffix {
		return LockName{}, problem.New(`it names the entry itself; add to it, as in "<key>:updating"`)
	}
	return l, nil
}

// PresetLock returns the locks that the apps of a format's preset take on the keys of a template.
func PresetLock(preset string, keys Template) LockName {
	switch preset {
	case "cachedata":
		return LockName{prefix: "reload:"}
	case "hmdp": // which guards "cache:shop:<id>" with "lock:shop:<id>"
		return LockName{prefix: "lock:" + strings.TrimPrefix(keys.prefix, "cache:"), suffix: keys.suffix, byID: true}
	default:
		return LockName{suffix: ":updating"}
	}
}

// Template returns the template of the locks that guard the keys of a template.
func (l LockName) Template(keys Template) Template {
	t := keys.Literal()
	if l.byID {
		t.prefix, t.suffix = "", ""
	}
	t.prefix, t.suffix = l.prefix+t.prefix, t.suffix+l.suffix
	if t.single {
		t.prefix, t.suffix = t.prefix+t.suffix, ""
	}
	return t
}
