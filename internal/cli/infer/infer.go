// Package infer drafts a keyspace's configuration from its table and from the entries that an app has
// cached. It only reads. Where the entries allow two readings, the draft says so.
package infer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/config"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/internal/source/mysql"
	"github.com/cache-stoker/stoker/internal/worker/audit"
)

// The variables from which a draft takes its secrets.
const (
	DSNVariable      = "STOKER_MYSQL_DSN"
	PasswordVariable = "STOKER_REDIS_PASSWORD"
)

// ErrInput matches the errors that only other Options cure.
var ErrInput = errors.New("bad input")

type inputError struct{ error }

func (e inputError) Is(target error) bool { return target == ErrInput }

func inputErrorf(format string, args ...any) error { return inputError{fmt.Errorf(format, args...)} }

// Options says where to look.
type Options struct {
	Redis     redisconn.Options
	DSN       string
	SecretDSN bool // the draft refers to DSNVariable instead of holding the DSN

	Table    string
	Key      string // a pattern with <id>, or with parts that are named after columns
	IDColumn string // of <id>; "" for the primary key, or else the columns in which the keys have rows
	Zone     string // the app's, if it is known
}

// Result is a drafted configuration.
type Result struct {
	Config string
	Unsure []string     // each is also a comment in Config
	Audit  audit.Report // of the sampled entries, under Config, unless they are Unwritable

	// Unwritable says what the entries are, if no query can write them. Config then only deletes changed keys.
	Unwritable string
	// Obstacle is why Config cannot be run as it is; nil if nothing is known against it.
	Obstacle error
}

// draft is the configuration so far, and the evidence for it.
type draft struct {
	Options
	now       time.Time
	keys      keyspace.Template // as the options have them
	columns   []column
	indexes   []index
	sampled   []string // keys
	specimens []*specimen

	placement placement
	partNames []string // of the key's columns, in the query
	integers  bool

	selected  []string
	condition string
	grouped   bool
	shape     keyspace.Shape
	orderBy   string
	json      bool

	outer, item  wrapper // round the whole value, and round each row of an array
	jsonFields   bool    // each field of a hash is JSON
	convertsZone bool    // the query needs the server's zone tables

	logical       bool
	ttl, maxStale time.Duration
	preset        string
	format        codec.Format
	follow        string // the block's lines, or a comment in their place

	guesses []guess
}

func newDraft(opts Options) *draft {
	d := &draft{Options: opts, selected: []string{"*"}, shape: keyspace.Row, ttl: usualTTL}
	d.usePreset("stoker")
	return d
}

// A guess is something about a setting that the entries leave open.
type guess struct{ setting, text string }

func (d *draft) unsure(setting, format string, args ...any) {
	if g := (guess{setting, fmt.Sprintf(format, args...)}); !slices.Contains(d.guesses, g) {
		d.guesses = append(d.guesses, g)
	}
}

func (d *draft) unsureLines() []string {
	return each(d.guesses, func(g guess) string { return g.setting + ": " + g.text })
}

// Run drafts a configuration, and audits the entries that it saw against it.
func Run(ctx context.Context, opts Options) (Result, error) {
	keys, err := keyspace.ParseTemplate(opts.Key, false)
	if err != nil {
		return Result{}, inputErrorf("the key pattern: %w", err)
	}
	if keys.Single() {
		return Result{}, inputErrorf(`the key pattern has no <id>; write it like "product:<id>" or "price:<tenant>:<sku>"`)
	}
	d := newDraft(opts)
	d.keys, d.placement.keys, d.partNames = keys, keys, keys.Parts()
	cfg, err := d.parse()
	if err != nil {
		return Result{}, inputError{err}
	}
	src, err := mysql.Open(cfg.MySQL, nil)
	if err != nil {
		return Result{}, err
	}
	defer src.Close()
	st, err := redisconn.Connect(ctx, cfg.Redis)
	if err != nil {
		return Result{}, err
	}
	defer st.Close()

	if err := d.gather(ctx, st, src, cfg.Scan.MaxDuty); err != nil {
		return Result{}, err
	}
	err = d.deduce()
	if err == nil && d.convertsZone {
		err = d.checkZoneTables(ctx, src)
	}
	if cause, ok := errors.AsType[*unwritableError](err); ok {
		return d.leaveToApp(ctx, src, cause)
	}
	if err != nil {
		return Result{}, err
	}
	return d.finish(ctx, st, src)
}

// finish audits the sample under the draft, and writes the draft.
func (d *draft) finish(ctx context.Context, st *redisconn.Store, src *mysql.Server) (Result, error) {
	cfg, err := d.parse()
	if err != nil {
		return Result{}, err
	}
	ks := cfg.Keyspaces[0]
	report, err := audit.Keys(ctx, audit.Options{Store: st, Source: src.Table(ks), Keyspace: ks}, d.sampled)
	if err != nil {
		return Result{}, err
	}
	d.follow = d.draftFollow(ctx, src, cfg, report)
	if err := ctx.Err(); err != nil {
		return Result{}, err
	}
	r := Result{Config: d.heading(report) + d.text(false), Unsure: d.unsureLines(), Audit: report}
	if report.NoValueMatches() {
		r.Obstacle = errors.New("the draft matches none of the sampled values; correct it until `stoker audit` passes, before `stoker run`")
	}
	return r, nil
}

func (d *draft) deduce() error {
	d.partNames = d.parts()
	d.findDeletion()
	marker, marked := d.findMarker()
	d.findEnvelope()
	if err := d.findShape(); err != nil {
		return err
	}
	d.findLife()
	if !marked {
		d.doubtMisses()
	}
	switch {
	case d.shape == keyspace.Hash: // which has no marker
	case marked:
		d.format.NullMarker, d.format.NoNullMarker = marker, false
	case d.preset == "stoker" && d.format.MixedForms || d.preset == "cachedata": // the envelope tells whose format it is
	default:
		d.format.NullMarker, d.format.NoNullMarker = "", true
		d.unsure("null_marker", "no sampled entry was seen to stand for a missing row. If the app has such a marker, name it; with false, the key is deleted")
	}
	return nil
}

func (d *draft) usePreset(name string) {
	d.preset = name
	d.format, _ = codec.Preset(name) // only known names come here
}

var place = regexp.MustCompile(`(?m)^draft:\d+: (keyspace\.[^ ]*\.)?`)

// parse loads the draft, whose lines the user has not seen.
func (d *draft) parse() (*config.Config, error) {
	cfg, err := config.Parse("draft", []byte(d.text(true)))
	if err != nil {
		return nil, errors.New(place.ReplaceAllString(err.Error(), ""))
	}
	return cfg, nil
}

// votes counts evidence.
type votes[T ~string] map[T]int

// ranking lists what got votes, the most first.
func (v votes[T]) ranking() []T {
	return slices.SortedFunc(maps.Keys(v), func(a, b T) int { return cmp.Or(v[b]-v[a], cmp.Compare(a, b)) })
}

// winner returns what got the most votes; "" if nothing got any.
func (v votes[T]) winner() T { return append(v.ranking(), "")[0] }

// names lists some names for a message.
func names[T ~string](all []T) string {
	var quoted []string
	for _, name := range all[:min(len(all), 10)] {
		quoted = append(quoted, fmt.Sprintf("%.64q", name))
	}
	if len(quoted) < len(all) {
		quoted = append(quoted, "…")
	}
	return strings.Join(quoted, ", ")
}
