-- How swap.lua and add_hash.lua compare and store a hash, whose value is as codec.AppendField writes it.
local function fields(value)
  local list, at = {}, 1
  while at <= #value do
    list[#list + 1], at = struct.unpack('>I4c0', value, at)
  end
  return list
end

local function holds(key, value)
  local wanted = fields(value)
  if redis.pcall('HLEN', key) ~= #wanted / 2 then
    return false
  end
  local found, has = redis.call('HRANDFIELD', key, #wanted / 2, 'WITHVALUES'), {}
  for i = 1, #found, 2 do
    has[found[i]] = found[i + 1]
  end
  for i = 1, #wanted, 2 do
    if has[wanted[i]] ~= wanted[i + 1] then
      return false
    end
  end
  return true
end

local function store(key, value, ttl)
  local list = fields(value)
  for i = 1, #list, 1000 do -- unpack takes only so many
    redis.call('HSET', key, unpack(list, i, math.min(i + 999, #list)))
  end
  -- Old fields go one by one. Deleting the key would reset how often LFU has seen it used.
  if redis.call('HLEN', key) > #list / 2 then
    local kept = {}
    for i = 1, #list, 2 do
      kept[list[i]] = true
    end
    for _, name in ipairs(redis.call('HKEYS', key)) do
      if not kept[name] then
        redis.call('HDEL', key, name)
      end
    end
  end
  if ttl ~= '0' then
    redis.call('PEXPIRE', key, ttl)
  end
end

