package infer

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/display"
	"github.com/cache-stoker/stoker/internal/keyspace"
)

// setting is one line of a block.
type setting struct {
	name, value string
	needed      bool // it is not the default
	comment     string
}

// A draft is loaded with its secrets, whatever the environment holds, and printed without them.
const withSecrets, withoutSecrets = true, false

// configuration writes the whole file.
func (o Options) configuration(preface string, keyspaces []Result) string {
	blocks := each(keyspaces, func(r Result) string {
		verdict := "Under these settings, the sampled entries are: " + describeAudit(r.Audit) + "."
		if r.Unwritable != "" {
			verdict = "Stoker leaves the values to the app, and deletes a key when its row changes: " + r.Unwritable + "."
		}
		return "# Evidence: " + display.Line(r.evidence) + ".\n# " + display.Line(verdict) + "\n" + r.block()
	})
	return "# Drafted by `stoker init`." + preface + "\n" + nextSteps + o.serverBlocks(withoutSecrets) + strings.Join(blocks, "\n")
}

const nextSteps = `#
# 1. Settle each line marked UNSURE, which is a guess, and check each ttl and lock against the app.
# 2. Run "stoker check" and "stoker audit". Neither writes anything.
# 3. Uncomment follow where it is a comment. Uncomment prewarm where Redis has room for every row, and the app
#    would cache any of them: a row that the app hides, such as an unpublished one, needs a WHERE in the query.
# 4. Run "stoker run".

`

func (r Result) block() string { return keyspaceBlock(r.Name, r.body) }

// serverBlocks writes the blocks for Redis and the database.
func (o Options) serverBlocks(secrets bool) string {
	secret := func(value, variable string, hide bool) string {
		if hide && !secrets {
			return "env(" + quote(variable) + ")"
		}
		return quote(value)
	}
	r := o.Redis
	redis := writeSettings("  ", nil, []setting{
		{"addresses", list(r.Addresses), true, ""},
		{"sentinel_master", quote(r.SentinelMaster), r.SentinelMaster != "", ""},
		{"sentinel_password", secret(r.SentinelPassword, PasswordVariable, true), r.SentinelPassword != "", ""},
		{"username", quote(r.Username), r.Username != "", ""},
		{"password", secret(r.Password, PasswordVariable, true), r.Password != "", ""},
		{"database", strconv.Itoa(r.Database), r.Database != 0, ""},
	})
	if r.TLS != nil {
		redis += "  tls {}\n"
	}
	return fmt.Sprintf("redis {\n%s}\n\n%s {\n  dsn = %s\n}\n\n", redis, o.Kind(), secret(o.DSN, o.Variable(), o.SecretDSN))
}

func keyspaceBlock(label, body string) string {
	return "keyspace " + quote(label) + " {\n" + body + "}\n"
}

// commented writes lines of a keyspace's block as a comment.
func commented(lines ...string) string { return "  # " + strings.Join(lines, "\n  # ") + "\n" }

func indented(lines []string) string { return "  " + strings.Join(lines, "\n  ") + "\n" }

// body writes what is inside the keyspace's block.
func (d *draft) body() string {
	// hm-dianping's reader of envelopes never asks the database.
	restore := d.preset == "hmdp" && d.logical
	prewarm := "# prewarm {} # would fill every row at start"
	if restore {
		prewarm = "prewarm {} # fills every row at start, and those deleted while no daemon listened"
	}
	return writeSettings("  ", d.guesses, append(d.keySettings(), d.valueSettings(restore)...)) +
		"\n  format {\n" + writeSettings("    ", d.guesses, d.formatSettings()) + "  }\n\n" +
		indented([]string{prewarm, "audit {} # compares a sample with the database every hour"}) + "\n" + d.follow
}

// pattern returns the keyspace's key.
func (d *draft) pattern() string {
	keys, _ := d.placement.template(d.partNames, d.integers)
	return cmp.Or(d.placement.family, escapeStars(keys.String()))
}

func (d *draft) keySettings() []setting {
	_, idColumn := d.placement.template(d.partNames, d.integers)
	return []setting{
		{"key", quote(d.pattern()), true, ""},
		{"field", `"<id>"`, d.placement.field, "if the app reads the hash whole, keep only key and the tables' names"},
		{"integer_ids", "true", d.integers, ""},
		{"id_column", quote(idColumn), idColumn != "id", ""},
		{"id_format", quote(d.placement.format), d.placement.format != "", ""},
	}
}

func (d *draft) valueSettings(restore bool) []setting {
	return []setting{
		{"query", quoteLines(d.query()), true, ""},
		{"shape", quote(d.shape), d.shape != keyspace.Row, ""},
		{"order_by", quote(d.orderBy), d.orderBy != "", ""},
		{"json", "true", d.json, "the column is JSON already"},
		{"mode", either(d.logical, "ttl", "logical"), d.shape != keyspace.Hash, `"ttl": plain values; "logical": envelopes with their own expiry`},
		{"ttl", quote(display.Seconds(d.ttl.Seconds())), true, "entries show only what they have left; the app's may be longer"},
		{"max_stale", quote(display.Seconds(d.maxStale.Seconds())), d.maxStale > 0, "how long Redis keeps an envelope past its expiry"},
		{"counters", "[]", false, ""},
		{"restore", strconv.FormatBool(restore), restore, "true refills a deleted key, as an app like hm-dianping needs"},
	}
}

func (d *draft) formatSettings() []setting {
	f, rows := d.format, d.format.Rows
	p, _ := codec.Preset(d.preset)
	renamed := f.ValueMember != p.ValueMember || f.ExpiryMember != p.ExpiryMember
	marker, markerComment := quote(f.NullMarker), ""
	switch {
	case f.NoNullMarker:
		marker = "false"
	case !utf8.ValidString(f.NullMarker):
		marker, markerComment = fmt.Sprintf(`{ hex = "%x" }`, f.NullMarker), codec.Encoding(f.NullMarker)
	}
	keys, _ := d.placement.template(d.partNames, d.integers)
	return []setting{
		{"preset", quote(d.preset), !d.unproven, ""},
		{"value_member", quote(f.ValueMember), f.ValueMember != p.ValueMember, ""},
		{"expiry_member", quote(f.ExpiryMember), f.ExpiryMember != p.ExpiryMember, ""},
		{"expiry", quote(f.Expiry), f.Expiry != p.Expiry, ""},
		{"envelope_members", constants(f.EnvelopeMembers), !slices.Equal(f.EnvelopeMembers, p.EnvelopeMembers), ""},
		{"mixed_forms", "false", p.MixedForms && !f.MixedForms && !renamed && d.shape != keyspace.Hash, "nothing shows that the app reads envelopes"},
		{"null_marker", marker, f.NullMarker != p.NullMarker || f.NoNullMarker != p.NoNullMarker, markerComment},
		{"lock", quote(keyspace.PresetLock(d.preset, keys).Template(keys).String()), true, `entries do not show it; if the app takes it with Redisson, add lock_kind = "redisson"`},
		{"member_names", either(rows.CamelCase, "as_is", "camel_case"), rows.CamelCase != p.Rows.CamelCase, ""},
		{"times", quote(rows.Times), rows.Times != p.Rows.Times, ""},
		{"time_zone", quote(d.Zone), d.Zone != "", ""},
		{"nulls", either(rows.OmitNulls, "keep", "omit"), rows.OmitNulls != p.Rows.OmitNulls, ""},
		{"decimals", `"text"`, rows.TextDecimals, ""},
		{"booleans", list(rows.Booleans), len(rows.Booleans) > 0, ""},
		{"json_columns", list(rows.JSONColumns), len(rows.JSONColumns) > 0, ""},
		{"omit_fields", list(rows.OmitFields), len(rows.OmitFields) > 0, ""},
		{"row_members", constants(rows.Members), len(rows.Members) > 0, ""},
	}
}

// writeSettings writes those that are needed or unsure, each below its guesses.
func writeSettings(indent string, all []guess, settings []setting) string {
	var w strings.Builder
	guesses := map[string]string{}
	for _, guess := range all {
		guesses[guess.setting] += indent + "# UNSURE: " + display.Line(guess.text) + ".\n"
	}
	settings = slices.DeleteFunc(settings, func(s setting) bool { return !s.needed && guesses[s.name] == "" })
	width := 0
	for _, s := range settings {
		width = max(width, len(s.name))
	}
	for _, s := range settings {
		w.WriteString(guesses[s.name] + indent)
		if !s.needed && (s.value == `""` || s.name == "counters" || s.name == "preset") { // there is no value to offer, or none that is safe
			w.WriteString("# ")
		}
		fmt.Fprintf(&w, "%-*s = %s", width, s.name, s.value)
		if s.comment != "" {
			w.WriteString(" # " + s.comment)
		}
		w.WriteString("\n")
	}
	return w.String()
}

var notInLabels = regexp.MustCompile(`[^\pL\pN_]+`)

// label names the keyspace after its table.
func (d *draft) label() string {
	return fmt.Sprintf("%.64s", notInLabels.ReplaceAllString(strings.Trim(d.name[strings.LastIndex(d.name, ".")+1:], "`"), "_"))
}

func quote[T ~string](text T) string { return display.HCL(string(text)) }

// quoteLines writes text of several lines as a heredoc, in which quotes need no escapes.
func quoteLines(text string) string {
	lines := strings.Split(text, "\n")
	unsafe := func(line string) bool {
		return strings.TrimSpace(line) == "SQL" || strings.ContainsFunc(line, func(r rune) bool { return !unicode.IsPrint(r) })
	}
	if len(lines) == 1 || slices.ContainsFunc(lines, unsafe) {
		return quote(text)
	}
	return "<<-SQL\n    " + strings.NewReplacer("${", "$${", "%{", "%%{").Replace(strings.Join(lines, "\n    ")) + "\n  SQL"
}

func either(second bool, a, b string) string {
	if second {
		return quote(b)
	}
	return quote(a)
}

func list(items []string) string {
	return "[" + strings.Join(each(items, quote), ", ") + "]"
}

func constants(members []codec.Member) string {
	if len(members) == 0 {
		return "{}"
	}
	pairs := each(members, func(m codec.Member) string {
		if v := gjson.Parse(m.JSON); v.Type == gjson.String {
			m.JSON = quote(v.Str)
		}
		return quote(m.Name) + " = " + m.JSON
	})
	return "{ " + strings.Join(pairs, ", ") + " }"
}
