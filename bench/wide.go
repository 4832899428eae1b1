package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/cache-stoker/stoker/bench/internal/report"
)

// The inputs. Each differs from the plain one only as its name says.
const (
	plainInput    = "Plain, ms"
	moreKeys      = "10× keys"
	manyKeyspaces = "300 keyspaces"
	bigValues     = "100 kB values"
	uuidKeys      = "UUIDs"
	hashes        = "Hashes"
	keyFamilies   = "Families"
	threeShards   = "Cluster"
	farServers    = "1 ms away"
	manyAndFar    = "300, 1 ms away"
)

// input is one way to lay out a deployment.
type input struct {
	name      string
	keyspaces int
	rows      int // of each keyspace
	bodyBytes int // of each row
	delay     time.Duration
}

func (l *lab) wideInputs() []input {
	keys, many := 3*l.size(10_000), max(3, int(300*l.scale))
	const small, big = 160, 100_000
	return []input{
		{plainInput, 1, keys, small, 0},
		{moreKeys, 1, 10 * keys, small, 0},
		{manyKeyspaces, many, keys / many, small, 0},
		{bigValues, 1, keys / 30, big, 0},
		{uuidKeys, 1, keys, small, 0},
		{hashes, 1, keys, small, 0},
		{keyFamilies, 1, keys / familySize, small, 0},
		{threeShards, 1, keys, small, 0},
		{farServers, 1, keys, small, time.Millisecond},
		{manyAndFar, many, keys / many, small, time.Millisecond},
	}
}

// A unit says how much work an operation has on an input.
type unit func(input) int

func perCall(input) int        { return 1 }
func perKeyspace(in input) int { return in.keyspaces }

func perKey(in input) int {
	if in.name == keyFamilies {
		return in.rows * familySize
	}
	return in.keyspaces * in.rows
}

// Work on values counts by their bytes: of all entries, of the sample's, or of one.
func perByte(in input) int        { return perKey(in) * perValueByte(in) }
func perSampledByte(in input) int { return in.sampleSize() * perValueByte(in) }
func perValueByte(in input) int   { return in.bodyBytes + 50 }

// An operation is something that a user does. Its run returns the time that it took, and fails unless the work was done.
type operation struct {
	name string
	run  func(*site, context.Context) (time.Duration, error)
	per  unit
	on   []string // the inputs that bear on it, besides the plain one
}

var (
	everyInput = []string{moreKeys, manyKeyspaces, bigValues, uuidKeys, hashes, keyFamilies, threeShards, farServers, manyAndFar}
	withValues = []string{moreKeys, manyKeyspaces, bigValues, uuidKeys, hashes, threeShards, farServers, manyAndFar}
	withNames  = []string{moreKeys, manyKeyspaces, uuidKeys, hashes, keyFamilies, threeShards, farServers, manyAndFar}
	withIDs    = []string{moreKeys, manyKeyspaces, uuidKeys, threeShards, farServers, manyAndFar}
	withState  = []string{manyKeyspaces, threeShards, farServers, manyAndFar}
	withJSON   = []string{bigValues, uuidKeys, threeShards, farServers}
)

// operations run in this order. The daemon is up from its start until the client's turn.
var operations = []operation{
	{"`check --offline`, `version`", (*site).checkOffline, perKeyspace, []string{manyKeyspaces}},
	{"`prewarm`", (*site).prewarm, perByte, withValues},
	{"`bloom rebuild`", (*site).rebuild, perKey, withIDs},
	{"`bloom test`", (*site).testFilter, perCall, withIDs},
	{"`init`", (*site).draft, perKey, withNames},
	{"`check`", (*site).check, perKeyspace, everyInput},
	{"`audit --all`", (*site).audit, perByte, everyInput},
	{"`refresh`", (*site).refresh, perSampledByte, withValues},
	{"`top`, CPU", (*site).top, perCall, []string{manyKeyspaces, uuidKeys, threeShards}},
	{"Start", (*site).start, perByte, everyInput},
	{"Follow", (*site).follow, perSampledByte, everyInput},
	{"`status`", (*site).status, perKeyspace, withState},
	{"`inspect`", (*site).inspect, perCall, everyInput},
	{"`/metrics`", (*site).scrape, perKeyspace, withState},
	{"Page, probes", (*site).browse, perCall, []string{manyKeyspaces}},
	{"Reload", (*site).reload, perKeyspace, everyInput},
	{"`hot pin`, `list`, `unpin`", (*site).pin, perCall, withState},
	{"`pause`, `resume`", (*site).pause, perCall, withState},
	{"`New`, `Close`", (*site).openAndClose, perCall, []string{threeShards, farServers}},
	{"`Get`", (*site).get, perSampledByte, withJSON},
	{"`GetMany`", (*site).getMany, perSampledByte, withJSON},
	{"Both, on misses", (*site).getMissing, perSampledByte, withJSON},
	{"`Invalidate`, `Added`", (*site).invalidate, perCall, []string{uuidKeys, threeShards, farServers}},
	{"`retire`", (*site).retire, perKey, withNames},
}

// wide times every operation through the interface that users call, on the inputs that bear on it.
func wide(ctx context.Context, l *lab) (plan, error) {
	inputs := l.wideInputs()
	p := plan{
		work:     "Each operation's time on " + count(inputs[0].rows) + " plain keys, and its time for a unit of work on other inputs, over that",
		tabulate: func(r round) round { return overPlain(inputs, r) },
	}
	for _, in := range inputs {
		p.columns = append(p.columns, in.name)
		p.contenders = append(p.contenders, contender{name: in.name, run: func(ctx context.Context) (figures, error) { return l.timeAll(ctx, in) }})
	}
	for _, op := range operations {
		p.rows = append(p.rows, contender{name: op.name})
	}
	return p, l.logRows(ctx)
}

// timeAll returns the milliseconds that each operation takes on an input.
func (l *lab) timeAll(ctx context.Context, in input) (figures, error) {
	ctx, closeSite := context.WithCancel(ctx)
	defer closeSite()
	s := &site{lab: l, input: in}
	defer s.close()
	if err := s.open(ctx); err != nil {
		return nil, err
	}
	times := figures{}
	for _, op := range operations {
		if in.name != plainInput && !slices.Contains(op.on, in.name) {
			continue
		}
		took, err := s.median(ctx, op)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", op.name, err)
		}
		times[op.name] = took
		fmt.Fprintf(l.out, "  %s: %s: %s ms\n", in.name, op.name, report.Number(took))
	}
	return times, nil
}

// median repeats an operation while that takes little time, and returns the middle one's milliseconds.
func (s *site) median(ctx context.Context, op operation) (float64, error) {
	const mostRuns = 9
	var times []float64
	for began := time.Now(); len(times) == 0 || len(times) < mostRuns && time.Since(began) < s.span(700*time.Millisecond, 0); {
		took, err := op.run(s, ctx)
		if err != nil {
			return 0, err
		}
		times = append(times, micros(took)/1000)
	}
	return report.Median(times), nil
}

// overPlain turns each input's times into each operation's ratios.
func overPlain(inputs []input, times round) round {
	table, plain := round{}, inputs[0]
	for _, op := range operations {
		forUnit := func(in input) float64 { return times.get(in.name, op.name) / float64(op.per(in)) }
		table[op.name] = figures{plain.name: times.get(plain.name, op.name)}
		for _, in := range inputs[1:] {
			table[op.name][in.name] = forUnit(in) / forUnit(plain)
		}
	}
	return table
}

// timed returns how long some work takes.
func timed(work func() error) (time.Duration, error) {
	began := time.Now()
	err := work()
	return time.Since(began), err
}

// expect fails unless a count is as it should be.
func expect(what string, got, want int) error {
	if got != want {
		return fmt.Errorf("%d %s, not %d", got, what, want)
	}
	return nil
}
