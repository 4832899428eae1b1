-- Every change to a filter but an add or an upload. Each step is safe to repeat.
-- KEYS: bitmap, added, info, the builder's lease, the leader's, and in a build its staging key, whose name is its token.
-- For a filter in parts, their manifest stands where the bitmap does.
-- ARGV: step, the query's fingerprint, then the step's own arguments.

local bitmap, added, info, lease, leader, staging = KEYS[1], KEYS[2], KEYS[3], KEYS[4], KEYS[5], KEYS[6]
local step, query = ARGV[1], ARGV[2]
-- The suspension stands in for the seal. Readers ignore it, and while it is there no add has been lost.
local seal, suspension = '', 'stoker:suspended'

local function field(name)
  return redis.call('HGET', info, name) or ''
end

local function has(member)
  return redis.call('SISMEMBER', added, member) == 1
end

-- Whether the filter is whole, be it in use or suspended.
local function kept()
  return (has(seal) or has(suspension)) and redis.call('EXISTS', bitmap) == 1
end

local function live(ttl, now)
  redis.call('PEXPIRE', bitmap, ttl)
  redis.call('HSET', info, 'expires', string.format('%.0f', now + ttl))
end

-- The whole set goes, and with it the token of any build that may lack the same keys.
local function unseal(reason)
  redis.call('UNLINK', added)
  redis.call('HDEL', info, 'floor')
  redis.call('HSET', info, 'reason', reason)
end

-- Unseals a filter that was kept for another query, or on another server, whose last adds this one
-- may lack. Returns the reason if that took a seal away.
local function verify()
  local node = string.match(redis.call('INFO', 'server'), 'run_id:(%x+)') or ''
  local known, reason = field('query'), 'Redis restarted or failed over'
  if known == query and field('node') == node then
    return ''
  end
  local sealed = has(seal)
  if known ~= query then
    reason = known == '' and 'it has not been built' or 'the query or the key changed'
    redis.call('UNLINK', info)
  end
  unseal(reason)
  redis.call('HSET', info, 'query', query, 'node', node)
  return sealed and reason or ''
end

local tending = {}

function tending.verify()
  return verify()
end

-- The tail has added every id that it found above a floor. A build may have set another meanwhile, or
-- other gaps.
function tending.advance(from, to, build, gaps)
  if field('floor') ~= from then
    return 'ok'
  end
  redis.call('HSET', info, 'floor', to)
  if field('build') == build then
    redis.call('HSET', info, 'gaps', gaps)
  end
  return 'ok'
end

-- A poll has succeeded. Returns 1 if that ended a suspension.
function tending.renew(floor, ttl, now)
  if field('floor') ~= floor then
    return 0
  end
  if has(suspension) then
    redis.call('SREM', added, suspension)
    redis.call('SADD', added, seal)
  end
  if kept() then
    live(ttl, now)
  end
  if field('suspended') == '' then
    return 0
  end
  redis.call('HDEL', info, 'suspended')
  return 1
end

-- Returns 1 if the filter was not suspended already. The first write is one that a full Redis allows,
-- after which it allows a script's other writes too.
function tending.suspend(reason, ttl, now)
  local first = field('suspended') == '' or has(seal)
  if redis.call('SREM', added, seal) == 1 then
    redis.call('SADD', added, suspension)
  end
  if kept() then
    live(ttl, now)
  end
  redis.call('HSET', info, 'suspended', reason)
  return first and 1 or 0
end

-- Returns the reason if the filter was whole until now.
function tending.unseal(reason)
  local whole = kept()
  unseal(reason)
  return whole and reason or ''
end

function tending.give_up(from, reason)
  if field('floor') ~= from then
    return ''
  end
  unseal(reason)
  return reason
end

-- A part is gone. Returns the reason, unless a build has replaced the manifest that named it.
function tending.drop(manifest, reason)
  if redis.call('GETRANGE', bitmap, 0, #manifest - 1) ~= manifest then
    return ''
  end
  redis.call('UNLINK', bitmap)
  return reason
end

-- These take the lease's token first, and run only while it holds.
local building = {}

function building.begin(floor)
  redis.call('SADD', added, staging)
  local before = field('floor')
  if floor == '' then
    redis.call('HDEL', info, 'floor')
  elseif not kept() or before == '' then -- else the live filter still needs the ids above its own
    redis.call('HSET', info, 'floor', floor)
  end
  -- A suspended filter may lack ids below the new floor, so only the end of this build may seal it.
  if field('floor') ~= before then
    redis.call('SREM', added, suspension)
  end
  return 'ok'
end

-- With no daemon to renew it, the filter gets the long life. One whose daemon is behind stays suspended.
function building.publish(size, ttl, ids, rate, now, long_ttl, gaps)
  if field('build') == staging then
    return 'ok'
  elseif redis.call('STRLEN', staging) ~= tonumber(size) or not has(staging) then
    return 'again'
  end
  redis.call('RENAME', staging, bitmap)
  local tended = redis.call('EXISTS', leader) == 1
  if tended and field('suspended') ~= '' and not has(seal) then
    redis.call('SADD', added, suspension)
    live(long_ttl, now)
  else
    redis.call('SADD', added, seal)
    redis.call('SREM', added, suspension)
    redis.call('HDEL', info, 'suspended')
    live(tended and ttl or long_ttl, now)
  end
  redis.call('SREM', added, staging)
  redis.call('HDEL', info, 'reason', 'doubted', 'doubted_at')
  redis.call('HSET', info, 'build', staging, 'gaps', gaps, 'ids', ids, 'rate', rate, 'built', now)
  return 'ok'
end

function building.withhold(reason, ids, now)
  unseal(reason)
  redis.call('HSET', info, 'doubted', ids, 'doubted_at', now)
  return 'ok'
end

function building.forget(...)
  redis.call('SREM', added, ...)
  return 'ok'
end

-- For an app's filter. Its size is noted first, so that a creation which is cut short can be taken up again.
function building.merging(receipt)
  redis.call('HSETNX', info, 'receipt', receipt)
  return 'ok'
end

-- The floor goes back to where the walk began: the app's filter may have lost what the tail added since.
function building.merged(receipt, floor, gaps, ids, rate, now)
  redis.call('HDEL', info, 'reason')
  redis.call('HSET', info, 'build', staging, 'receipt', receipt, 'floor', floor, 'gaps', gaps, 'ids', ids, 'rate', rate, 'built', now)
  return 'ok'
end

if tending[step] then
  return tending[step](unpack(ARGV, 3))
elseif redis.call('GETRANGE', lease, 0, -1) ~= ARGV[3] then
  return 'lost'
end
verify()
return building[step](unpack(ARGV, 4))
