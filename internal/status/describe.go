package status

import (
	"fmt"
	"time"
)

// State says what a job is doing, or when it will run.
func (j Job) State(now time.Time) string {
	switch u := j.Unfinished; {
	case j.Runner != "" && u != nil && u.Done > 0 && u.Total >= u.Done:
		return fmt.Sprintf("running, %s of about %s", Number(u.Done), Number(u.Total))
	case j.Runner != "" && u != nil && u.Done > 0:
		return fmt.Sprintf("running, %s so far", Number(u.Done))
	case j.Runner != "":
		return "running"
	case j.Due != "":
		return "due: " + j.Due
	case j.Next.IsZero():
		return "no cron; runs when a daemon starts or Redis loses its data"
	}
	return "next " + Relative(j.Next, now)
}

// Outcome says when a job last ran to its end, and with what result.
func (j Job) Outcome(now time.Time) string {
	if j.Last == nil {
		return "no run yet"
	}
	return fmt.Sprintf("last ended %s, took %s: %s", Relative(j.Last.Updated, now), Seconds(j.Last.Updated.Sub(j.Last.Began).Seconds()), j.Last.Summary)
}

// Forms counts the entries of each form that a keyspace with a census has.
func (k Keyspace) Forms() (counts []string) {
	add := func(n int, one, many string) {
		if n > 0 {
			counts = append(counts, Plural(n, one, many))
		}
	}
	add(k.Census.Envelopes, "envelope", "envelopes")
	add(k.Census.Plain, "plain", "plain")
	add(k.Census.Markers, "null marker", "null markers")
	add(k.Census.Unreadable, "unreadable", "unreadable")
	add(k.Census.Oversize, "oversize", "oversize")
	return counts
}

// Overdue says how many entries of a keyspace with a census are overdue, and by how long.
func (k Keyspace) Overdue() string {
	if k.Census.Overdue == 0 {
		return "none"
	}
	return Number(k.Census.Overdue) + ", by up to " + Seconds(k.Census.OverdueSeconds)
}
