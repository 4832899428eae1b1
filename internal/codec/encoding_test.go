package codec

import (
	"strings"
	"testing"

	"pgregory.net/rapid"
)

const packed = "\x86\xa2id\x01\xa4name\xa3tea\xa1p\xcb?\xf8\x00\x00\x00\x00\x00\x00\xa1n\xc0\xa1l\x93\xd1\xff8\xce\x00\x01\x11p\xc4\x01x\xa1t\xd6\xff\x00\x00\x00\x05"

func TestEncodingsAreNamed(t *testing.T) {
	for want, values := range map[string][]string{
		"a Python pickle": {
			"\x80\x02}q\x00X\x02\x00\x00\x00idq\x01K\x01s.", "\x80\x05N.", "!\x80\x04N.",
			"\x80\x05\x95\x0b\x00\x00\x00\x00\x00\x00\x00}\x94\x8c\x02id\x94K\x01s.",
		},
		"JDK-serialized":  {"\xac\xed\x00\x05t\x00\x03tea", SpringNull},
		"PHP-serialized":  {`a:1:{s:2:"id";i:1;}`, `O:8:"stdClass":0:{}`, `s:3:"tea";`, "i:-7;", "d:1.5;", "b:0;", "N;"},
		"igbinary":        {"\x00\x00\x00\x02\x14\x01\x11\x02id\x06\x01"},
		"Ruby's Marshal":  {"\x04\x08{\x06:\x07idi\x06", "\x00\x04\x08[\x06i\x06"},
		"MessagePack":     {packed, "\xa4blue", "\xdc\x00\x02\x00\x01"},
		"fastjson":        {`{"@type":"a.Shop","id":12L,"at":new Date(5),"ids":Set[1L],"by":{1:1.5D},"s":"\"7L"}`, "[1L]"},
		"with zlib":       {"x^\xabV\xcaLQ\xb22\xac\x05\x00\x0bM\x02u", "x\xda\xabV\xcaLQ\xb22\xac\x05\x00\x0bM\x02u"},
		"with xz":         {"\xfd7zXZ\x00\x00\x04"},
		"BinaryFormatter": {"\x00\x01\x00\x00\x00\xff\xff\xff\xff\x01\x00\x00\x00\x00"},
		"HTML":            {"\n<!DOCTYPE html><title>", `<div class="a">`},
		"XML":             {`<?xml version="1.0"?><a/>`},
	} {
		for _, raw := range values {
			name := Encoding(raw)
			if !strings.Contains(name, want) {
				t.Errorf("%q is %q, want %s", raw, name, want)
			}
			if e := preset("stoker").Parse(raw); e.Form != Unreadable || !strings.Contains(e.Cause, name) {
				t.Errorf("%q: got %v, %q", raw, e.Form, e.Cause)
			}
		}
	}
	if got := Encoding(`{"size":"12L"}`); got != "JSON" {
		t.Errorf("got %q", got)
	}
}

func TestWhatOnlyResemblesAnEncodingHasNoName(t *testing.T) {
	for _, raw := range []string{
		"", "!", "tea", "12L", "xکتاب", "x^2 + 1", "a:1", "i:7", "<price>", "\x80\x02tea", "\x08\x01\x12\x03tea", "\x00\x00\x00\x02\x00\x01",
		`{"id":12L`, `{1:"a"}`, `{'id': 1}`, packed[:len(packed)-1], packed + "\x00", "\xa3\xff\xfe\xfd", "\xdd\xff\xff\xff\xff\x01",
	} {
		if name := Encoding(raw); name != "" {
			t.Errorf("%q is taken for %s", raw, name)
		}
	}
}

func TestTextMayHoldWhatAnAppSerialized(t *testing.T) {
	f := preset("stoker")
	f.Text = true
	for _, raw := range []string{`a:0:{}`, "<p>tea</p>", packed} {
		if e := f.Parse(raw); e.Form != Plain {
			t.Errorf("%q: got %v, %s", raw, e.Form, e.Cause)
		}
	}
}

func TestEncodingTakesAnyBytes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		start := rapid.SampledFrom([]string{"", "!", "!\x80", "\x92", "\xdf", "\x00\x04\x08", "[", "s:1:\""}).Draw(t, "start")
		raw := start + string(rapid.SliceOf(rapid.Byte()).Draw(t, "rest"))
		if isJSON := Encoding(raw) == "JSON"; isJSON != validJSON(raw) {
			t.Fatalf("%q is %q", raw, Encoding(raw))
		}
	})
}
