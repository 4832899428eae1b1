package engine

import (
	"context"
	"testing"

	"github.com/hashicorp/go-hclog"
	"github.com/redis/go-redis/v9"

	"github.com/cache-stoker/stoker/internal/coord/jobs"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/internal/testenv"
	"github.com/cache-stoker/stoker/internal/worker/evidence"
)

// pauseAt begins a pause just before a command is sent.
func pauseAt(command string, p *pause) redis.Hook {
	return testenv.Hook{Command: func(ctx context.Context, cmds []redis.Cmder, send func() error) error {
		if cmds[0].Name() == command {
			p.end(errPaused)
			<-ctx.Done()
		}
		return send()
	}}
}

func TestAPauseAsAJobBeginsIsNoFailure(t *testing.T) {
	t.Parallel()
	for step, command := range map[string]string{"taking the lease": "evalsha", "reading the record": "hgetall"} {
		e := &Engine{samples: newSamples(), Options: Options{Log: hclog.NewNullLogger()}}
		st, err := redisconn.Connect(t.Context(), redisconn.Options{Addresses: []string{testenv.Redis(t).Addr}})
		testenv.Must(t, err)
		defer st.Close()
		st.Client.AddHook(pauseAt(command, &e.pause))
		e.Store, e.Force = st, true
		e.running.Store(true)
		l := &leader{Engine: e, log: hclog.NewNullLogger(), ks: &keyspace.Keyspace{Label: "shop", Prewarm: &keyspace.Prewarm{}}}
		e.evidence = evidence.New(evidence.Options{Store: st, Subjects: []evidence.Subject{{Keyspace: l.ks}}, Log: l.log, Force: true})
		if err := l.runIfDue(t.Context(), jobs.Of(st, l.ks)[0]); err != nil {
			t.Errorf("a pause while %s: %v", step, err)
		}
	}
}
