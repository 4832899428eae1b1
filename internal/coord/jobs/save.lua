-- KEYS: record, lease. ARGV: the lease's token, "unfinished" or "last", the run.
-- Returns 0, and writes nothing, if the lease has passed to someone else.

if redis.call('GETRANGE', KEYS[2], 0, -1) ~= ARGV[1] then
  return 0
end
redis.call('HDEL', KEYS[1], 'unfinished')
bookkeep('HSET', KEYS[1], ARGV[2], ARGV[3])
return 1
