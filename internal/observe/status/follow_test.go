package status

import (
	"fmt"
	"testing"
	"time"

	"github.com/cache-stoker/stoker/internal/coord/fleet"
	"github.com/cache-stoker/stoker/internal/coord/jobs"
	"github.com/cache-stoker/stoker/internal/keyspace"
)

func TestAFollowerIsAProblemOnlyOnceItHasHadTimeToStart(t *testing.T) {
	now := time.Unix(1_800_000_000, 0)
	daemon := func(owner string, age time.Duration) Instance {
		return Instance{fleet.Member{Owner: owner, Since: now.Add(-age)}, Heartbeat{Keyspaces: map[keyspace.Label]string{"card": "card:<id>"}}}
	}
	old, young := daemon("old", time.Hour), daemon("young", time.Second)
	const missing = "changes of the last 1m 30s may be missing; "
	for name, c := range map[string]struct {
		daemons []Instance
		follow  Follow
		resync  Job
		want    string
	}{
		"current":                     {daemons: []Instance{old}, follow: Follow{Follower: "old", LagSeconds: new(1.2)}},
		"followed by another group":   {daemons: []Instance{old}, follow: Follow{LagSeconds: new(1.2)}},
		"starting for the first time": {daemons: []Instance{young}, follow: Follow{Behind: true}},
		"starting again":              {daemons: []Instance{young}, follow: Follow{Behind: true, LagSeconds: new(90.0)}},
		"behind as another joins": {
			daemons: []Instance{old, young}, follow: Follow{Follower: "old", Behind: true, LagSeconds: new(90.0)},
			want: "card: the follower is behind: " + missing + "see the log of old, and `stoker check`",
		},
		"crashed": {
			daemons: []Instance{old}, follow: Follow{Follower: "gone\x1b", Behind: true, LagSeconds: new(90.0)},
			want: "card: the follower is behind: " + missing + `gone\x1b holds its lease and no longer reports`,
		},
		"not reloaded": {
			daemons: []Instance{old}, follow: Follow{Behind: true},
			want: "card: the follower is down: it has not started; start or reload a daemon with this configuration",
		},
		"to be resynced": {
			daemons: []Instance{old}, resync: Job{Kind: jobs.Resync, Due: "the saved position was lost"},
			want: "card: a resync is pending, and any entry may be stale until it ends: the saved position was lost",
		},
	} {
		ks := Keyspace{Name: "card", Key: "card:<id>", Follow: &c.follow, Jobs: []Job{c.resync}}
		r := Report{Time: now, Instances: c.daemons, Keyspaces: []Keyspace{ks}}
		ks.Follow.State = r.followState(ks)
		if got := fmt.Sprint(r.problems()); got != "["+c.want+"]" {
			t.Errorf("%s: got %s, want [%s]", name, got, c.want)
		}
	}
}

func TestAFollowerIsCurrentOnlyOnceTheTTLsThatAResyncCutHaveRunOut(t *testing.T) {
	now := time.Unix(1_800_000_000, 0)
	for _, c := range []struct {
		result string
		ago    time.Duration
		want   FollowState
	}{
		{`{"shortened":3}`, 299 * time.Second, FollowExpiring},
		{`{"shortened":3}`, 300 * time.Second, FollowCurrent},
		{`{"deleted":3}`, 0, FollowCurrent},
	} {
		f := &Follow{}
		f.takeResync(&jobs.Run{Updated: now.Add(-c.ago), Result: []byte(c.result)}, now)
		if got := new(Report).followState(Keyspace{Follow: f}); got != c.want {
			t.Errorf("%v after %s it is %s", c.ago, c.result, got)
		}
	}
}

func TestAHoldHasAFollowerDeleteWhatItWouldRefresh(t *testing.T) {
	const held = "held: changed entries are deleted, where they have a TTL, and not refreshed"
	for f, want := range map[*Follow]string{
		{Follower: "a"}:                held,
		{Follower: "a", Behind: true}:  "behind: it has not started",
		{Follower: "a", deletes: true}: "up to date",
		{Behind: true}:                 "down: it has not started",
	} {
		f.State = new(Report).followState(Keyspace{Held: "the entries are pickles", Follow: f})
		if f.Summary() != want {
			t.Errorf("%+v reads %q, want %q", f, f.Summary(), want)
		}
	}
}
