// With -profile, the benchmarks compile this file into the stoker command.
package main

import (
	"os"
	"runtime/pprof"
)

func init() { mustProfile(pprof.StartCPUProfile(createProfile(".cpu"))) }

func exitProfiled(code int) {
	pprof.StopCPUProfile()
	mustProfile(pprof.Lookup("allocs").WriteTo(createProfile(".heap"), 0))
	os.Exit(code)
}

func createProfile(suffix string) *os.File {
	f, err := os.Create(os.Getenv("STOKER_BENCH_PROFILE") + suffix)
	mustProfile(err)
	return f
}

func mustProfile(err error) {
	if err != nil {
		panic(err)
	}
}
