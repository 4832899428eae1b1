-- KEYS: hot, rates, pinned. ARGV: now, until, limit, then a key and its rate for each newcomer.
-- Returns how many newcomers were admitted.

local hot, rates, pinned = KEYS[1], KEYS[2], KEYS[3]
local now, hot_until, limit = ARGV[1], ARGV[2], tonumber(ARGV[3])

local function drop(key)
  redis.call('ZREM', hot, key)
  redis.call('ZREM', rates, key)
end

redis.call('ZREMRANGEBYSCORE', pinned, '-inf', now)
for _, key in ipairs(redis.call('ZRANGE', hot, '-inf', now, 'BYSCORE', 'LIMIT', 0, 1000)) do
  drop(key)
end

local passed = 0 -- pinned keys at the cold end, which each search starts behind
local function make_room(rate)
  while redis.call('ZCARD', hot) >= limit do
    local coldest = redis.call('ZRANGE', rates, passed, passed, 'WITHSCORES')
    if not coldest[1] or coldest[2] * 2 >= tonumber(rate) then
      return false
    elseif redis.call('ZSCORE', pinned, coldest[1]) then
      passed = passed + 1
    else
      drop(coldest[1])
    end
  end
  return true
end

local admitted = 0
for i = 4, #ARGV, 2 do
  local key, rate = ARGV[i], ARGV[i + 1]
  if redis.call('ZSCORE', hot, key) or make_room(rate) then
    redis.call('ZADD', hot, 'GT', hot_until, key)
    redis.call('ZADD', rates, rate, key)
    admitted = admitted + 1
  end
end
return admitted
