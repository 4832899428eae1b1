-- How swap.lua compares and stores a string.
local arguments = 5

local function can_store()
  return true
end

local function holds(key, value)
  -- Reading past the value's end shows a longer one, without reading it whole. Redis is slow to
  -- format a number, so most values get a constant.
  return redis.pcall('GETRANGE', key, '0', #value < 4096 and '4096' or #value) == value
end

local function store(key, value, ttl)
  if ttl == '0' then
    redis.call('SET', key, value)
  else
    redis.call('SET', key, value, 'PX', ttl)
  end
end

