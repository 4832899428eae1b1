-- ARGV: a time in ms, a reason. Keeps the latest request.

if tonumber(ARGV[1]) > (tonumber(redis.call('HGET', KEYS[1], 'wanted')) or 0) then
  bookkeep('HSET', KEYS[1], 'wanted', ARGV[1], 'reason', ARGV[2])
end
return 1
