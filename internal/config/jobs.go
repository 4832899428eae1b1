package config

import (
	"math"
	"strconv"
	"time"

	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/config/cronspec"
	"github.com/cache-stoker/stoker/internal/keyspace"
)

const maxQPS = 1e9

// ifPresent turns a job off when its block is not written.
func ifPresent[T any](s *section, job *T) *T {
	if !s.present {
		return nil
	}
	return job
}

func cronOrHourly(s *section) keyspace.Schedule {
	hourly, _ := cronspec.Parse("@hourly")
	return parsed(s.get("cron"), hourly, cronspec.Parse)
}

func readPrewarm(s *section, keys keyspace.Template) *keyspace.Prewarm {
	return ifPresent(s, &keyspace.Prewarm{
		Cron: parsed(s.get("cron"), nil, cronspec.Parse),
		IDs:  readSQL(s.get("ids").onlyIf(!keys.Single(), "an <id> in key"), parseSelect).String(),
	})
}

func readBloom(s *section, keys keyspace.Template) *keyspace.Bloom {
	if s.present && keys.Single() {
		s.fail("a single key has no ids to filter; remove the block, or put <id> in key")
	}
	b := &keyspace.Bloom{
		Cron:              cronOrHourly(s),
		FalsePositiveRate: s.get("false_positive_rate").number(0.01, 1e-9, 0.5),
		Announced:         s.get("announced").boolean(false),
	}
	layout := s.get("layout")
	redisson := layout.choice("stoker", "stoker", "redisson") == "redisson"
	parts := s.get("parts")
	b.Parts = parts.integer(1, 1, keyspace.MaxFilterParts)
	if redisson && b.Parts > 1 {
		parts.reject(strconv.Itoa(b.Parts), `Redisson reads its filter from one string, so it cannot be in parts; remove parts, or use layout = "stoker"`)
	}
	get := func(name string) *setting {
		return s.get(name).onlyIf(redisson || layout.failed, `layout = "redisson"`)
	}
	name := get("name")
	filter := &keyspace.Redisson{
		Name:               name.name(""),
		Codec:              get("codec").choice("kryo5", "kryo5", "marshalling", "string"),
		Element:            get("element").choice("long", "long", "string", "key"),
		ExpectedInsertions: int64(get("expected_insertions").integer(0, 1, math.MaxInt32)),
	}
	if redisson && filter.Element == "long" && keys.Composite() {
		s.fail(`an id of several parts is not a long; set element = "string" or "key"`)
	}
	if redisson {
		name.required(`name = "product-filter", the name that the app gives getBloomFilter`)
		b.Redisson = filter
	}
	return ifPresent(s, b)
}

func readHotkey(s *section, f *codec.Format) *keyspace.Hotkey {
	promote, usual := s.get("promote"), "in_place"
	if f.MixedForms {
		usual = "envelope"
	}
	h := &keyspace.Hotkey{
		MinQPS:   s.get("min_qps").number(100, 0.1, maxQPS),
		MaxKeys:  s.get("max_keys").integer(1000, 1, 100_000),
		CoolDown: s.get("cool_down").duration(10*time.Minute, time.Millisecond),
		Wrap:     promote.choice(usual, "envelope", "in_place") == "envelope",
		Monitor:  s.get("sampler").choice("monitor", "monitor", "reports") == "monitor",
	}
	switch {
	case h.Wrap && f.Storage != codec.String:
		promote.reject("envelope", `only JSON and text can have an envelope, and these values are neither; use "in_place"`)
	case h.Wrap && !f.MixedForms:
		promote.reject("envelope", `this format's readers do not take both plain values and envelopes; use "in_place", or format { mixed_forms = true } if yours do`)
	}
	return ifPresent(s, h)
}

func readAudit(s *section) *keyspace.Audit {
	return ifPresent(s, &keyspace.Audit{
		Cron:   cronOrHourly(s),
		Sample: s.get("sample").integer(1000, 1, 10_000_000),
		Repair: s.get("repair").boolean(false),
	})
}
