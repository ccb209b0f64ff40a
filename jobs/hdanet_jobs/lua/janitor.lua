-- The janitors' steps.

-- With no ready worker at all, these jobs wait like any other.
local function fail_unserved(queue, route, workers)
  local ids = rq.first(queue, 100)
  local wanted = #workers > 0 and #ids > 0
  for _, report in ipairs(wanted and workers or {}) do
    if (cjson.decode(report).keys or {})[route.key] then wanted = false end
  end
  if not wanted then return call('HDEL', UNSERVED, queue) end
  call('HSETNX', UNSERVED, queue, stamp(now))
  if now - call('HGET', UNSERVED, queue) < args.patience then return end
  for _, id in ipairs(ids) do
    local job = load(id)
    if not is_open(job) then
      rq.remove(queue, id)
    else
      fail(job, 'model_unavailable', ('No worker has had the model %s for %d seconds.'):format(route.model, args.patience))
    end
  end
end

-- A worker that dies between RQ's dequeue and its claim leaves the job with RQ.
local function take_back_unclaimed(queue)
  for _, id in ipairs(rq.handed_out(queue)) do
    local job = load(id)
    if job.status ~= 'queued' or job.attempt then
      rq.acknowledge(queue, id)
    elseif not job.taken_at then
      call('HSET', key(id), 'taken_at', stamp(now))
    elseif math.abs(now - job.taken_at) > 1 then
      call('HDEL', key(id), 'taken_at')
      rq.acknowledge(queue, id)
      put_back(job)
    end
  end
end

-- One that ends more than its own length from now was granted before the clock was set back.
local function shorten_leases()
  for _, id in ipairs(call('ZRANGEBYSCORE', LEASES, now + args.lease + 1, '+inf')) do
    call('ZADD', LEASES, 'LT', now + (call('HGET', key(id), 'lease') or args.lease), id)
  end
end

function steps.reap()
  local routes = call('HGETALL', ROUTES)
  local live = #routes > 0 and live_workers()
  for i = 1, #routes, 2 do
    table.insert(args.queues, routes[i])
    fail_unserved(routes[i], cjson.decode(routes[i + 1]), live)
  end
  shorten_leases()
  local reaped = call('ZRANGEBYSCORE', LEASES, '-inf', now, 'LIMIT', 0, 100)
  for _, id in ipairs(reaped) do
    local job = load(id)
    if is_open(job) then requeue(job, 'crash') else call('ZREM', LEASES, id) end
  end
  for _, queue in ipairs(args.queues) do take_back_unclaimed(queue) end
  local workers = call('HGETALL', WORKERS)
  for i = 1, #workers, 2 do
    if not is_live(cjson.decode(workers[i + 1])) then call('HDEL', WORKERS, workers[i]) end
  end
  return reaped
end

-- Puts back the jobs that were set aside, and forgets those that have expired.
function steps.tend()
  steps.check()
  for _, range in ipairs({{'-inf', now}, {now + LONGEST_ASIDE + 1, '+inf'}}) do
    for _, id in ipairs(call('ZRANGEBYSCORE', ASIDE, unpack(range))) do
      call('ZREM', ASIDE, id)
      local job = load(id)
      if job.status == 'queued' then put_back(job) end
    end
  end
  for _, expired in ipairs(call('ZRANGEBYSCORE', EXPIRING, '-inf', now, 'LIMIT', 0, 1000)) do
    drop_from_indexes(expired:match('(%S+) (%S+) (%S+)'))
    call('ZREM', EXPIRING, expired)
    call('HSET', STATE, 'erased', 1)
  end
end

function steps.due()
  return call('ZRANGEBYSCORE', TRASH, '-inf', now, 'LIMIT', 0, 1000)
end

function steps.forget()
  for _, file in ipairs(args.files) do
    call('DECRBY', STORED, call('HGET', FILES, file) or 0)
    call('HDEL', FILES, file)
    call('ZREM', TRASH, file)
    local owner, bytes = (call('HGET', CLAIMS, file) or ''):match('(%S+) (%S+)')
    if owner then
      add_claimed(owner, bytes == '0' and bytes or '-' .. bytes)
      call('HDEL', CLAIMS, file)
    end
  end
end

function steps.orphans()
  local orphans = {}
  for file, id in pairs(args.files) do
    if call('HEXISTS', FILES, file) == 0 and not is_open(load(id)) then table.insert(orphans, file) end
  end
  return orphans
end

function steps.identity()
  return call('HMGET', STATE, 'id', 'retention')
end

-- True at most once in `seconds`, and only if something has been erased since the last time.
function steps.begin_rewrite()
  local due = call('HEXISTS', STATE, 'erased') == 1 and call('SET', 'hdanet:rewritten', 1, 'NX', 'EX', args.seconds)
  return due and call('HDEL', STATE, 'erased')
end

-- Gives the jobs of formats 1 and 2 what later ones get as they go. It looks at some, and gives the cursor for the next.
function steps.adopt()
  if call('HEXISTS', STATE, 'adopted') == 1 then return '0' end
  local cursor, names = unpack(call('SCAN', args.cursor, 'MATCH', key('*'), 'COUNT', 500))
  for _, name in ipairs(names) do
    local job = load(name:sub(#key('') + 1))
    if job.id and not job.share then
      call('HSET', key(job.id), 'share', redis.sha1hex(args.secret .. job.id))
      add_to_indexes(job)
      if job.expires_at then call('ZADD', EXPIRING, job.expires_at, expiry_entry(job)) end
      if job.status == 'queued' and not job.attempt then join_line(job) end
      for _, file in ipairs({job.upload, job.result and cjson.decode(job.result).file}) do
        local bytes = call('HGET', FILES, file)
        if bytes then claim_space(file, job.owner, bytes) end
      end
    end
  end
  if cursor == '0' then call('HSET', STATE, 'adopted', 1) end
  return cursor
end
