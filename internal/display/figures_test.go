package display

import "testing"

func TestFiguresAreWrittenBriefly(t *testing.T) {
	for _, c := range [][2]string{
		{Number(-123456), "-123,456"}, {Number(1000), "1,000"}, {Rate(9.96), "10"}, {Rate(1234.5), "1,235"},
		{Percent(1e-8), "0.000001%"}, {Percent(1.1e-22), "0%"}, {Percent(1), "100%"}, {Bytes(1_198_160), "1.2 MB"}, {Bytes(512 << 20), "537 MB"},
		{Seconds(0.0123), "12ms"}, {Seconds(0.9999), "1s"}, {Seconds(59.6), "1m"}, {Seconds(4200), "1h 10m"},
	} {
		if c[0] != c[1] {
			t.Errorf("got %q, want %q", c[0], c[1])
		}
	}
}
