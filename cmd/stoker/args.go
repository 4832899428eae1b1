package main

import (
	"cmp"
	"slices"
	"strings"

	"github.com/cache-stoker/stoker/internal/config"
	"github.com/cache-stoker/stoker/internal/keyspace"
)

// A chooser turns a command's arguments into keyspaces.
type chooser = func(*config.Config, []string) (keyspace.Set, error)

func noArgs(*config.Config, []string) (struct{}, error) { return struct{}{}, nil }

func needValues(ks *keyspace.Keyspace) error {
	if !ks.Loads() {
		return misused("keyspace %q has no query or loader, which this command needs; its keys are only deleted when their rows change", ks.Label)
	}
	return nil
}

// namedKeyspaces chooses the keyspaces that are named, which must have a query or a loader, or all that have one.
func namedKeyspaces(cfg *config.Config, names []string) (keyspace.Set, error) {
	if len(names) == 0 && len(cfg.Keyspaces) == 0 {
		return nil, misused("no keyspace has a query or a loader, which this command needs; their keys are only deleted when their rows change")
	}
	return able(anyKeyspaces, needValues)(cfg, names)
}

// anyKeyspaces chooses the keyspaces that are named, or all.
func anyKeyspaces(cfg *config.Config, names []string) (chosen keyspace.Set, err error) {
	if len(names) == 0 {
		return cfg.All, nil
	}
	for _, name := range names {
		ks := cfg.All.Named(keyspace.Label(name))
		if ks == nil {
			return nil, misused("there is no keyspace %q; the configuration has %s", name,
				list(cfg.All, func(ks *keyspace.Keyspace) string { return string(ks.Label) }))
		}
		if !slices.Contains(chosen, ks) {
			chosen = append(chosen, ks)
		}
	}
	return chosen, nil
}

// keyspacesWith chooses the keyspaces that are named, or all that have a block.
func keyspacesWith(block string, has func(*keyspace.Keyspace) bool) chooser {
	return func(cfg *config.Config, names []string) (keyspace.Set, error) {
		chosen, err := namedKeyspaces(cfg, names)
		if len(names) > 0 || err != nil {
			return chosen, err
		}
		chosen = chosen.Where(has)
		if len(chosen) == 0 {
			return nil, misused("no keyspace has a %s block; add one", block)
		}
		return chosen, nil
	}
}

// able narrows a choice to the keyspaces for which a command can work. One that is named has to be among them.
func able(choose chooser, unable func(*keyspace.Keyspace) error) chooser {
	return func(cfg *config.Config, names []string) (keyspace.Set, error) {
		chosen, err := choose(cfg, names)
		var kept keyspace.Set
		var why error
		for _, ks := range chosen {
			if err := unable(ks); err != nil {
				why = err
			} else {
				kept = append(kept, ks)
			}
		}
		if len(names) > 0 || kept == nil {
			return kept, cmp.Or(err, why)
		}
		return kept, err
	}
}

// needOwnWrites refuses a keyspace whose values Stoker never sees.
func needOwnWrites(ks *keyspace.Keyspace) error {
	if ks.AppWrites() {
		return misused(`keyspace %q has writes = "app", so Stoker neither sees its values nor can replace them ahead of time, which this command needs`, ks.Label)
	}
	return nil
}

func needIDs(ks *keyspace.Keyspace) error {
	if ks.Query == "" && !ks.Keys.Single() {
		return misused(`keyspace %q has nothing that lists its ids; add a query like "SELECT id FROM product"`, ks.Label)
	}
	return nil
}

// keysOf is some keys of one keyspace.
type keysOf struct {
	ks   *keyspace.Keyspace
	keys []string
}

func ownerOf(cfg *config.Config, key string) (*keyspace.Keyspace, error) {
	ks, _ := cfg.All.Owner(key)
	if ks == nil {
		return nil, misused("%.200q is no keyspace's key; the configuration has %s", key,
			list(cfg.All, func(ks *keyspace.Keyspace) string { return ks.Keys.String() }))
	}
	return ks, nil
}

// ownedKeys sorts keys by keyspace. They all fail, before anything is written, if one has no keyspace with a query or a loader.
func ownedKeys(cfg *config.Config, keys []string) (groups []keysOf, err error) {
	for _, key := range keys {
		ks, err := ownerOf(cfg, key)
		if err != nil {
			return nil, err
		}
		if err := needValues(ks); err != nil {
			return nil, err
		}
		i := slices.IndexFunc(groups, func(g keysOf) bool { return g.ks == ks })
		if i < 0 {
			i, groups = len(groups), append(groups, keysOf{ks: ks})
		}
		groups[i].keys = append(groups[i].keys, key)
	}
	return groups, nil
}

func list(set keyspace.Set, name func(*keyspace.Keyspace) string) string {
	names := make([]string, len(set))
	for i, ks := range set {
		names[i] = name(ks)
	}
	return strings.Join(names, ", ")
}
