-- ARGV: room keys. Returns each room's readers and markers end to end, as they are published,
-- or nothing while the bucket is not whole.
local _, phase = status()
if phase ~= 'ready' then return false end
local rooms = {}
for i, room in ipairs(ARGV) do
  rooms[i] = table.concat(redis.call('HGETALL', room))
end
return rooms
