package main

import (
	"testing"

	"github.com/cache-stoker/stoker/internal/testenv"
)

func TestBloomCommandsWorkOnAnAppsFilter(t *testing.T) {
	t.Parallel()
	const layout = "ttl = \"1m\"\nbloom {\nlayout = \"redisson\"\nname = \"ids\"\n"
	r := testenv.New(t, products(layout+"}"))
	r.Products(20)
	contains(t, stoker(t, r.Path, exitFailed, "bloom", "rebuild"), "does not exist")
	contains(t, stoker(t, r.Path, exitDone, "bloom", "test", "product:1"), "unfiltered")

	r.Configure(products(layout + "expected_insertions = 10000\n}"))
	contains(t, stoker(t, r.Path, exitDone, "bloom", "rebuild"), "20 ids")
	contains(t, stoker(t, r.Path, exitDone, "bloom", "test", "product:1"), "maybe")
	contains(t, stoker(t, r.Path, exitDone, "inspect", "product:21"), "absent")
}
