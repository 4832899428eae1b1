package entries

import (
	"context"
	"time"
)

// Redis serves nobody else while it works through a script, or through the commands that it has read from one client.
const (
	// keysPerScript take about half a millisecond.
	keysPerScript = 100
	// smallStep is as many keys as take about as long as a round trip.
	smallStep = 16
)

type smallStepsKey struct{}

// InSmallSteps has reads and scripts take only a few keys for each round trip, until some time. The apps' commands then
// never wait long behind them.
func InSmallSteps(ctx context.Context, until time.Time) context.Context {
	return context.WithValue(ctx, smallStepsKey{}, until)
}

// inSteps calls send for each part of n keys that is to share a round trip.
func inSteps(ctx context.Context, n int, send func(from, to int)) {
	until, _ := ctx.Value(smallStepsKey{}).(time.Time)
	for from, to := 0, 0; from < n; from = to {
		to = n
		if time.Now().Before(until) {
			to = min(from+smallStep, n)
		}
		send(from, to)
	}
}
