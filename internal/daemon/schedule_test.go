package daemon

import (
	"context"
	"testing"

	"github.com/hashicorp/go-hclog"
	"github.com/redis/go-redis/v9"

	"github.com/cache-stoker/stoker/internal/engine"
	"github.com/cache-stoker/stoker/internal/jobs"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/rig"
	"github.com/cache-stoker/stoker/internal/store"
	"github.com/cache-stoker/stoker/internal/testbed"
	"github.com/cache-stoker/stoker/internal/vitals"
)

// pauseAt begins a pause just before a command is sent.
type pauseAt struct {
	vitals.Hook // for its other methods
	command     string
	pause       *pause
}

func (h pauseAt) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		if cmd.Name() == h.command {
			h.pause.end(errPaused)
			<-ctx.Done()
		}
		return next(ctx, cmd)
	}
}

func TestAPauseAsAJobBeginsIsNoFailure(t *testing.T) {
	t.Parallel()
	for step, command := range map[string]string{"taking the lease": "evalsha", "reading the record": "hgetall"} {
		s := &shift{}
		st, err := store.Connect(t.Context(), store.Options{Addresses: []string{testbed.Redis(t).Addr}})
		rig.Must(t, err)
		defer st.Close()
		st.Client.AddHook(pauseAt{command: command, pause: &s.pause})
		s.Engine = &engine.Engine{Store: st}
		w := &steward{shift: s, log: hclog.NewNullLogger(), ks: &keyspace.Keyspace{Label: "shop", Prewarm: &keyspace.Prewarm{}}}
		if err := w.runIfDue(t.Context(), jobs.Of(st, w.ks)[0]); err != nil {
			t.Errorf("a pause while %s: %v", step, err)
		}
	}
}
