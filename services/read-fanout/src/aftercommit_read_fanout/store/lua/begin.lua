-- Starts the epoch ARGV[1]. What survived is kept: it is true, and at worst incomplete.
redis.call('HSET', KEYS[1], 'run', run_id(), 'epoch', ARGV[1], 'phase', 'revocations',
  'withdrawals', count('logged'), 'erased', 0)
return 0
