-- Put before every script. KEYS[1] is always the state hash of the bucket that the script works in.

-- A primary that becomes a replica keeps its connections. The error makes the caller connect afresh.
local function run_id()
  local info = redis.call('INFO', 'server', 'replication')
  if string.find(info, 'role:slave', 1, true) then
    error(redis.error_reply('READONLY the server is a replica, not the primary'))
  end
  return string.match(info, 'run_id:(%x+)')
end

-- The bucket's epoch and phase. A server that has restarted or taken over since the epoch began
-- may hold older data than was written, so there the bucket counts as lost.
local function status()
  local state = redis.call('HMGET', KEYS[1], 'run', 'epoch', 'phase')
  if state[1] ~= run_id() then return '', 'lost' end
  return state[2], state[3]
end

local function count(field)
  return tonumber(redis.call('HGET', KEYS[1], field) or 0)
end

-- A marker is 20 digits of message number, then 13 digits of commit time. Comparing such strings
-- is exact, where a Lua number would round above 2^53.
local MESSAGE_DIGITS = 20
