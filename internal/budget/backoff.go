package budget

import (
	"errors"
	"math/rand/v2"
	"time"

	"github.com/go-sql-driver/mysql"
)

const (
	firstBackoff   = 100 * time.Millisecond
	longestBackoff = 5 * time.Second
)

// backoff is a pause that doubles with each failure. The zero value holds nothing back.
type backoff struct {
	step  time.Duration
	until time.Time
}

func (b *backoff) holds(now time.Time) bool { return now.Before(b.until) }

func (b *backoff) fail(now time.Time) {
	if b.holds(now) { // queries that were in flight together are one failure
		return
	}
	b.step = min(max(2*b.step, firstBackoff), longestBackoff)
	b.until = now.Add(b.step/2 + rand.N(b.step/2))
}

// serverFailed tells trouble with the whole server from an objection to one statement.
func serverFailed(err error) bool {
	answer, ok := errors.AsType[*mysql.MySQLError](err)
	if !ok {
		return true
	}
	switch answer.Number {
	case 1040, 1203, 1226, // too many connections, or a user's limit reached
		1037, 1041, 1135, // out of memory or threads
		1044, 1045, 1049, 1129, 1130, 1698, 1820, 1862, 3118, 4151, // no session for this user
		1205, 1969, 3024, // timed out
		1053, 1927, 4031: // shutting down, or the connection was ended
		return true
	}
	return string(answer.SQLState[:2]) == "08" // the standard's class of connection errors
}
