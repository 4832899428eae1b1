// Package audit compares cached entries with what Stoker would write from MySQL.
package audit
