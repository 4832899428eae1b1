package follow

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/loop"
	"github.com/cache-stoker/stoker/internal/problem"
	"github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/internal/source"
)

// maxPending bounds the bytes of the keys that are not settled. At the bound, reading waits.
const maxPending = 36 << 20

// session is the work on one stream of the log.
type session struct {
	*Follower
	working func() // called once the stream has begun

	state   source.LogState // at its start
	tracks  map[*keyspace.Keyspace]*track
	read    atomic.Pointer[source.Position] // every change before it is with a track; nil until the stream begins
	pending atomic.Int64                    // bytes
	amiss   atomic.Bool                     // something calls for another inspection

	// ends is where the log ended at some recent times, oldest first. It gives the lag with no need of
	// the server's clock.
	mu   sync.Mutex
	ends []logEnd
}

type logEnd struct {
	source.Position
	at   time.Time // on Redis's clock, less a replica's delay
	seen time.Time // on this machine's
}

func (s *session) run(ctx context.Context) (err error) {
	s.state, err = s.opts.Changes.Inspect(ctx)
	if errors.Is(err, source.ErrLost) {
		s.markAllLost(ctx, err)
	}
	if err != nil {
		return err
	}
	_ = s.noteEnd(ctx) // measure tries again, and reports a failure
	s.tracks = map[*keyspace.Keyspace]*track{}
	from := s.state.End
	started, err := s.startAll(ctx)
	if err != nil {
		return err
	}
	for _, t := range started {
		s.tracks[t.ks] = t
		if t.record.Position.Compare(from) <= 0 {
			from = t.record.Position
		}
	}
	if err := s.save(ctx); err != nil {
		return err
	}
	s.expected.Store(true)
	s.current.Store(s)
	defer s.current.Store(nil)

	group, running := errgroup.WithContext(ctx)
	start := func(work func(context.Context) error) {
		group.Go(func() error { return loop.Guard(s.opts.Log, func() error { return work(running) }) })
	}
	start(func(ctx context.Context) error { return s.opts.Changes.Read(ctx, from, s.state.Coverage, s) })
	start(s.measure)
	start(s.inspect)
	for _, t := range s.tracks {
		defer t.trouble.Forget()
		for i := range t.stations {
			start(func(ctx context.Context) error { return t.serve(ctx, &t.stations[i]) })
		}
	}
	err = group.Wait()
	if errors.Is(err, source.ErrLost) {
		s.markLost(from, err)
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	_ = s.save(ctx) // or the next session repeats a little more
	return err
}

// markLost has the next session resync the keyspaces that needed the part of the log that cannot be read.
func (s *session) markLost(from source.Position, err error) {
	if read := s.read.Load(); read != nil {
		from = *read
	}
	for _, t := range s.tracks {
		t.update(func(r *Record) {
			if r.Position.Compare(from) <= 0 {
				r.Lost = reasonOf(err)
			}
		})
	}
}

// markAllLost is markLost for a session that could not begin, because changes are being left out of the log.
func (s *session) markAllLost(ctx context.Context, err error) {
	if s.opts.DryRun {
		return
	}
	pipe := s.opts.Store.Client.Pipeline()
	for _, ks := range s.opts.Keyspaces {
		if r, _ := Load(ctx, s.opts.Store.Client, ks.Label); r != nil && r.Lost == "" {
			r.Lost = reasonOf(err)
			r.save(ctx, pipe, ks.Label)
		}
	}
	_, _ = pipe.Exec(ctx) // the next session tries again
}

// reasonOf returns the cause in an error that matches source.ErrLost, without its cure.
func reasonOf(lost error) string {
	return strings.TrimPrefix(problem.Of(lost).Cause, source.ErrLost.Error()+": ")
}

func (s *session) full() bool { return s.pending.Load() > maxPending }

// Change implements source.ChangeHandler.
func (s *session) Change(ctx context.Context, c source.Change) error {
	for s.full() {
		if err := loop.Sleep(ctx, 5*time.Millisecond); err != nil {
			return err
		}
	}
	if c.Unknown != "" {
		s.amiss.Store(true)
	}
	s.tracks[c.Keyspace].take(c)
	return nil
}

// Passed implements source.ChangeHandler.
func (s *session) Passed(p source.Position) {
	if s.read.Swap(&p) == nil {
		s.working()
		s.opts.Log.Info("following "+s.state.Name, "from", p.String())
	}
}

// measure notes the log's end and saves the records, each second.
func (s *session) measure(ctx context.Context) error {
	const grace = loop.Tick / 4 // for the changes before that end to reach the cache
	failing := loop.Trouble{Log: s.opts.Log.Named("position")}
	defer failing.Forget()
	for loop.Sleep(ctx, grace) == nil {
		saveErr := s.save(ctx)
		_ = loop.Sleep(ctx, loop.Tick-grace)
		err := s.noteEnd(ctx)
		if errors.Is(err, errStartAgain) || errors.Is(err, source.ErrLost) {
			return err
		}
		if ctx.Err() == nil {
			failing.Note(errors.Join(err, saveErr))
		}
	}
	return nil
}

func (s *session) noteEnd(ctx context.Context) error {
	read, at := s.read.Load(), s.opts.Store.Now()
	delay, delayErr := s.opts.Changes.Delay(ctx)
	end, err := s.opts.Changes.End(ctx)
	switch {
	case err != nil:
		return err
	case end.Server != s.state.End.Server, read != nil && end.Compare(*read) < 0:
		return errStartAgain
	case delayErr != nil:
		return delayErr
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ends = append(s.ends, logEnd{end, at.Add(-delay), time.Now()})
	return nil
}

// save writes each keyspace's record.
func (s *session) save(ctx context.Context) error {
	if read := s.read.Load(); read != nil {
		s.advance(*read)
	}
	if s.opts.DryRun {
		return nil
	}
	nodesErr := s.checkNodes(ctx)
	pipe, labels := s.opts.Store.Client.Pipeline(), []any{}
	for ks, t := range s.tracks {
		t.recordLatency(s.opts.Store.Now())
		if t.isFamily {
			t.update(func(r *Record) { r.Family = new(s.opts.Families.State(ks)) })
		}
		if r := t.snapshot(); !s.opts.Store.Down(recordKey(ks.Label)) {
			r.save(ctx, pipe, ks.Label)
			labels = append(labels, string(ks.Label))
		}
	}
	for _, sh := range s.opts.Store.Shards() {
		if key := followedKey(sh); !s.opts.Store.Down(key) && len(labels) > 0 {
			redisconn.Bookkeep(ctx, pipe, "SADD", key, labels...)
			pipe.Touch(ctx, key)
		}
	}
	if _, err := pipe.Exec(ctx); err != nil {
		return fmt.Errorf("saving the position: %w", err)
	}
	for ks, t := range s.tracks {
		if !s.opts.Store.Down(historyKey(ks.Label)) {
			t.history.save(ctx, s.opts.Store.Client, ks.Label)
		}
	}
	return nodesErr
}

// advance brings each record up to date, and forgets the ends that all keyspaces have passed.
func (s *session) advance(read source.Position) {
	s.mu.Lock()
	defer s.mu.Unlock()
	passed := len(s.ends)
	for _, t := range s.tracks {
		passed = min(passed, t.advance(read, s.ends))
	}
	s.ends = slices.Delete(s.ends, 0, passed)
}
