package status

import (
	"cmp"
	"context"
	"slices"

	"github.com/cache-stoker/stoker/internal/coord/fleet"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/redisconn"
)

// untended adds a problem if daemons are running and none has the keyspace, or if one pairs its name or its key otherwise.
func (r *Report) untended(k Keyspace, add func(string, ...any)) {
	if len(r.Instances) == 0 || len(r.Errors) > 0 {
		return
	}
	if !slices.ContainsFunc(r.Instances, func(in Instance) bool { return in.tends(k) }) {
		add("no running daemon tends this keyspace; start or reload one with this configuration")
	}
	for _, in := range r.Instances {
		for name, key := range in.Keyspaces {
			switch {
			case name == k.Name && key != k.Key:
				add("%s has a keyspace of this name with the key %s, and the two would share their jobs and filter; reload it, or rename one", in.Owner, key)
			case name != k.Name && key == k.Key:
				add("%s has these keys under the name %s, and the two would undo each other's work; reload it, or use one name", in.Owner, name)
			}
		}
	}
}

// Tending returns the part of the report about one of its keyspaces, and the daemons that tend that.
func (r *Report) Tending(label keyspace.Label) (Keyspace, []Instance) {
	k := r.Keyspaces[slices.IndexFunc(r.Keyspaces, func(k Keyspace) bool { return k.Name == label })]
	return k, slices.DeleteFunc(slices.Clone(r.Instances), func(in Instance) bool { return !in.tends(k) })
}

// Instances reads the running daemons alone. With an error, some may lack their heartbeats.
func Instances(ctx context.Context, s *redisconn.Store) ([]Instance, error) {
	members, err := fleet.Members(ctx, s)
	instances := make([]Instance, len(members))
	for i, m := range members {
		instances[i].Member = m
		err = cmp.Or(err, instances[i].load(ctx, s, m.Owner))
	}
	return instances, err
}

func (in Instance) tends(k Keyspace) bool { return in.Keyspaces[k.Name] == k.Key }
