// Package lease gives one process at a time the right to a piece of work, through a key in Redis.
package lease

import (
	"context"
	"crypto/rand"
	_ "embed" // the script
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/cache-stoker/stoker/internal/loop"
	"github.com/cache-stoker/stoker/internal/redisconn"
)

// TTL is how long a lease outlives a holder that crashed.
const TTL = 10 * time.Second

const (
	renewEvery = 2 * time.Second
	// trustFor counts from before a renewal was sent, so the holder gives up before Redis does.
	trustFor = TTL - 2*time.Second
)

// ErrLost is the cause of a lease's context ending while the work was still wanted.
var ErrLost = errors.New("the lease was lost")

//go:embed lease.lua
var source string

var script = redisconn.BookkeepingScript(source)

// A take that got no answer may still arrive, and a release may not. The key then holds a token of this
// process that nothing here is using, and there is no need to wait for it to expire.
var (
	process = rand.Text()
	inUse   sync.Map
)

func abandoned(token string) bool {
	_, used := inUse.Load(token)
	return strings.HasSuffix(token, process) && !used
}

// Lease is a held lease. It is renewed until Release.
type Lease struct {
	// Key holds Token for as long as the lease lasts. A script that publishes work checks that.
	Key, Token string

	rdb     redis.Cmdable
	cancel  context.CancelCauseFunc
	renewer sync.WaitGroup
}

// Owner names this process to whoever waits for its leases.
func Owner() string {
	host, _ := os.Hostname()
	return fmt.Sprintf("%s:%d", host, os.Getpid())
}

// Holder returns the owner named in the value of a lease's key.
func Holder(value string) string {
	owner, _, _ := strings.Cut(value, " ")
	return owner
}

// HeldError says that someone else has the lease.
type HeldError struct{ Holder string }

func (e *HeldError) Error() string { return e.Holder + " holds the lease" }

// Acquire takes a lease or returns a *HeldError. The context it returns ends when the lease can no
// longer be trusted.
func Acquire(ctx context.Context, rdb redis.Cmdable, key, owner string) (context.Context, *Lease, error) {
	l := &Lease{Key: key, Token: owner + " " + rand.Text() + process, rdb: rdb}
	inUse.Store(l.Token, true)
	sent := time.Now()
	if err := l.take(ctx); err != nil {
		inUse.Delete(l.Token)
		return nil, nil, err
	}
	ctx, l.cancel = context.WithCancelCause(ctx)
	l.renewer.Go(func() { l.renew(ctx, sent) })
	return ctx, l, nil
}

func (l *Lease) take(ctx context.Context) error {
	holder, err := l.run(ctx, "take")
	if err == nil && abandoned(holder) {
		_, err = (&Lease{Key: l.Key, Token: holder, rdb: l.rdb}).run(ctx, "release")
		if err == nil {
			holder, err = l.run(ctx, "take")
		}
	}
	switch {
	case err != nil:
		return fmt.Errorf("taking the lease: %w", err)
	case holder != l.Token:
		return &HeldError{Holder: Holder(holder)}
	}
	return nil
}

// Await is Acquire that waits its turn, telling waiting whenever the holder changes. If waiting is nil it
// does not wait.
func Await(ctx context.Context, rdb redis.Cmdable, key, owner string, waiting func(holder string)) (context.Context, *Lease, error) {
	var last string
	for {
		leased, l, err := Acquire(ctx, rdb, key, owner)
		held, ok := errors.AsType[*HeldError](err)
		if !ok || waiting == nil {
			return leased, l, err
		}
		if held.Holder != last {
			last = held.Holder
			waiting(last)
		}
		if err := loop.Sleep(ctx, 200*time.Millisecond); err != nil {
			return nil, nil, err
		}
	}
}

func (l *Lease) renew(ctx context.Context, sent time.Time) {
	distrust := time.AfterFunc(trustFor-time.Since(sent), func() { l.cancel(ErrLost) })
	defer distrust.Stop()
	for loop.Sleep(ctx, renewEvery) == nil {
		sent = time.Now()
		switch holder, err := l.run(ctx, "renew"); {
		case err != nil: // the timer decides when that has gone on too long
		case holder == l.Token:
			distrust.Reset(trustFor - time.Since(sent))
			// Our connections use no key unless they TOUCH it, so eviction would take the lease first.
			// Redis 7.2 and 7.4 ignore a TOUCH in a script.
			l.rdb.Touch(ctx, l.Key)
		default:
			l.cancel(ErrLost)
		}
	}
}

// Release ends the lease's context and frees the lease for others. If Redis does not answer, it expires.
func (l *Lease) Release() {
	l.cancel(nil)
	l.renewer.Wait()
	inUse.Delete(l.Token)
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_, _ = l.run(ctx, "release")
}

func (l *Lease) run(ctx context.Context, step string) (string, error) {
	return script.Run(ctx, l.rdb, []string{l.Key}, step, l.Token, TTL.Milliseconds()).Text()
}
