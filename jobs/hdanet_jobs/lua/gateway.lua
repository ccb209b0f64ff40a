-- The gateways' steps. Where `owner` is EVERYONE, the step may touch any job.

local RESERVED = 0.1  -- of the queue and of the store, shared equally among the keys

-- A key may always fill its own reserve, and beyond that what is reserved for no other. The amounts include the new job.
local function is_within_share(limit, total, own)
  local reserve = limit * RESERVED / args.keys
  return own <= math.max(reserve, 1) or total <= limit - reserve * (args.keys - 1)
end

local function refusal(bytes)
  local named = call('HGET', API_KEYS, args.owner)
  if named and cjson.decode(named).revoked then return {'revoked'} end
  if call('HEXISTS', STATE, 'paused') == 1 then return {'paused'} end
  local waiting, stored = call('ZCARD', WAITING), tonumber(call('GET', STORED) or 0)
  if args.keys < 2 then
    if waiting >= args.max_queued then return {'queue_full', waiting} end
    return stored + bytes > args.max_stored and {'store_full', stored + bytes}
  end
  local queued = call('ZCARD', index(args.owner, 'queued'))
  if not is_within_share(args.max_queued, waiting + 1, queued + 1) then return {'queue_share', waiting, queued} end
  local limit, claimed = math.min(args.max_stored, stored + (args.free or math.huge)), call('HMGET', CLAIMED, EVERYONE, args.owner)
  local total, own = (claimed[1] or 0) + bytes, (claimed[2] or 0) + bytes
  return not is_within_share(limit, total, own) and {'store_share', total, own, limit}
end

local function earlier(idempotency_key)
  local job = load(idempotency_key and call('GET', idempotency_key) or '')
  return job.id and job
end

local function may_see(owner) return owner and (args.owner == EVERYONE or args.owner == owner) end

-- A write that changes nothing. A read would not show that Redis refuses writes, or lacks what RQ dequeues with.
function steps.check()
  call('LMOVE', 'hdanet:nothing', 'hdanet:nothing', 'LEFT', 'RIGHT')
end

function steps.room()
  call('HSETNX', STATE, 'id', args.new_id)
  local state = call('HMGET', STATE, 'id', 'retention')
  if args.retention > tonumber(state[2] or 0) then call('HSET', STATE, 'retention', args.retention) end
  return not earlier(args.idempotency_key) and refusal(0) or {'ok', state[1]}
end

function steps.submit()
  local job = args.job
  if call('EXISTS', key(job.id)) == 1 then return {'ok', record(job.id)} end
  local first = earlier(job.once)
  if first then return {first.fingerprint == job.fingerprint and 'ok' or 'key_reused', record(first.id)} end
  local refused = refusal(tonumber(args.bytes))
  if refused then return refused end

  job.status, job.created_at = 'queued', stamp(now)
  local fields = {}
  for name, value in pairs(job) do
    table.insert(fields, name)
    table.insert(fields, value)
  end
  call('HSET', key(job.id), unpack(fields))
  if job.once then call('SET', job.once, job.id) end
  keep(job.upload, args.bytes)
  claim_space(job.upload, job.owner, args.expected_bytes)
  call('ZADD', WAITING, job.created_at, job.id)
  add_to_indexes(job)
  if args.route then call('HSET', ROUTES, job.queue, args.route) end
  job.rq_job_key = job.ticket
  rq.enqueue(job)
  join_line(job)
  return {'ok', record(job.id)}
end

function steps.get()
  return may_see(call('HGET', key(args.id), 'owner')) and record(args.id)
end

-- Gives the entry to go on from, if there are more, and the records.
function steps.list()
  local entries, records = {}, {}
  for _, status in ipairs(args.statuses or STATUSES) do
    local before = args.before and '(' .. args.before or '+'
    for _, text in ipairs(call('ZREVRANGEBYLEX', index(args.owner, status), before, '-', 'LIMIT', 0, args.limit + 1)) do
      table.insert(entries, text)
    end
  end
  table.sort(entries, function(a, b) return a > b end)
  for i = 1, math.min(#entries, args.limit) do
    local flat = record(entries[i]:match(':(.*)'))
    if #flat > 0 then table.insert(records, flat) end
  end
  return {#entries > args.limit and entries[args.limit], records}
end

function steps.cancel()
  local job = load(args.id)
  if not may_see(job.owner) then return false end
  if is_open(job) then finish(job, 'canceled') end
  return record(job.id)
end

function steps.delete()
  call('DEL', 'hdanet:nothing')  -- A Redis that is out of memory lets a script write on if it began by deleting.
  if not steps.cancel() then return false end
  local job = load(args.id)
  call('DEL', key(job.id), job.idempotency_key or key(job.id))
  drop_from_indexes(job.owner, job.status, entry(job))
  call('ZREM', EXPIRING, expiry_entry(job))
  call('HSET', STATE, 'erased', 1)
  if not job.result then return {job.upload} end
  local file = cjson.decode(job.result).file
  call('ZADD', TRASH, 0, file)
  return {job.upload, file}
end

function steps.fleet()
  local oldest = call('ZRANGE', WAITING, 0, 0, 'WITHSCORES')[2]
  return {call('HGETALL', COUNTERS), live_workers(), call('ZCARD', WAITING), stamp(oldest and now - oldest or 0),
          call('GET', STORED) or 0, call('HEXISTS', STATE, 'paused')}
end

function steps.holdings()
  local holdings = {}
  for i, owner in ipairs(args.owners) do
    holdings[i] = {call('ZCARD', index(owner, 'queued')), tonumber(call('HGET', CLAIMED, owner) or 0)}
  end
  return holdings
end
