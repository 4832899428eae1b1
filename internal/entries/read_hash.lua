-- Reads one hash. ARGV: the most fields, and the most bytes.
-- Returns its names and values in turn, or its size if it has more bytes, or -1 if it has more fields.
local key = KEYS[1]
local count = redis.call('HLEN', key)
if count == 0 then
  return {}
elseif count > tonumber(ARGV[1]) then
  return -1
end
local size = 0
for _, name in ipairs(redis.call('HKEYS', key)) do
  size = size + 8 + #name + redis.call('HSTRLEN', key, name)
end
if size > tonumber(ARGV[2]) then
  return size
end
return redis.call('HRANDFIELD', key, count, 'WITHVALUES')
