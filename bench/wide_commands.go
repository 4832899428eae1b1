package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/cache-stoker/stoker/internal/entries/outcome"
	"github.com/cache-stoker/stoker/internal/loop"
	"github.com/cache-stoker/stoker/internal/worker/audit"
)

// command runs the binary, from its start to its exit with 0, and decodes its --json unless into is nil.
func (s *site) command(ctx context.Context, into any, args ...string) (c *child, took time.Duration, err error) {
	if into != nil {
		args = append(args, "--json")
	}
	took, err = timed(func() (err error) {
		if c, err = s.startConfigured(args...); err != nil {
			return err
		}
		return c.wait(ctx, into)
	})
	if err != nil && c != nil {
		c.kill()
		err = fmt.Errorf("%w%.2000s", err, &c.stdout)
	}
	return c, took, err
}

// saying runs a command, which has to print some text so many times.
func (s *site) saying(ctx context.Context, text string, times int, args ...string) (time.Duration, error) {
	c, took, err := s.command(ctx, nil, args...)
	if err != nil {
		return 0, err
	}
	return took, c.blame(expect(fmt.Sprintf("times %q", text), strings.Count(c.stdout.String(), text), times))
}

// summing runs a command that reports on each keyspace, and whose counts have to come to a total.
func summing[Report any](ctx context.Context, s *site, total int, count func(Report) int, args ...string) (time.Duration, error) {
	var reports []Report
	_, took, err := s.command(ctx, &reports, args...)
	if err != nil {
		return 0, err
	}
	sum := 0
	for _, r := range reports {
		sum += count(r)
	}
	return took, expect("keys", sum, total)
}

func (s *site) checkOffline(ctx context.Context) (time.Duration, error) {
	check, err := s.saying(ctx, fmt.Sprintf("valid, with %d keyspace", s.keyspaces), 1, "check", "--offline")
	version, versionErr := s.saying(ctx, "\n", 1, "version")
	return check + version, errors.Join(err, versionErr)
}

func (s *site) check(ctx context.Context) (time.Duration, error) {
	if s.name == keyFamilies {
		return s.saying(ctx, table(0)+" entries", 1, "check")
	}
	return s.saying(ctx, "in the configured format", s.keyspaces, "check")
}

type written struct{ Keys outcome.Counts }

func (s *site) prewarm(ctx context.Context) (time.Duration, error) {
	if err := s.flush(ctx); err != nil {
		return 0, err
	}
	took, err := summing(ctx, s, perKey(s.input), func(w written) int { return w.Keys[outcome.Filled] }, "prewarm")
	return took, errors.Join(err, s.allRight(ctx))
}

func (s *site) refresh(ctx context.Context) (time.Duration, error) {
	commit, _, err := s.change(ctx)
	if err := errors.Join(err, commit()); err != nil {
		return 0, err
	}
	refreshed := func(w written) int { return w.Keys[outcome.Refreshed] }
	took, err := summing(ctx, s, s.sampleSize(), refreshed, append([]string{"refresh"}, s.sampledKeys()...)...)
	return took, errors.Join(err, s.allRight(ctx))
}

func (s *site) rebuild(ctx context.Context) (time.Duration, error) {
	return summing(ctx, s, perKey(s.input), func(b struct{ IDs int }) int { return b.IDs }, "bloom", "rebuild")
}

func (s *site) testFilter(ctx context.Context) (time.Duration, error) {
	return s.saying(ctx, "maybe", s.sampleSize(), append([]string{"bloom", "test"}, s.sampledKeys()...)...)
}

func (s *site) draft(ctx context.Context) (time.Duration, error) {
	return s.saying(ctx, "\nkeyspace \"", s.keyspaces, "init", "--redis", s.redisAddr, "--dsn", s.dsn)
}

func (s *site) audit(ctx context.Context) (time.Duration, error) {
	return summing(ctx, s, perKey(s.input), func(r audit.Report) int { return r.Matching + r.Uncompared }, "audit", "--all")
}

func (s *site) inspect(ctx context.Context) (time.Duration, error) {
	var report struct{ Comparison audit.Comparison }
	_, took, err := s.command(ctx, &report, "inspect", s.keysOf(s.keyspaces-1, s.id(s.rows))[0])
	want := "matching"
	if s.name == keyFamilies {
		want = string(audit.Unknown)
	}
	if err == nil && string(report.Comparison.Verdict) != want {
		err = fmt.Errorf("the verdict is %q", report.Comparison.Verdict)
	}
	return took, err
}

// top returns CPU time, since the command watches for as long as it is told to.
func (s *site) top(ctx context.Context) (time.Duration, error) {
	keys := s.sampledKeys()
	defer loop.Background(ctx, func(ctx context.Context) {
		for loop.Sleep(ctx, 10*time.Millisecond) == nil {
			pipe := s.cache.Pipeline()
			for _, key := range keys {
				pipe.Get(ctx, key)
			}
			_, _ = pipe.Exec(ctx) // the command would see no reads
		}
	})()
	var report struct{ Patterns []any }
	c, _, err := s.command(ctx, &report, "top", "--redis", s.redisAddr, "--for", "1s")
	if err != nil {
		return 0, err
	}
	if len(report.Patterns) == 0 {
		return 0, errors.New("it saw no reads")
	}
	return c.cpu()
}

func (s *site) pin(ctx context.Context) (time.Duration, error) {
	keys := s.sampledKeys()
	pin, pinErr := s.saying(ctx, "pinned until", len(keys), append([]string{"hot", "pin"}, keys...)...)
	list, listErr := s.saying(ctx, "pinned for", len(keys), "hot", "list")
	unpin, unpinErr := s.saying(ctx, "unpinned", len(keys), append([]string{"hot", "unpin"}, keys...)...)
	_, err := s.saying(ctx, "pinned for", 0, "hot", "list")
	return pin + list + unpin, errors.Join(pinErr, listErr, unpinErr, err)
}

func (s *site) pause(ctx context.Context) (total time.Duration, err error) {
	for _, command := range []string{"pause", "resume"} {
		took, err := s.saying(ctx, "Database work", 1, command)
		if err != nil {
			return 0, err
		}
		report, _, err := s.readStatus(ctx)
		if err != nil {
			return 0, err
		}
		if paused := report.Paused != nil; paused != (command == "pause") {
			return 0, fmt.Errorf("%s had no effect", command)
		}
		total += took
	}
	return total, nil
}

// retire takes out the first keyspace, after giving it bookkeeping to remove.
func (s *site) retire(ctx context.Context) (time.Duration, error) {
	err := s.stopDaemon(ctx)
	if s.name != keyFamilies {
		_, _, prewarmErr := s.command(ctx, nil, "prewarm", table(0))
		err = errors.Join(err, prewarmErr)
	} else {
		err = errors.Join(err, s.cacheMembers(ctx, s.sampledIDs()))
	}
	if err != nil {
		return 0, err
	}
	var report struct{ Entries int }
	_, took, err := s.command(ctx, &report, "retire", table(0))
	return took, errors.Join(err, expect("entries", report.Entries, perKey(s.input)/s.keyspaces))
}
