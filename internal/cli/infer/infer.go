// Package infer drafts a configuration from the entries that an app has cached and from the tables whose rows
// they hold. It only reads. Where the entries allow two readings, the draft says so.
package infer

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"time"

	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/config"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/redisconn"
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

	// Run needs both Table and Key, and Discover finds what is missing.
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
	// Follows says that the follow block is on.
	Follows bool
	// Unfollowable is what must change before that block can work, if anything must.
	Unfollowable error

	body     string // what is inside the keyspace's block
	keyspace *keyspace.Keyspace
}

// draft is the configuration so far, and the evidence for it.
type draft struct {
	Options
	*table
	now       time.Time
	keys      keyspace.Template // as the options have them
	sampled   []string          // keys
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
	unproven      bool // the preset is left as a comment
	format        codec.Format
	follow        string // the block's lines, or a comment in their place

	guesses []guess
	lost    []string // members that the entries have and the query does not
}

func newDraft(opts Options, keys keyspace.Template) *draft {
	d := &draft{Options: opts, keys: keys, placement: placement{keys: keys}, partNames: keys.Parts(), selected: []string{"*"}, shape: keyspace.Row, ttl: usualTTL}
	d.usePreset("stoker")
	return d
}

// A guess is something about a setting that the entries leave open.
type guess struct{ setting, text string }

func (d *draft) unsure(setting, format string, args ...any) {
	g := guess{setting, fmt.Sprintf(format, args...)}
	if !slices.Contains(d.guesses, g) {
		d.guesses = append(d.guesses, g)
	}
}

func (d *draft) unsureLines() []string {
	return each(d.guesses, func(g guess) string { return g.setting + ": " + g.text })
}

// Run drafts a configuration for one table and one key pattern, and audits the entries that it saw against it.
func Run(ctx context.Context, opts Options) (Result, error) {
	keys, err := parseKey(opts.Key)
	if err != nil {
		return Result{}, err
	}
	d := newDraft(opts, keys)
	s, err := connect(ctx, d)
	if err != nil {
		return Result{}, err
	}
	defer s.close()
	err = s.read(ctx, func(r reader) error { return d.gather(ctx, s, r) })
	if err != nil {
		return Result{}, err
	}
	return d.complete(ctx, s)
}

func parseKey(pattern string) (keyspace.Template, error) {
	keys, err := keyspace.ParseTemplate(pattern, false)
	if err != nil {
		return keys, inputErrorf("the key pattern: %w", err)
	}
	if keys.Single() {
		return keys, inputErrorf(`the key pattern has no <id>; write it like "product:<id>" or "price:<tenant>:<sku>"`)
	}
	return keys, nil
}

// complete writes the draft, once the specimens have their rows.
func (d *draft) complete(ctx context.Context, s *servers) (Result, error) {
	d.now = s.redis.Now()
	err := d.deduce()
	if err == nil && d.convertsZone {
		err = d.checkZoneTables(ctx, s)
	}
	if cause, ok := errors.AsType[*unwritableError](err); ok {
		return d.leaveToApp(ctx, s, cause)
	}
	if err != nil {
		return Result{}, err
	}

	cfg, err := d.parse()
	if err != nil {
		return Result{}, err
	}
	r := Result{keyspace: cfg.Keyspaces[0]}
	r.Audit, err = s.audit(ctx, r.keyspace, d.sampled)
	if err != nil {
		return Result{}, err
	}
	if d.unproven = d.preset == "plain" && 10*r.Audit.Stale > r.Audit.Stale+r.Audit.Matching; d.unproven {
		d.unsure("preset", "too many entries differ from their rows for the format to be stated, so Stoker will wait for proof. See that the query gives what the app writes")
	}
	r.Unsure = d.unsureLines()
	var tables []string
	tables, r.Unfollowable = s.followable(ctx, *r.keyspace)
	r.Follows = r.Unfollowable == nil && d.refreshIsSafe(r.Audit)
	d.follow = followBlock(tables, r)
	r.body = d.body()
	r.Config = d.heading(r.Audit) + d.serverBlocks(withoutSecrets) + keyspaceBlock(d.label(), r.body)
	if r.Audit.NoValueMatches() {
		r.Obstacle = errors.New("the draft matches none of the sampled values; correct it until `stoker audit` passes, before `stoker run`")
	}
	return r, ctx.Err()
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
	d.askForCounters()
	if !marked {
		d.warnOfMisses()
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
	cfg, err := config.Parse("draft", []byte(d.serverBlocks(withSecrets)+keyspaceBlock(d.label(), d.body())))
	if err != nil {
		return nil, errors.New(place.ReplaceAllString(err.Error(), ""))
	}
	return cfg, nil
}
