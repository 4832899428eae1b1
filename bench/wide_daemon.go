package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"syscall"
	"time"

	"github.com/cache-stoker/stoker/bench/internal/baseline"
	"github.com/cache-stoker/stoker/internal/loop"
)

const (
	// closely is how often to look for the end of something that takes milliseconds.
	closely = 2 * time.Millisecond
	// reportLife is how long the daemon answers from one reading of Redis.
	reportLife = 2 * time.Second
)

// logged returns how many times the daemon has logged some text.
func (s *site) logged(text string) int {
	log, _ := os.ReadFile(s.daemon.log) // a wait for it then fails
	return strings.Count(string(log), text)
}

func (s *site) awaitLogged(ctx context.Context, text string, times int) error {
	return s.daemon.awaitEvery(ctx, 5*closely, func() (bool, error) { return s.logged(text) >= times, nil })
}

// start lasts until the daemon follows the binlog, and has prewarmed each keyspace and built its filter.
func (s *site) start(ctx context.Context) (time.Duration, error) {
	if err := s.stopDaemon(ctx); err != nil {
		return 0, err
	}
	return timed(func() (err error) {
		if s.daemon, err = s.startConfigured("run"); err != nil {
			return err
		}
		if s.name != keyFamilies {
			err = errors.Join(s.awaitLogged(ctx, "prewarm: done", s.keyspaces), s.awaitLogged(ctx, "bloom: done", s.keyspaces))
		}
		return errors.Join(err, s.awaitLogged(ctx, baseline.FollowingBinlog, 1))
	})
}

func (s *site) stopDaemon(ctx context.Context) error {
	if s.daemon == nil {
		return nil
	}
	defer func() { s.daemon = nil }()
	return s.daemon.stop(ctx)
}

// follow lasts from the commit of a change to the sample's rows until all their entries are right.
func (s *site) follow(ctx context.Context) (time.Duration, error) {
	return s.followAfter(ctx, func() error { return nil })
}

// reload is follow for a commit that is made once the daemon has taken its configuration anew, timed from the signal.
func (s *site) reload(ctx context.Context) (time.Duration, error) {
	before := s.logged("reloaded")
	return s.followAfter(ctx, func() error {
		return errors.Join(s.daemon.cmd.Process.Signal(syscall.SIGHUP), s.awaitLogged(ctx, "reloaded", before+1))
	})
}

func (s *site) followAfter(ctx context.Context, first func() error) (time.Duration, error) {
	commit, want, err := s.change(ctx)
	if err != nil {
		return 0, err
	}
	return timed(func() error {
		if err := errors.Join(first(), commit()); err != nil {
			return err
		}
		return s.daemon.awaitEvery(ctx, closely, func() (bool, error) {
			err := s.dropRight(ctx, want)
			return len(want) == 0, err
		})
	})
}

type statusReport struct {
	Paused    any
	Keyspaces []struct{ Steward string }
}

func (s *site) readStatus(ctx context.Context) (report statusReport, took time.Duration, err error) {
	_, took, err = s.command(ctx, &report, "status")
	return report, took, err
}

func (s *site) status(ctx context.Context) (time.Duration, error) {
	report, took, err := s.readStatus(ctx)
	led := 0
	for _, ks := range report.Keyspaces {
		if ks.Steward != "" {
			led++
		}
	}
	return took, errors.Join(err, expect("keyspaces with a leader", led, s.keyspaces))
}

// fetch requests a route, whose answer has to have some text so many times or more.
func (s *site) fetch(ctx context.Context, route, text string, times int) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+s.listen+route, nil)
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && (response.StatusCode != http.StatusOK || strings.Count(string(body), text) < times) {
		err = fmt.Errorf("%s answered %s, without %q %d times: %.500s", route, response.Status, text, times, body)
	}
	return err
}

// scrape first waits for the daemon's last report to lapse, as it has by the time of a real scrape.
func (s *site) scrape(ctx context.Context) (time.Duration, error) {
	if err := loop.Sleep(ctx, s.span(reportLife, 0)); err != nil {
		return 0, err
	}
	return timed(func() error { return s.fetch(ctx, "/metrics", "\nstoker_hot_keys{", s.keyspaces) })
}

func (s *site) browse(ctx context.Context) (time.Duration, error) {
	return timed(func() error {
		return errors.Join(s.fetch(ctx, "/", "?keyspace=", s.keyspaces-1),
			s.fetch(ctx, "/livez", "ok", 1), s.fetch(ctx, "/readyz", "ok", 1), s.fetch(ctx, "/healthz", "ok", 1))
	})
}
