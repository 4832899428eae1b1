package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/procfs"

	"github.com/cache-stoker/stoker/bench/internal/shop"
)

// debeziumBuild is where debezium/pom.xml has Maven write.
const debeziumBuild = "../.tools/debezium"

// batching is how many changes the engine hands its consumer at a time, and how long it waits for that many.
type batching struct{ size, pollMillis int }

var (
	// At 1 ms the engine spins, which takes a core from the servers and makes it slower.
	batched = batching{size: 4096, pollMillis: 2}
	// A full batch does not wait, so the default interval costs nothing here.
	unbatched = batching{size: 1, pollMillis: 500}
	// PostgreSQL's connector also sleeps for the interval whenever the stream is quiet.
	unbatchedOnPostgres = batching{size: 1, pollMillis: 2}
)

// debeziumFollower is the embedded engine.
func (l *lab) debeziumFollower(name string, b batching) follower {
	return follower{
		name:  name,
		note:  fmt.Sprintf("`max.batch.size=%d`, `poll.interval.ms=%d`, and warmed up by %s commits", b.size, b.pollMillis, count(l.warmUpCommits())),
		start: func(ctx context.Context, t *shop.Table) (*child, error) { return l.startDebezium(ctx, t, b) },
	}
}

// buildDebezium compiles and lints the Java program, once.
func (l *lab) buildDebezium(ctx context.Context) error {
	if l.classpath != "" {
		return nil
	}
	cmd := exec.CommandContext(ctx, "mvn", "--batch-mode", "--quiet", "compile", "checkstyle:check", "dependency:build-classpath")
	cmd.Dir = "debezium"
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("building bench/debezium: %w\n%s", err, out)
	}
	libraries, err := os.ReadFile(filepath.Join(debeziumBuild, "classpath"))
	if err != nil {
		return err
	}
	l.classpath = filepath.Join(debeziumBuild, "classes") + string(os.PathListSeparator) + string(libraries)
	return nil
}

func (l *lab) warmUpCommits() int { return l.size(30_000) }

// startDebezium returns once the engine follows the table and its JVM is warm.
func (l *lab) startDebezium(ctx context.Context, t *shop.Table, b batching) (*child, error) {
	if err := l.buildDebezium(ctx); err != nil {
		return nil, err
	}
	on := l.server.traits()
	c, err := l.start(exec.Command("java", "-XX:+UseParallelGC", "-Xms512m", "-Xmx512m", "-classpath", l.classpath,
		"com.example.bench.Invalidator", l.redis.Addr, on.addr, on.schema+"."+t.Name, shop.Prefix, strconv.Itoa(b.size), strconv.Itoa(b.pollMillis), on.block))
	if err != nil {
		return nil, err
	}
	c.noDrain = true
	if err := c.awaitLog(ctx, on.debeziumFollowing); err != nil {
		return nil, err
	}
	if err := t.Churn(ctx, l.warmUpCommits()); err != nil {
		return nil, err
	}
	if err := l.awaitCaughtUp(ctx, c, t); err != nil {
		return nil, err
	}
	return c, c.awaitCompiled(ctx)
}

// awaitCompiled waits until a JVM's compilers have all but stopped. An engine that polls is never idle as a whole.
func (c *child) awaitCompiled(ctx context.Context) error {
	const window = 200 * time.Millisecond
	var since time.Time
	var before time.Duration
	return c.await(ctx, func() (bool, error) {
		if time.Since(since) < window {
			return false, nil
		}
		threads, err := procfs.AllThreads(c.cmd.Process.Pid)
		var now time.Duration
		for _, thread := range threads {
			if stat, err := thread.Stat(); err == nil && strings.Contains(stat.Comm, "Compiler") {
				now += time.Duration(stat.CPUTime() * float64(time.Second))
			}
		}
		used := now - before
		since, before = time.Now(), now
		return used < window/4, err
	})
}
