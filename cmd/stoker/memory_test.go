package main

import (
	"strings"
	"testing"

	"github.com/cache-stoker/stoker/internal/config"
	"github.com/cache-stoker/stoker/internal/testenv"
)

func TestTheSoftLimitLeavesRoomForAFullIndex(t *testing.T) {
	t.Parallel()
	limit := func(hcl string) int64 {
		cfg, err := config.Load(unreachable(t, hcl))
		testenv.Must(t, err)
		return softLimit(cfg)
	}
	if got := limit(cards); got != baseMemory {
		t.Errorf("with no family it is %d", got)
	}
	if got := limit("scan { max_index_mb = 1024 }\n" + strings.Replace(cards, "<id>", "<id>:*", 1)); got <= baseMemory+1024<<20 {
		t.Errorf("with an index of 1,024 MB it is %d", got)
	}
}
