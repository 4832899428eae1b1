package config

import (
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
	ctyjson "github.com/zclconf/go-cty/cty/json"

	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/problem"
)

// setting is one attribute, written or not. Its readers return their default when it is missing
// or wrong, and only its first fault is reported, so that one mistake gives one message.
type setting struct {
	p      *parser
	path   string
	at     hcl.Pos // the block's, when the setting is not written
	expr   hcl.Expression
	value  cty.Value
	failed bool
}

func (v *setting) written() bool { return v.expr != nil }

// ok reports whether the setting is written, with no fault so far.
func (v *setting) ok() bool { return v.written() && !v.failed }

func (v *setting) fail(format string, args ...any) {
	if !v.failed {
		v.p.report(v.at, v.path, format, args...)
	}
	v.failed = true
}

// reject is fail with the value shown. It is not for secrets.
func (v *setting) reject(value, format string, args ...any) {
	v.fail("%s: %v", show(value), problem.New(format, args...))
}

func (v *setting) required(example string) *setting {
	if !v.written() {
		v.fail("it is required; add it, as in %s", example)
	}
	return v
}

// onlyIf refuses a setting that would have no effect.
func (v *setting) onlyIf(applies bool, condition string) *setting {
	if v.ok() && !applies {
		v.fail("it applies only with %s; add that, or remove this setting", condition)
	}
	return v
}

// text takes no numbers, since a password written as 007 would come out as "7".
func (v *setting) text(def string) string {
	if v.ok() && v.value.Type() != cty.String {
		v.fail("it must be text, not a %s; put it in double quotes", v.value.Type().FriendlyName())
	}
	if !v.ok() {
		return def
	}
	return v.value.AsString()
}

// name is text that cannot be empty.
func (v *setting) name(def string) string {
	text := v.text(def)
	if v.ok() && strings.TrimSpace(text) == "" {
		v.fail("it is empty; give it a value")
	}
	return text
}

// scalar returns a number, a boolean or text as text, since env and file give nothing else.
func (v *setting) scalar() (string, bool) {
	if !v.ok() {
		return "", false
	}
	text, err := convert.Convert(v.value, cty.String)
	if err != nil {
		v.fail("it must be one value; remove the brackets")
		return "", false
	}
	return strings.TrimSpace(text.AsString()), true
}

func (v *setting) choice(def string, choices ...string) string {
	text, ok := v.scalar()
	if ok && !slices.Contains(choices, text) {
		v.reject(text, "there is no such choice; %s", suggest(text, choices))
	}
	if !v.ok() {
		return def
	}
	return text
}

func (v *setting) boolean(def bool) bool {
	return v.choice(strconv.FormatBool(def), "true", "false") == "true"
}

func (v *setting) number(def, lowest, highest float64) float64 {
	text, ok := v.scalar()
	if !ok {
		return def
	}
	n, err := strconv.ParseFloat(text, 64)
	if err != nil || math.IsNaN(n) || n < lowest || n > highest {
		v.reject(text, "it is not allowed; use a number from %s to %s", decimal(lowest), decimal(highest))
		return def
	}
	return n
}

func decimal(n float64) string { return strconv.FormatFloat(n, 'f', -1, 64) }

func (v *setting) integer(def, lowest, highest int) int {
	n := v.number(float64(def), float64(lowest), float64(highest))
	if n != math.Trunc(n) {
		v.reject(decimal(n), "it has a fraction; use a whole number")
	}
	return int(n)
}

// maxDuration keeps sums of durations far from overflow.
const maxDuration = 3650 * 24 * time.Hour

var leadingDays = regexp.MustCompile(`^(\d{1,5})d(\d.*)?$`)

// ParseDuration is time.ParseDuration that also takes days of 24 hours, as in "1d12h".
func ParseDuration(text string) (time.Duration, error) {
	if m := leadingDays.FindStringSubmatch(text); m != nil {
		days, _ := strconv.Atoi(m[1])
		text = strconv.Itoa(days*24) + "h" + m[2]
	}
	return time.ParseDuration(text)
}

func (v *setting) duration(def, shortest time.Duration) time.Duration {
	text, ok := v.scalar()
	if !ok {
		return def
	}
	d, err := ParseDuration(text)
	_, errWithUnit := time.ParseDuration(text + "s")
	switch {
	case err != nil && errWithUnit == nil:
		v.reject(text, `it has no unit; write "%ss" for seconds, or use ms, m, h or d`, text)
	case err != nil:
		v.reject(text, `it is not a duration; write it like "30s", "5m", "1h30m" or "7d"`)
	case d < shortest:
		v.reject(text, "it is too short; use %q or more", shortest)
	case d > maxDuration:
		v.reject(text, `it is too long; use "3650d" or less`)
	default:
		return d
	}
	return def
}

func (v *setting) list(def []string) []string {
	const cure = `it must be a list of text; write it like ["a", "b"]`
	if v.ok() && !v.value.Type().IsTupleType() {
		v.fail(cure)
	}
	if !v.ok() {
		return def
	}
	var items []string
	for _, item := range v.value.AsValueSlice() {
		if item.IsNull() || item.Type() != cty.String {
			v.fail(cure)
			return def
		}
		items = append(items, item.AsString())
	}
	return items
}

// members reads an object from its source, as its value would lose the order.
func (v *setting) members(def []codec.Member) []codec.Member {
	const cure = `it must be names and values; write it like { "@class" = "com.example.Shop" }`
	if !v.ok() {
		return def
	}
	pairs, diags := hcl.ExprMap(v.expr)
	if diags.HasErrors() {
		v.fail(cure)
	}
	if len(pairs) > maxMembers {
		v.fail("it has more than %d members; keep fewer", maxMembers)
		return def
	}
	var members []codec.Member
	for _, pair := range pairs {
		key, _ := pair.Key.Value(v.p.functions()) // get has reported any failure
		if key.Type() != cty.String || !key.IsKnown() {
			v.fail(cure)
			break
		}
		name := key.AsString()
		encoded, err := []byte("null"), error(nil)
		if value := v.value.GetAttr(name); !value.IsNull() {
			encoded, err = ctyjson.SimpleJSONValue{Value: value}.MarshalJSON()
		}
		if err != nil {
			v.reject(name, "its value cannot be written as JSON; use text, a number or a boolean")
		}
		if hasMember(members, name) {
			v.reject(name, "it stands twice; keep one")
		}
		members = append(members, codec.Member{Name: name, JSON: string(encoded)})
	}
	return members
}

func hasMember(members []codec.Member, name string) bool {
	return slices.ContainsFunc(members, func(m codec.Member) bool { return m.Name == name })
}

// parsed reads text with a parser whose errors name the cure.
func parsed[T any](v *setting, def T, parse func(string) (T, error)) T {
	text := v.text("")
	if !v.ok() {
		return def
	}
	result, err := parse(text)
	if err != nil {
		v.reject(text, "%v", err)
		return def
	}
	return result
}
