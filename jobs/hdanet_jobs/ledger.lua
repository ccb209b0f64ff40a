-- Every change to a job is one call of this script, and so happens whole or not at all.
-- ARGV[1] names the step and ARGV[2] holds its arguments as JSON. A step may be repeated: its reply can get lost.
--
-- An open job is always in its RQ queue, in that queue's intermediate list, or under a lease.

local WAITING = 'hdanet:waiting'    -- queued job -> when it was accepted
local LEASES = 'hdanet:leases'      -- job that a worker holds -> when the lease runs out
local FILES = 'hdanet:files'        -- stored file -> bytes
local STORED = 'hdanet:stored'      -- the sum of FILES
local TRASH = 'hdanet:trash'        -- stored file -> when to delete it
local COUNTERS = 'hdanet:counters'
local WORKERS = 'hdanet:workers'    -- name -> its last report
local ROUTES = 'hdanet:routes'      -- queue of a model that is not shipped -> that model, and RQ's intermediate list
local UNSERVED = 'hdanet:unserved'  -- such a queue -> since when no ready worker has had its model
local ENDED = 'hdanet:ended'        -- channel: ids of jobs as they end

-- These fields are stored under their names of version 1, so that the script of any release can end any job.
local STORED_AS = {idempotency_key = 'once', rq_job_key = 'ticket'}

local call = redis.call
local clock = call('TIME')
local now = clock[1] + clock[2] / 1e6
local args = cjson.decode(ARGV[2])

local function key(id) return 'hdanet:job:' .. id end
local function stamp(seconds) return string.format('%.6f', seconds) end
local function record(id) return call('HGETALL', key(id)) end
local function is_open(job) return job.status == 'queued' or job.status == 'processing' end

local function load(id)
  local flat, job = record(id), {}
  for i = 1, #flat, 2 do job[flat[i]] = flat[i + 1] end
  for name, stored in pairs(STORED_AS) do job[name] = job[stored] end
  return job
end

local function held(id, attempt)
  local job = load(id)
  return is_open(job) and job.attempt == attempt and job
end

local function count(amounts)
  for name, amount in pairs(amounts) do call('HINCRBYFLOAT', COUNTERS, name, amount) end
end

local function keep(file, bytes)
  call('HSET', FILES, file, bytes)
  call('INCRBY', STORED, bytes)
end

local function finish(job, status, ...)
  local expires = now + job.retention
  call('HSET', key(job.id), 'status', status, 'completed_at', stamp(now), 'expires_at', stamp(expires), ...)
  local deadline = string.format('%.0f', expires * 1000)
  call('PEXPIREAT', key(job.id), deadline)
  if job.idempotency_key then call('PEXPIREAT', job.idempotency_key, deadline) end
  if not job.attempt then call('LREM', job.queue, 0, job.id) end
  call('DEL', job.rq_job_key)
  call('ZREM', WAITING, job.id)
  call('ZREM', LEASES, job.id)
  call('ZADD', TRASH, now, job.upload)
  count({['jobs:' .. status .. ':' .. job.scale] = 1})
  call('PUBLISH', ENDED, job.id)
  return expires
end

local function fail(job, code, detail)
  finish(job, 'failed', 'error', cjson.encode({code = code, detail = detail}))
end

-- Only a crash under a running job uses up a try.
local function requeue(job, reason)
  if job.status == 'processing' then
    if reason == 'crash' and call('HINCRBY', key(job.id), 'crashes', 1) >= tonumber(job.tries) then
      return fail(job, 'worker_crashed', 'A worker died while running this job, on each of ' .. job.tries .. ' tries.')
    end
    count({['retries:' .. reason] = 1})
  end
  call('HSET', key(job.id), 'status', 'queued')
  call('HDEL', key(job.id), 'attempt', 'started_at', 'progress', 'choice')
  call('ZREM', LEASES, job.id)
  call('ZADD', WAITING, job.created_at, job.id)
  call('LPUSH', job.queue, job.id)
end

local function refusal(bytes)
  local waiting, stored = call('ZCARD', WAITING), tonumber(call('GET', STORED) or 0)
  if waiting >= args.max_queued then return {'queue_full', waiting} end
  if stored + bytes > args.max_stored then return {'store_full', stored + bytes} end
end

local function earlier(idempotency_key)
  local job = load(idempotency_key and call('GET', idempotency_key) or '')
  return job.id and job
end

local function live_workers()
  local workers = {}
  for _, report in ipairs(call('HVALS', WORKERS)) do
    if cjson.decode(report).expires > now then table.insert(workers, report) end
  end
  return workers
end

local steps = {}

-- Gateways ----------------------------------------------------------------------------------------------------------

-- A write that changes nothing. A read would not show that Redis refuses writes, or lacks what RQ dequeues with.
function steps.check()
  call('LMOVE', 'hdanet:nothing', 'hdanet:nothing', 'LEFT', 'RIGHT')
end

function steps.room()
  steps.check()
  return not earlier(args.idempotency_key) and refusal(0) or {'ok', 0}
end

function steps.submit()
  local job = args.job
  if call('EXISTS', key(job.id)) == 1 then return {'ok', record(job.id)} end
  local first = earlier(job.idempotency_key)
  if first then return {first.fingerprint == job.fingerprint and 'ok' or 'key_reused', record(first.id)} end
  local refused = refusal(tonumber(args.bytes))
  if refused then return refused end

  local fields = {'status', 'queued', 'created_at', stamp(now)}
  for name, value in pairs(job) do
    table.insert(fields, STORED_AS[name] or name)
    table.insert(fields, value)
  end
  call('HSET', key(job.id), unpack(fields))
  if job.idempotency_key then call('SET', job.idempotency_key, job.id) end
  keep(job.upload, args.bytes)
  call('ZADD', WAITING, stamp(now), job.id)
  call('HSET', job.rq_job_key, unpack(ARGV, 3))
  call('SADD', args.queues, job.queue)
  if args.route then call('HSET', ROUTES, job.queue, args.route) end
  call('RPUSH', job.queue, job.id)
  return {'ok', record(job.id)}
end

function steps.get()
  return call('HGET', key(args.id), 'owner') == args.owner and record(args.id)
end

function steps.cancel()
  local job = load(args.id)
  if job.owner ~= args.owner then return false end
  if is_open(job) then finish(job, 'canceled') end
  return record(job.id)
end

function steps.delete()
  if not steps.cancel() then return false end
  local job = load(args.id)
  call('DEL', key(job.id), job.idempotency_key or key(job.id))
  if not job.result then return {job.upload} end
  local file = cjson.decode(job.result).file
  call('ZADD', TRASH, now, file)
  return {job.upload, file}
end

function steps.fleet()
  local oldest = call('ZRANGE', WAITING, 0, 0, 'WITHSCORES')[2]
  return {call('HGETALL', COUNTERS), live_workers(), call('ZCARD', WAITING), stamp(oldest and now - oldest or 0),
          call('GET', STORED) or 0}
end

-- Workers -----------------------------------------------------------------------------------------------------------

function steps.longest_waiting()
  local best, oldest = false, math.huge
  for _, queue in ipairs(args.queues) do
    local id = call('LINDEX', queue, 0)
    if id then
      local job = call('HMGET', key(id), 'created_at', 'version')
      local since = tonumber(job[1] or 0)
      if since < oldest and tonumber(job[2] or 0) <= args.version then best, oldest = queue, since end
    end
  end
  return best
end

function steps.claim()
  local taken = call('LREM', args.intermediate, 1, args.id)
  local job = load(args.id)
  if job.status ~= 'queued' or (job.attempt and job.attempt ~= args.attempt) then return false end
  call('HDEL', key(job.id), 'taken_at')
  if tonumber(job.version) <= args.version then
    call('HSET', key(job.id), 'attempt', args.attempt)
    call('ZADD', LEASES, now + args.lease, job.id)
  elseif taken > 0 then
    call('RPUSH', job.queue, job.id)  -- for a newer worker
  end
  return record(job.id)
end

function steps.start()
  local job = held(args.id, args.attempt)
  if not job then return false end
  call('HSET', key(job.id), 'status', 'processing', 'started_at', stamp(now))
  call('ZREM', WAITING, job.id)
  return stamp(math.max(0, now - job.created_at))
end

function steps.succeed()
  local job = load(args.id)
  if job.attempt ~= args.attempt then return false end
  if not is_open(job) then return job.status == 'succeeded' end
  keep(args.file, args.bytes)
  local expires = finish(job, 'succeeded', 'result', args.result, 'choice', args.choice, 'progress', 1)
  call('ZADD', TRASH, stamp(expires), args.file)
  count(args.counts)
  return true
end

function steps.fail()
  local job = held(args.id, args.attempt)
  if job then fail(job, args.code, args.detail) end
  return job and true
end

function steps.release()
  local job = held(args.id, args.attempt)
  if not job then return false end
  if args.reason == 'store' then
    call('HSETNX', key(job.id), 'stuck_at', stamp(now))
    if job.stuck_at and now - job.stuck_at > args.patience then return fail(job, 'store_unavailable', args.detail) end
  end
  requeue(job, args.reason)
end

-- Renews the worker's leases, and names the tries that it should give up.
function steps.report()
  local lost = {}
  for attempt, work in pairs(args.attempts) do
    if held(work.id, attempt) then
      call('ZADD', LEASES, now + args.lease, work.id)
      call('HSET', key(work.id), 'progress', work.progress)
      if work.choice then call('HSET', key(work.id), 'choice', work.choice) end
    else
      table.insert(lost, attempt)
    end
  end
  if args.worker then
    args.worker.expires = now + args.lease
    call('HSET', WORKERS, args.name, cjson.encode(args.worker))
  else
    call('HDEL', WORKERS, args.name)
  end
  count(args.counts)
  return lost
end

-- Janitors ----------------------------------------------------------------------------------------------------------

-- With no ready worker at all, these jobs wait like any other.
local function fail_unserved(queue, route, workers)
  local wanted = #workers > 0 and call('LLEN', queue) > 0
  for _, report in ipairs(wanted and workers or {}) do
    if (cjson.decode(report).keys or {})[route.key] then wanted = false end
  end
  if not wanted then return call('HDEL', UNSERVED, queue) end
  call('HSETNX', UNSERVED, queue, stamp(now))
  if now - call('HGET', UNSERVED, queue) < args.patience then return end
  for _, id in ipairs(call('LRANGE', queue, 0, 99)) do
    local job = load(id)
    if not is_open(job) then
      call('LREM', queue, 0, id)
    else
      fail(job, 'model_unavailable', ('No worker has had the model %s for %d seconds.'):format(route.model, args.patience))
    end
  end
end

function steps.reap()
  local routes = call('HGETALL', ROUTES)
  local live = #routes > 0 and live_workers()
  for i = 1, #routes, 2 do
    local route = cjson.decode(routes[i + 1])
    table.insert(args.intermediates, route.intermediate)
    fail_unserved(routes[i], route, live)
  end
  local reaped = call('ZRANGEBYSCORE', LEASES, '-inf', now, 'LIMIT', 0, 100)
  for _, id in ipairs(reaped) do
    local job = load(id)
    if is_open(job) then requeue(job, 'crash') else call('ZREM', LEASES, id) end
  end
  -- A worker that dies between RQ's dequeue and its claim leaves the id here.
  for _, list in ipairs(args.intermediates) do
    for _, id in ipairs(call('LRANGE', list, 0, -1)) do
      local job = load(id)
      if job.status ~= 'queued' or job.attempt then
        call('LREM', list, 0, id)
      elseif not job.taken_at then
        call('HSET', key(id), 'taken_at', stamp(now))
      elseif now - job.taken_at > 1 then
        call('HDEL', key(id), 'taken_at')
        call('LREM', list, 0, id)
        call('LPUSH', job.queue, id)
      end
    end
  end
  local workers = call('HGETALL', WORKERS)
  for i = 1, #workers, 2 do
    if cjson.decode(workers[i + 1]).expires < now then call('HDEL', WORKERS, workers[i]) end
  end
  return reaped
end

function steps.due()
  return call('ZRANGEBYSCORE', TRASH, '-inf', now, 'LIMIT', 0, 1000)
end

function steps.forget()
  for _, file in ipairs(args.files) do
    call('DECRBY', STORED, call('HGET', FILES, file) or 0)
    call('HDEL', FILES, file)
    call('ZREM', TRASH, file)
  end
end

function steps.orphans()
  local orphans = {}
  for file, id in pairs(args.files) do
    if call('HEXISTS', FILES, file) == 0 and not is_open(load(id)) then table.insert(orphans, file) end
  end
  return orphans
end

return steps[ARGV[1]]()
