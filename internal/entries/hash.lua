-- How swap.lua and add_hash.lua compare and store a hash, whose value is as codec.AppendField writes it.
local function fields(value)
  local list, at = {}, 1
  while at <= #value do
    list[#list + 1], at = struct.unpack('>I4c0', value, at)
  end
  return list
end

-- A hash has a sixth argument: the fields to leave as they are, which neither value has.
local arguments = 6

local function names(value)
  local set, list = {}, fields(value or '')
  for i = 1, #list, 2 do
    set[list[i]] = true
  end
  return set
end

local function holds(key, value, spared)
  local wanted, ignored = fields(value), names(spared)
  local count = redis.pcall('HLEN', key)
  if count ~= (#wanted + #fields(spared)) / 2 then
    return false
  end
  local found, has, compared = redis.call('HRANDFIELD', key, count, 'WITHVALUES'), {}, {}
  for i = 1, #found, 2 do
    if not ignored[found[i]] then
      has[found[i]], compared[#compared + 1] = found[i + 1], found[i]
    end
  end
  for i = 1, #wanted, 2 do
    if has[wanted[i]] ~= wanted[i + 1] then
      return false
    end
  end
  return #compared == #wanted / 2, compared
end

-- HSET would end a field's own TTL, which the app may have set since the hash was read.
local function can_store(key, compared)
  return timed_fields(key, compared) == 0
end

local function store(key, value, ttl, spared)
  local list = fields(value)
  for i = 1, #list, 1000 do -- unpack takes only so many
    redis.call('HSET', key, unpack(list, i, math.min(i + 999, #list)))
  end
  -- Old fields go one by one. Deleting the key would reset how often LFU has seen it used.
  if redis.call('HLEN', key) > #list / 2 then
    local kept = names(spared)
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

