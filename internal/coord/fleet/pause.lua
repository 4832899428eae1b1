-- ARGV: who pauses, and when. A pause that is in force stays as it is.

if redis.call('STRLEN', KEYS[1]) == 0 then
  bookkeep('SET', KEYS[1], ARGV[1])
end
return 1
