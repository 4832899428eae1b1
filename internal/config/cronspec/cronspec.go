// Package cronspec reads cron expressions into schedules that are safe across daylight saving time.
package cronspec

import (
	"regexp"
	"strconv"
	"strings"
	"time"
	_ "time/tzdata" // CRON_TZ must work where the system has no zone files

	"github.com/robfig/cron/v3"

	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/problem"
)

const example = `write it like "0 4 * * *", "@hourly" or "@every 10m"`

// Parse reads five fields, six with seconds first, or a descriptor such as "@daily". The zone is
// the machine's unless the spec starts with "CRON_TZ=NAME".
func Parse(spec string) (keyspace.Schedule, error) {
	zone, fields, err := cutZone(strings.Fields(spec))
	switch {
	case err != nil:
		return nil, err
	case len(fields) == 0:
		return nil, problem.New("it has no schedule; %s", example)
	case fields[0] == "@every":
		return parseEvery(strings.Join(fields[1:], ""), zone)
	case strings.HasPrefix(fields[0], "@"):
	case len(fields) != 5 && len(fields) != 6:
		return nil, problem.New("it needs 5 fields, or 6 with seconds first, and has %d; %s", len(fields), example)
	default:
		if err := checkFields(fields); err != nil {
			return nil, err
		}
		fields[len(fields)-1] = sundayAsZero(fields[len(fields)-1])
	}

	parser := cron.NewParser(cron.SecondOptional | cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow | cron.Descriptor)
	parsed, err := parser.Parse(strings.Join(fields, " "))
	if err != nil {
		return nil, problem.New("it is not a cron expression (%w); %s", err, example)
	}
	times, ok := parsed.(*cron.SpecSchedule)
	if !ok || neverFires(*times) {
		return nil, problem.New("it never fires; name a day that its months have")
	}
	return newSchedule(*times, zone), nil
}

// cutZone does what the library would, since the library panics on a zone with nothing after it.
func cutZone(fields []string) (*time.Location, []string, error) {
	if len(fields) == 0 {
		return time.Local, nil, nil
	}
	name, ok := strings.CutPrefix(strings.TrimPrefix(fields[0], "CRON_"), "TZ=")
	if !ok {
		return time.Local, fields, nil
	}
	zone, err := time.LoadLocation(name)
	if err != nil || name == "" {
		return nil, nil, problem.New("there is no time zone %q; use a name such as Asia/Shanghai or UTC", name)
	}
	return zone, fields[1:], nil
}

func parseEvery(text string, zone *time.Location) (keyspace.Schedule, error) {
	period, err := time.ParseDuration(text)
	if err != nil || period < time.Second {
		return nil, problem.New(`@every needs a duration of a second or more; write it like "@every 10m"`)
	}
	return every{period, zone}, nil
}

var quartzOnly = regexp.MustCompile(`(?i)^(\d*|[a-z]{3})(L|W|LW)$|^L-|#`)

// checkFields refuses what the library would misread, such as "*/90" for every 90 minutes.
func checkFields(fields []string) error {
	spans := []int{60, 60, 24, 31, 12, 7}[6-len(fields):]
	for i, field := range fields {
		for item := range strings.SplitSeq(field, ",") {
			_, text, _ := strings.Cut(item, "/")
			if step, err := strconv.Atoi(text); err == nil && step > spans[i] {
				return problem.New(`the step in %q is longer than its field; for a long period write it like "@every 90m"`, item)
			}
			if quartzOnly.MatchString(item) {
				return problem.New("%q needs Quartz's L, W or #, which Stoker does not have; name the days by number", item)
			}
			if item == "" || strings.HasPrefix(item, "*-") || strings.HasPrefix(item, "?-") {
				return problem.New("%q is not a list of values and ranges; %s", field, example)
			}
		}
	}
	return nil
}

// sundayAsZero rewrites a weekday field's 7, and ranges that end on Sunday, for a library that
// counts only from 0 to 6.
func sundayAsZero(field string) string {
	items := strings.Split(strings.ToLower(field), ",")
	for i, item := range items {
		span, stepText, stepped := strings.Cut(item, "/")
		if !stepped {
			stepText = "1"
		}
		from, to, isRange := strings.Cut(span, "-")
		if !isRange && !stepped {
			to = from
		}
		first, known := weekday(from)
		step, err := strconv.Atoi(stepText)
		if !known || err != nil || step < 1 || to != "7" && (to != "sun" || first == 0) {
			continue
		}
		var days []string
		for day := first; day <= 7; day += step {
			days = append(days, strconv.Itoa(day%7))
		}
		items[i] = strings.Join(days, ",")
	}
	return strings.Join(items, ",")
}

func weekday(text string) (int, bool) {
	for day := time.Sunday; day <= time.Saturday; day++ {
		if strings.EqualFold(text, day.String()[:3]) {
			return int(day), true
		}
	}
	day, err := strconv.Atoi(text)
	return day, err == nil && day >= 0 && day <= 7
}

// neverFires searches the five years from 2000, which hold every date there is.
func neverFires(times cron.SpecSchedule) bool {
	times.Location = time.UTC
	return times.Next(time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)).IsZero()
}
