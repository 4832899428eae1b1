-- Compare-and-set, with the functions of string.lua or hash.lua.
-- Five arguments a key: old bytes, new bytes, TTL in ms (0: none), how, n.
--   how = "set" or "del": if n > 0, the key must not have more than n ms left.
--   how = "move": the key's TTL, if it has one, grows by n ms, and to no less than the TTL given.
-- Returns, for each key, 1 if written, 2 if the key had changed and 4 if it had gone.

local function swap(key, old, new, ttl, how, n, spared)
  local same, compared = holds(key, old, spared)
  if not same or how ~= 'del' and not can_store(key, compared) then
    return redis.call('PTTL', key) == -2 and 4 or 2
  end
  if how == 'move' then
    local left = redis.call('PTTL', key)
    ttl = left < 0 and '0' or string.format('%d', math.max(left + n, tonumber(ttl)))
  elseif n ~= '0' then
    local left = redis.call('PTTL', key)
    if left < 0 or left > tonumber(n) then
      return left == -2 and 4 or 2
    end
  elseif old == '' and redis.call('PTTL', key) == -2 then
    return 4
  end
  if how == 'del' then
    redis.call('DEL', key)
  else
    store(key, new, ttl, spared)
  end
  return 1
end

local results = {}
for i = 1, #KEYS do
  results[i] = swap(KEYS[i], unpack(ARGV, (i - 1) * arguments + 1, i * arguments))
end
return results
