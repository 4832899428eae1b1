package redisconn_test

import (
	"context"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/cache-stoker/stoker/internal/keyspace"
	. "github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/internal/testenv"
)

// ear is a listener, and what it has heard.
type ear struct {
	t     *testing.T
	heard sync.Map
	leave func()
	ended chan struct{}
}

// listen returns once keys are heard.
func listen(t *testing.T, s *Store, l Listener) *ear {
	ctx, leave := context.WithCancel(t.Context())
	e, began := &ear{t: t, leave: leave, ended: make(chan struct{})}, make(chan error, 2)
	l.Began, l.Heard = func() { began <- nil }, func(key string) { e.heard.Store(key, true) }
	go func() {
		defer close(e.ended)
		began <- s.Listen(ctx, s.Shards()[0], l)
	}()
	t.Cleanup(func() { <-e.ended })
	must(t, <-began)
	return e
}

func (e *ear) has(key string) bool {
	_, heard := e.heard.Load(key)
	return heard
}

func (e *ear) await(key string) {
	e.t.Helper()
	testenv.Eventually(e.t, key+" to be heard", func() bool { return e.has(key) })
}

func orders(t *testing.T) keyspace.Set {
	keys, err := keyspace.ParseTemplate("order:<id>", false)
	must(t, err)
	return keyspace.Set{{Keys: keys}}
}

// awaitFeeds waits until the server has so many tracking connections, and prefixes.
func awaitFeeds(t *testing.T, s *Store, feeds, prefixes int) {
	t.Helper()
	testenv.Eventually(t, "the feeds to be replaced", func() bool {
		info, err := ReadInfo(t.Context(), s.Client, "stats")
		must(t, err)
		open := strings.Count(s.Client.ClientList(t.Context()).Val(), " flags=PtB ")
		return open == feeds && info["tracking_total_prefixes"] == strconv.Itoa(prefixes)
	})
}

func TestListenersShareOneFeedAndMissNothingWhileOthersComeAndGo(t *testing.T) {
	t.Parallel()
	ctx, s := t.Context(), connect(t, at(testenv.Redis(t).Addr))
	steady := listen(t, s, Listener{Keyspaces: products(t)})
	writing, stop := context.WithCancel(ctx)
	var written int
	var wg sync.WaitGroup
	wg.Go(func() {
		for writing.Err() == nil && s.Client.Set(ctx, "product:"+strconv.Itoa(written), "", 0).Err() == nil {
			written++
		}
	})
	passing := listen(t, s, Listener{Keyspaces: orders(t)})
	awaitFeeds(t, s, 1, 2)
	must(t, s.Client.Set(ctx, "order:1", "", 0).Err())
	passing.await("order:1")
	passing.leave()
	awaitFeeds(t, s, 1, 1)
	stop()
	wg.Wait()
	for i := range written {
		steady.await("product:" + strconv.Itoa(i))
	}
	if steady.has("order:1") || passing.has("product:"+strconv.Itoa(written/2)) {
		t.Error("a listener heard another's keys")
	}
	steady.leave()
	awaitFeeds(t, s, 0, 0)
}

func TestABrokenFeedEndsAllItsListeners(t *testing.T) {
	t.Parallel()
	s := connect(t, at(testenv.Redis(t).Addr))
	a, b := listen(t, s, Listener{Keyspaces: products(t)}), listen(t, s, Listener{Keyspaces: products(t)})
	must(t, s.Client.ClientKillByFilter(t.Context(), "TYPE", "pubsub").Err())
	<-a.ended
	<-b.ended
	again := listen(t, s, Listener{Keyspaces: products(t)})
	must(t, s.Client.Set(t.Context(), "product:1", "", 0).Err())
	again.await("product:1")
}

func TestAwaitHeardTellsAStalledFeedFromAQuietOne(t *testing.T) {
	t.Parallel()
	server := testenv.Redis(t)
	ctx, s := t.Context(), connect(t, at(server.Addr))
	e := listen(t, s, Listener{Keyspaces: products(t)})
	for i := range 200 {
		key := "product:" + strconv.Itoa(i)
		must(t, s.Client.Set(ctx, key, "", 0).Err())
		must(t, s.AwaitHeard(ctx, s.Shards()[0]))
		if !e.has(key) {
			t.Fatalf("%s was written, and had not been heard", key)
		}
	}
	must(t, server.Signal(syscall.SIGSTOP))
	if s.AwaitHeard(ctx, s.Shards()[0]) == nil {
		t.Error("a frozen server was taken to have sent everything")
	}
	must(t, server.Signal(syscall.SIGCONT))
	must(t, s.AwaitHeard(ctx, s.Shards()[0]))
}
