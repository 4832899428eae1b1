package entries

import (
	"cmp"
	"context"
	_ "embed"
	"strconv"

	"github.com/cache-stoker/stoker/internal/codec"
)

var (
	//go:embed hash.lua
	hashSource string
	//go:embed add_hash.lua
	addHashSource string
	//go:embed read_hash.lua
	readHashSource string
	//go:embed timed_fields.lua
	timedFieldsSource string

	swapHashScript = newScript(timedFieldsSource + hashSource + swapSource)
	addHashScript  = newScript(timedFieldsSource + hashSource + addHashSource)
	readHashScript = newScript(timedFieldsSource + readHashSource)
)

// addHashes is Add for hashes.
func (c *Cache) addHashes(ctx context.Context, writes []Write) ([]Result, error) {
	return c.eval(ctx, addHashScript.once(), keysOf(writes), nil, func(args []any, i int) []any {
		return append(args, writes[i].New.Raw, millis(writes[i].New.TTL))
	})
}

// hashes is Read for hashes. The TTLs come first, which saves a script for each key that is absent.
func (r *reading) hashes(ctx context.Context) {
	ttls := map[int]Entry{}
	var present []int
	r.dates(ctx, func(i int, e Entry) {
		if e.Form == codec.Missing {
			r.emit(i, e)
		} else {
			ttls[i], present = e, append(present, i)
		}
	})
	r.inGroups(r.fetchHashes(ctx, present, ttls, headBytes), func(group []int) (longer []int) {
		for _, long := range r.fetchHashes(ctx, group, ttls, codec.MaxValueBytes) {
			longer = append(longer, long.i)
		}
		return longer
	})
}

// fetchHashes emits the chosen hashes that are no longer than limit, and returns the others.
func (r *reading) fetchHashes(ctx context.Context, chosen []int, ttls map[int]Entry, limit int64) (longer []sized) {
	if r.stopped {
		return nil
	}
	calls := make([]scriptCall, len(chosen))
	for n, i := range chosen {
		calls[n] = scriptCall{from: i, to: i + 1}
	}
	r.timed(func() {
		inSteps(ctx, len(calls), func(from, to int) {
			r.sendScripts(ctx, readHashScript, r.keys, calls[from:to], func(scriptCall) []any { return []any{codec.MaxFields, limit} })
		})
	})
	for _, call := range calls {
		i, err := call.from, call.reply.Err()
		size, tooLong := call.reply.Val().(int64)
		flat, _ := call.reply.StringSlice()
		switch {
		case isWrongType(err):
			r.emit(i, ofAnotherType("hash"))
		case err != nil:
			r.failure = cmp.Or(r.failure, err)
		case size < 0:
			longer = append(longer, sized{i, codec.MaxValueBytes + 1})
		case tooLong:
			longer = append(longer, sized{i, size})
		case len(flat) == 0:
			r.emit(i, Entry{})
		default:
			fields := make(map[string]string, len(flat)/2)
			for n := 0; n+1 < len(flat); n += 2 {
				fields[flat[n]] = flat[n+1]
			}
			e := ttls[i]
			e.Raw = codec.HashValue(fields)
			e.Value, e.hash = e.Raw, true
			e.TimedFields, _ = strconv.Atoi(flat[len(flat)-1])
			r.emit(i, e)
		}
	}
	return longer
}
