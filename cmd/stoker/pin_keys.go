package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/cache-stoker/stoker/internal/config"
	"github.com/cache-stoker/stoker/internal/display"
	"github.com/cache-stoker/stoker/internal/engine"
	"github.com/cache-stoker/stoker/internal/keyspace"
)

// maxKeyLines ends an input that goes on for ever with keys that it has already given.
const maxKeyLines = 10 * engine.MaxPins

// keySource is where a command takes its keys from: its arguments, standard input or a query.
type keySource struct {
	cmd             *cobra.Command
	keyspace, query string
}

func addKeySource(cmd *cobra.Command) *keySource {
	s := &keySource{cmd: cmd}
	cmd.Flags().StringVar(&s.query, "query", "", "a `SELECT` whose first columns are the ids, or the parts of the keys")
	cmd.Flags().StringVar(&s.keyspace, "keyspace", "", "the `NAME` of the keyspace whose ids --query selects")
	return s
}

// keyList is the keys that a command was given. It is whole once resolve has been called.
type keyList struct {
	groups     []keysOf
	summarized bool // they are not arguments, and so may be too many to print

	query string         // that gives the keys of the one group
	lines map[string]int // where each key first stood in the input
}

// read takes all that it can without a server.
func (s *keySource) read(cfg *config.Config, args []string) (*keyList, error) {
	stdin := s.cmd.InOrStdin()
	file, isFile := stdin.(*os.File)
	switch {
	case s.cmd.Flags().Changed("query") || s.cmd.Flags().Changed("keyspace"):
		return s.readQuery(cfg, args)
	case len(args) == 0 && isFile && term.IsTerminal(int(file.Fd())):
		return nil, misused("no keys were given. %s", keySourcesHelp)
	case len(args) == 0 || slices.Equal(args, []string{"-"}):
		return readKeys(s.cmd.Context(), cfg, stdin)
	case slices.Contains(args, "-"):
		return nil, misused("- reads the keys from standard input; give it alone, or leave it out")
	}
	groups, err := ownedKeys(cfg, args)
	return &keyList{groups: groups}, err
}

func (s *keySource) readQuery(cfg *config.Config, args []string) (*keyList, error) {
	if s.keyspace == "" || !s.cmd.Flags().Changed("query") || len(args) > 0 {
		return nil, misused(`--query and --keyspace go together, in place of keys, as in --keyspace product --query "SELECT product_id FROM sale"`)
	}
	chosen, err := namedKeyspaces(cfg, []string{s.keyspace})
	if err != nil {
		return nil, err
	}
	ks := chosen[0]
	switch {
	case ks.Keys.Single():
		return nil, misused("keyspace %q has no ids to select; give its one key, %s", ks.Label, ks.Keys)
	case ks.Query == "":
		return nil, misused("keyspace %q has no query, and so no database to ask; give its keys on standard input", ks.Label)
	}
	query, err := cfg.ParseSelect(ks, s.query)
	if err != nil {
		return nil, misused("--query: %w", err)
	}
	return &keyList{groups: []keysOf{{ks: ks}}, summarized: true, query: query}, nil
}

// readKeys reads a key a line, as editors and spreadsheets save them. It gives up when ctx ends, which a read cannot.
func readKeys(ctx context.Context, cfg *config.Config, input io.Reader) (*keyList, error) {
	pipe, feed := io.Pipe()
	defer pipe.Close()
	defer context.AfterFunc(ctx, func() { feed.CloseWithError(ctx.Err()) })()
	go func() {
		_, err := io.Copy(feed, input)
		feed.CloseWithError(err)
	}()

	var keys []string
	lines := map[string]int{}
	scanner := bufio.NewScanner(transform.NewReader(pipe, unicode.BOMOverride(transform.Nop)))
	line := 1
	for ; scanner.Scan(); line++ {
		key := strings.Trim(scanner.Text(), " \t\r\u00a0\ufeff") // files that were joined have a BOM each
		switch {
		case line > maxKeyLines:
			return nil, misused("standard input has more than %s lines; give each key once", display.Number(maxKeyLines))
		case key == "" || lines[key] > 0:
			continue
		case len(keys) == engine.MaxPins:
			return nil, misused("standard input has more than %s keys, the most that can be pinned; give fewer", display.Number(engine.MaxPins))
		}
		err := checkLine(cfg, key, len(keys) == 0)
		if err != nil {
			return nil, badLine(line, err)
		}
		keys, lines[key] = append(keys, key), line
	}
	switch err := scanner.Err(); {
	case errors.Is(err, bufio.ErrTooLong):
		return nil, badLine(line, errors.New("it is too long for a key; give one key a line"))
	case err != nil:
		return nil, fmt.Errorf("reading standard input: %w", err)
	case len(keys) == 0:
		return nil, misused("standard input has no keys. %s", keySourcesHelp)
	}
	groups, err := ownedKeys(cfg, keys)
	return &keyList{groups: groups, summarized: true, lines: lines}, err
}

func checkLine(cfg *config.Config, key string, first bool) error {
	if strings.ContainsAny(key, "\t\r\x00") {
		return fmt.Errorf("%.200q has several columns or lines; save one key a line, in UTF-8", key)
	}
	ks, err := ownerOf(cfg, key)
	switch {
	case err != nil && first:
		return fmt.Errorf("%w. Give whole keys, and no header", err)
	case err != nil:
		return err
	}
	return needValues(ks)
}

func badLine(line int, err error) error {
	return misused("line %d of standard input: %w\nNothing was changed.", line, err)
}

// resolve runs the query, or checks the input's keys against what their sources know.
func (l *keyList) resolve(ctx context.Context, e *engine.Engine) (err error) {
	if l.query != "" {
		g := &l.groups[0]
		g.keys, err = e.SelectKeys(ctx, g.ks, l.query)
		if err == nil && len(g.keys) == 0 {
			return errors.New("the query returns no ids, so nothing was changed")
		}
		return err
	}
	// "product:<id>" also fits a line such as "product:1,green tea", and its pin would warm nothing.
	for _, g := range l.groups {
		odd := slices.IndexFunc(g.keys, func(key string) bool {
			id, _ := g.ks.ID(key)
			return !keyspace.IsInteger(id)
		})
		if l.lines != nil && odd >= 0 && e.HasIntegerIDs(ctx, g.ks) {
			return badLine(l.lines[g.keys[odd]], fmt.Errorf("%.200q is no row's key, since the ids of %s are integers; correct or remove it", g.keys[odd], g.ks.Label))
		}
	}
	return nil
}
