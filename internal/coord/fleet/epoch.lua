-- ARGV: the time in ms. Returns the time that the key holds, which is that one if it held none.

local epoch = tonumber(redis.call('GETRANGE', KEYS[1], 0, 31))
if epoch then
  return epoch
end
bookkeep('SET', KEYS[1], ARGV[1])
return tonumber(ARGV[1])
