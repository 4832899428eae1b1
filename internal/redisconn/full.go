package redisconn

import "strings"

// Full reports whether Redis refused a command, alone or within a script, because it has reached its maxmemory.
func Full(err error) bool {
	// Redis 6.2 puts a script's refusal in the middle of another error, so the prefix does not tell.
	return Refused(err) && strings.Contains(err.Error(), "OOM command not allowed")
}
