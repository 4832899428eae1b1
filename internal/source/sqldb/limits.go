package sqldb

import (
	"context"
	"time"
)

// ClientMargin lets the server's limit strike first: hanging up would leave the query running.
const ClientMargin = time.Second

// IdleTime is how long Stoker keeps a connection, idle or not, so that no firewall forgets it first.
const IdleTime = time.Minute

// briefly is the limit of a statement that only looks for the cause of a fault.
func briefly(limit time.Duration) time.Duration {
	return min(limit, max(limit/5, 200*time.Millisecond))
}

// What a query needs of its session travels in its context, since database/sql passes nothing else to a connection.
type (
	limitKey       struct{}
	wholeValuesKey struct{}
)

// TimeLimit returns how long the server may work on the query that has this context.
func TimeLimit(ctx context.Context) (limit time.Duration, given bool) {
	limit, given = ctx.Value(limitKey{}).(time.Duration)
	return limit, given
}

// WantsWholeValues reports whether the query's rows must end in a BadRow error if the server cut any value short.
func WantsWholeValues(ctx context.Context) bool { return ctx.Value(wholeValuesKey{}) != nil }

func wholeValues(ctx context.Context) context.Context {
	return context.WithValue(ctx, wholeValuesKey{}, true)
}
