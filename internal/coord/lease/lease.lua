-- ARGV: step, token, TTL in ms. Returns the token that holds the lease, or "".

local lease, step, token, ttl = KEYS[1], ARGV[1], ARGV[2], ARGV[3]

local holder = redis.call('GETRANGE', lease, 0, -1)
if step == 'take' and holder == '' then
  bookkeep('SET', lease, token, 'PX', ttl)
  return token
elseif step == 'renew' and holder == token then
  redis.call('PEXPIRE', lease, ttl)
elseif step == 'release' and holder == token then
  redis.call('DEL', lease)
end
return holder
