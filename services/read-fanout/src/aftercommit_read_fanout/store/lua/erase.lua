-- Drops withdrawn readers' markers, and tells the gateways that watch those rooms.
-- ARGV: MessagePack array of readers, the same of their withdrawal times, then room keys.
local readers, times = cmsgpack.unpack(ARGV[1]), cmsgpack.unpack(ARGV[2])
for r = 3, #ARGV do
  local room = ARGV[r]
  for i, marker in ipairs(redis.call('HMGET', room, unpack(readers))) do
    if marker and tonumber(string.sub(marker, MESSAGE_DIGITS + 1)) <= times[i] then
      redis.call('HDEL', room, readers[i])
      redis.call('SPUBLISH', room, '-' .. readers[i])
    end
  end
end
return 0
