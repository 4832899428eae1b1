-- timed_fields returns how many of a hash's fields have TTLs of their own, or -1 if the server will not say.
-- Redis has such TTLs from 7.4 on, and Valkey from 9.0.
local function timed_fields(key, names)
  local supported = (rawget(redis, 'REDIS_VERSION_NUM') or 0) >= 0x070400 or (rawget(redis, 'VALKEY_VERSION_NUM') or 0) >= 0x090000
  if not supported or #names == 0 then
    return 0
  end
  local ttls, timed = redis.pcall('HPTTL', key, 'FIELDS', #names, unpack(names)), 0
  if ttls.err then
    return -1
  end
  for _, ttl in ipairs(ttls) do
    timed = timed + (ttl >= 0 and 1 or 0)
  end
  return timed
end

