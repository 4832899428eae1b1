-- Reads one hash. ARGV: the most fields, and the most bytes.
-- Returns its names and values in turn and then what timed_fields says; or its size if it has more bytes, or -1
-- if it has more fields.
local key = KEYS[1]
local count = redis.call('HLEN', key)
if count == 0 then
  return {}
elseif count > tonumber(ARGV[1]) then
  return -1
end
local size, names = 0, redis.call('HKEYS', key)
for _, name in ipairs(names) do
  size = size + 8 + #name + redis.call('HSTRLEN', key, name)
end
if size > tonumber(ARGV[2]) then
  return size
end
local reply = redis.call('HRANDFIELD', key, count, 'WITHVALUES')
reply[#reply + 1] = tostring(timed_fields(key, names))
return reply
