-- Set-if-absent for a hash. Two arguments a key: the value, and its TTL in ms.
-- Returns, for each key, 1 if written and 2 if it exists.
local results = {}
for i, key in ipairs(KEYS) do
  results[i] = 2
  if redis.call('SET', key, '', 'NX') then -- unlike EXISTS, it counts as no miss in the hit rate
    redis.call('DEL', key)
    store(key, ARGV[2 * i - 1], ARGV[2 * i])
    results[i] = 1
  end
end
return results
