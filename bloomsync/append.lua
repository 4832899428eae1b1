-- KEYS: staging. ARGV: offset, TTL in ms, chunk. Returns the key's length, which shows a lost chunk.

local staging, offset, ttl, chunk = KEYS[1], tonumber(ARGV[1]), ARGV[2], ARGV[3]

local length = redis.call('STRLEN', staging)
if length == offset then -- else this is a repeat, or the key was evicted
  length = redis.call('APPEND', staging, chunk)
  redis.call('PEXPIRE', staging, ttl)
end
return length
