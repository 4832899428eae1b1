-- Every change to a filter but an add or an upload. Each step is safe to repeat.
-- KEYS: bitmap, added, info, the builder's lease, the leader's, and in a build its staging key, whose name is its token.
-- For a filter in parts, their manifest stands where the bitmap does.
-- ARGV: step, the query's fingerprint, then the step's own arguments.

local bitmap, added, info, lease, leader, staging = KEYS[1], KEYS[2], KEYS[3], KEYS[4], KEYS[5], KEYS[6]
local step, query = ARGV[1], ARGV[2]
-- While the set has one of these marks, no add has been lost. They are filter.Seal and filter.Unsure.
local seal, unsure = '', 'stoker:suspended'

local function field(name)
  return redis.call('HGET', info, name) or ''
end

local function has(member)
  return redis.call('SISMEMBER', added, member) == 1
end

-- Whether the filter has lost no key.
local function kept()
  return (has(seal) or has(unsure)) and redis.call('EXISTS', bitmap) == 1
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
-- may lack. Returns the reason if the filter was in use until now.
local function verify()
  local node = string.match(redis.call('INFO', 'server'), 'run_id:(%x+)') or ''
  local known, reason = field('query'), 'Redis restarted or failed over'
  if known == query and field('node') == node then
    return ''
  end
  local marked = has(seal) or has(unsure)
  if known ~= query then
    reason = known == '' and 'it has not been built' or 'the query or the key changed'
    redis.call('UNLINK', info)
  end
  unseal(reason)
  redis.call('HSET', info, 'query', query, 'node', node)
  return marked and reason or ''
end

local tending = {}

function tending.verify()
  return verify()
end

-- A poll has added every id that it found above a floor. A build may have set another meanwhile.
function tending.advance(from, to)
  if field('floor') == from then
    redis.call('HSET', info, 'floor', to)
  end
  return 'ok'
end

-- Returns 1 if a filter that has been built got into trouble, or out of it. The first write is one that
-- a full Redis allows, after which it allows a script's other writes too.
function tending.renew(mark, trouble, ttl, now)
  if redis.call('SREM', added, mark == seal and unsure or seal) == 1 then
    redis.call('SADD', added, mark)
  end
  if kept() then
    live(ttl, now)
  end
  local before = field('suspended')
  if trouble == '' then
    redis.call('HDEL', info, 'suspended')
  else
    redis.call('HSET', info, 'suspended', trouble)
  end
  return (before == '') ~= (trouble == '') and field('build') ~= '' and 1 or 0
end

-- Returns the reason if the filter was in use until now.
function tending.unseal(reason)
  local used = kept()
  unseal(reason)
  return used and reason or ''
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
  if floor == '' then
    redis.call('HDEL', info, 'floor')
  elseif not kept() or field('floor') == '' then -- else the live filter still needs the ids above its own
    redis.call('HSET', info, 'floor', floor)
  end
  return 'ok'
end

-- A build makes no filter complete by itself, but it leaves a seal that a daemon is renewing.
function building.publish(size, ids, rate, now, announced, short_ttl, long_ttl)
  if field('build') == staging then
    return 'ok'
  elseif redis.call('STRLEN', staging) ~= tonumber(size) or not has(staging) then
    return 'again'
  end
  redis.call('RENAME', staging, bitmap)
  local tended = redis.call('EXISTS', leader) == 1
  if announced == '1' then
    redis.call('SADD', added, seal)
    redis.call('SREM', added, unsure)
    live(long_ttl, now)
  elseif tended and has(seal) then
    live(short_ttl, now)
  else
    redis.call('SADD', added, unsure)
    redis.call('SREM', added, seal)
    live(long_ttl, now)
  end
  if not tended then
    redis.call('HDEL', info, 'suspended')
  end
  redis.call('SREM', added, staging)
  redis.call('HDEL', info, 'reason', 'doubted', 'doubted_at')
  redis.call('HSET', info, 'build', staging, 'ids', ids, 'rate', rate, 'built', now)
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

-- The floor goes back to where the walk began: the app's filter may have lost what polls added since.
function building.merged(receipt, floor, ids, rate, now)
  redis.call('HDEL', info, 'reason')
  redis.call('HSET', info, 'build', staging, 'receipt', receipt, 'floor', floor, 'ids', ids, 'rate', rate, 'built', now)
  return 'ok'
end

if tending[step] then
  return tending[step](unpack(ARGV, 3))
elseif redis.call('GETRANGE', lease, 0, -1) ~= ARGV[3] then
  return 'lost'
end
verify()
return building[step](unpack(ARGV, 4))
