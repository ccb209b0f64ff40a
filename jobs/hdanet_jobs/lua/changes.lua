-- How a job ends, or goes back to its queue.

local function count_for(job, name, amount)
  if job.key_name then count({['key:' .. job.key_name .. ':' .. name] = amount}) end
end

local function finish(job, status, ...)
  local expires = now + job.retention
  set_status(job, status, 'completed_at', stamp(now), 'expires_at', stamp(expires), ...)
  if job.receiver then post(job) end
  local deadline = string.format('%.0f', expires * 1000)
  call('PEXPIREAT', key(job.id), deadline)
  call('ZADD', EXPIRING, stamp(expires), expiry_entry(job))
  if job.idempotency_key then call('PEXPIREAT', job.idempotency_key, deadline) end
  if not job.attempt then
    rq.remove(job.queue, job.id)
    call('ZREM', ASIDE, job.id)
    leave_line(job)
  end
  rq.delete(job)
  call('ZREM', WAITING, job.id)
  call('ZREM', LEASES, job.id)
  call('ZADD', TRASH, 0, job.upload)
  count({['jobs:' .. status .. ':' .. job.scale] = 1})
  count_for(job, status, 1)
  call('PUBLISH', ENDED, job.id)
  return expires
end

local function fail(job, code, detail)
  finish(job, 'failed', 'error', cjson.encode({code = code, detail = detail}))
  count({['failures:' .. code] = 1})
end

local function put_back(job)
  rq.push_front(job)
  join_line(job)
end

-- Only a crash under a running job uses up a try. With a delay, the job is set aside for that long.
local function requeue(job, reason, delay)
  if job.status == 'processing' then
    if reason == 'crash' and call('HINCRBY', key(job.id), 'crashes', 1) >= tonumber(job.tries) then
      return fail(job, 'worker_crashed', 'A worker died while running this job, on each of ' .. job.tries .. ' tries.')
    end
    count({['retries:' .. reason] = 1})
  end
  set_status(job, 'queued')
  call('HDEL', key(job.id), 'attempt', 'started_at', 'progress', 'choice')
  call('ZREM', LEASES, job.id)
  call('ZADD', WAITING, job.created_at, job.id)
  if delay then call('ZADD', ASIDE, now + delay, job.id) else put_back(job) end
end
