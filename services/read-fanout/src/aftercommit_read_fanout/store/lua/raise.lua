-- Raises markers and publishes those that rose.
-- ARGV: epoch, withdrawals known to the caller, TTL in seconds, '1' to publish,
--       and a MessagePack array of: room key, n, n readers, n markers, room key, ...
-- Returns how many rose, or -1, having done nothing, if the caller is behind on the state.
local call, sub = redis.call, string.sub
local state = call('HMGET', KEYS[1], 'epoch', 'phase')
if state[1] ~= ARGV[1] or state[2] == 'revocations' or count('withdrawals') > tonumber(ARGV[2]) then
  return -1
end

-- Only a rebuild that is still under way may be silent: its end makes the gateways reload.
local publish = ARGV[4] == '1' or state[2] == 'ready'
local ttl, batch = ARGV[3], cmsgpack.unpack(ARGV[5])
local writes, news = {}, {}
local at, size, total = 1, #batch, 0
while at < size do
  local room, n = batch[at], batch[at + 1]
  local stored = call('HMGET', room, unpack(batch, at + 2, at + 1 + n))
  local written, risen = 0, 0
  for i = 1, n do
    local reader, new, old = batch[at + 1 + i], batch[at + 1 + n + i], stored[i]
    -- The same message read again keeps the later time, which is what a withdrawal looks at.
    if not old or old < new then
      writes[written + 1], writes[written + 2] = reader, new
      written = written + 2
      if not old or old < sub(new, 1, MESSAGE_DIGITS) then
        news[risen + 1], news[risen + 2] = reader, new
        risen = risen + 2
      end
    end
  end
  if written > 0 then
    call('HSET', room, unpack(writes, 1, written))
    call('EXPIRE', room, ttl)
  end
  if risen > 0 and publish then
    call('SPUBLISH', room, risen == 2 and news[1] .. news[2] or table.concat(news, '', 1, risen))
  end
  total = total + risen / 2
  at = at + 2 + 2 * n
end
return total
