package health

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

func expect(t *testing.T, v *Tracker, problems ...string) {
	t.Helper()
	if h := v.Status(); !slices.Equal(h.Problems(), problems) {
		t.Errorf("got %q, want %q", h.Problems(), problems)
	}
}

func TestATaskMayTakeAnyTimeWhileItMoves(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		v := New(Threshold)
		_ = v.Watch("sweeping", func(ctx context.Context) error {
			for range 100 {
				time.Sleep(Threshold)
				expect(t, v)
				Progress(ctx)
			}
			time.Sleep(Threshold + time.Second)
			expect(t, v, "stuck: sweeping")
			return nil
		})(t.Context())
		expect(t, v)
	})
}

func TestAServerIsFailingOnlyWhileFailuresLastAndGoOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		v := New(Threshold)
		fail := func(seconds int) {
			for range seconds {
				v.Tried(Server{Kind: MySQL}, "product", errors.New("down"))
				v.Tried(Server{Kind: MySQL}, "price", nil) // says nothing of the other keyspace
				time.Sleep(time.Second)
			}
		}
		fail(30)
		expect(t, v)
		fail(2)
		expect(t, v, "failing: mysql")
		v.Tried(Server{Kind: MySQL}, "product", nil)
		expect(t, v)

		fail(32)
		time.Sleep(Threshold) // as when the keyspace was removed
		expect(t, v)
		fail(1)
		expect(t, v)
	})
}

func TestAFailingServerIsNamedAndCallsForNoRestart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		v, down := New(Threshold), errors.New("down")
		for range 32 {
			v.Tried(Server{MySQL, "crm"}, "customer", down)
			v.Tried(Server{MySQL, "crm"}, "contact", down)
			v.Tried(Server{Kind: MySQL}, "product", nil)
			v.Tried(Server{Loader, "page"}, "", down)
			time.Sleep(time.Second)
		}
		expect(t, v, "failing: loader (page)", "failing: mysql (crm)")
		if fatal := v.Status().Fatal(); fatal != nil {
			t.Errorf("a restart is called for by %q", fatal)
		}
	})
}
