package main

import (
	"fmt"
	"io"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/cache-stoker/stoker/internal/cli/infer"
	"github.com/cache-stoker/stoker/internal/display"
)

// patternsPerReason is how many patterns are named for one reason before the rest are only counted.
const patternsPerReason = 20

// summarize says what init drafted, what it left out and why, and what to do next.
func summarize(out io.Writer, opts infer.Options, found infer.Discovery) {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	defer w.Flush()
	if len(found.Drafted) > 0 {
		fmt.Fprintln(w, "\nDRAFTED\tKEYS\tKEYSPACE\tTABLE\tFOLLOW\tUNSURE\tSAMPLED ENTRIES")
	}
	for _, d := range found.Drafted {
		sampled := d.Audit.String()
		if d.Unwritable != "" {
			sampled = "left to the app: " + display.Line(d.Unwritable)
		}
		fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%s\t%d\t%s\n", shortWord(d.Pattern), display.Number(d.Keys), d.Name, display.Word(d.Table), d.Follow, len(d.Unsure), sampled)
	}
	i := slices.IndexFunc(found.Drafted, func(d infer.Result) bool { return d.Unfollowable != nil })
	if i >= 0 { // the draft has each keyspace's obstacle, and they are usually the same
		fmt.Fprintf(w, "%s cannot be followed yet: %s\n", found.Drafted[i].Name, display.Line(found.Drafted[i].Unfollowable.Error()))
	}
	listLeftOut(w, found.LeftOut)
	if len(found.LeftOut) > 0 && opts.Key == "" && opts.Table == "" {
		fmt.Fprintln(w, "--key tries a pattern whatever its name, and --table a table that was not among the likeliest.")
	}
	if found.Unpublished != "" {
		fmt.Fprintf(w, "\n%s: %s\n", infer.BeforeFollow, display.Line(found.Unpublished))
	}

	intro := "\nIf you know that a pattern holds only copies of a table's rows, this drafts its keyspace:\n"
	for _, left := range found.LeftOut {
		for _, hint := range left.Try {
			fmt.Fprintf(w, "%s  %s\n", intro, initCommandLine(opts, hint))
			intro = ""
		}
	}
	if len(found.Drafted) > 0 {
		listNextSteps(w, found.Drafted)
	}
}

func listLeftOut(w io.Writer, all []infer.LeftOut) {
	if len(all) == 0 {
		return
	}
	fmt.Fprintln(w, "\nLEFT OUT\tKEYS\tREASON")
	var crowded []string
	patterns, unnamedKeys := map[string]int{}, map[string]int{}
	for _, left := range all {
		patterns[left.Reason]++
		if patterns[left.Reason] <= patternsPerReason {
			fmt.Fprintf(w, "%s\t%s\t%s\n", shortWord(left.Pattern), display.Number(left.Keys), display.Line(left.Reason))
			continue
		}
		if unnamedKeys[left.Reason] == 0 {
			crowded = append(crowded, left.Reason)
		}
		unnamedKeys[left.Reason] += left.Keys
	}
	for _, reason := range crowded {
		fmt.Fprintf(w, "(%s more)\t%s\t%s\n", display.Number(patterns[reason]-patternsPerReason), display.Number(unnamedKeys[reason]), display.Line(reason))
	}
}

func listNextSteps(w io.Writer, drafted []infer.Result) {
	fmt.Fprintln(w, "\nWith the draft saved as stoker.hcl, settle its UNSURE lines, uncomment follow and prewarm where you want them, and run:")
	fmt.Fprintln(w, "  stoker check --config stoker.hcl")
	if slices.ContainsFunc(drafted, func(d infer.Result) bool { return d.Unwritable == "" }) {
		fmt.Fprintln(w, "  stoker audit --config stoker.hcl")
	}
	fmt.Fprintln(w, "  stoker run   --config stoker.hcl")
	if slices.ContainsFunc(drafted, func(d infer.Result) bool { return !d.Audit.Sound() }) {
		fmt.Fprintln(w, "The audit will name the entries that differ from their rows. See that the query gives what the app writes before you repair any.")
	}
}

// shortWord keeps one long key from widening the whole table.
func shortWord(key string) string {
	short := fmt.Sprintf("%.60s", key)
	if len(short) < len(key) {
		short += "…"
	}
	return display.Word(short)
}

// initCommandLine repeats the user's options, without their passwords, for one table and pattern.
func initCommandLine(opts infer.Options, hint infer.Hint) string {
	r := opts.Redis
	address := strings.Join(r.Addresses, ",")
	if r.Username != "" || r.Database != 0 || r.TLS != nil {
		u := url.URL{Scheme: "redis", Host: address, Path: "/" + strconv.Itoa(r.Database)}
		if r.TLS != nil {
			u.Scheme = "rediss"
		}
		if r.Username != "" {
			u.User = url.User(r.Username)
		}
		address = u.String()
	}
	if opts.SecretDSN {
		opts.DSN = ""
	}
	line := "stoker init"
	for _, flag := range []struct{ name, value string }{
		{"redis", address}, {"sentinel-master", r.SentinelMaster}, {"dsn", opts.DSN}, {"time-zone", opts.Zone},
		{"table", hint.Table}, {"key", hint.Key}, {"id-column", hint.IDColumn},
	} {
		if flag.value != "" {
			line += " --" + flag.name + " " + display.Shell(flag.value)
		}
	}
	return line
}
