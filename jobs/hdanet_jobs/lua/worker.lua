-- The workers' steps.

local LONGEST_ASIDE = 60

local function held(id, attempt)
  local job = load(id)
  return is_open(job) and job.attempt == attempt and job
end

function steps.next_queue()
  local best
  for _, queue in ipairs(args.queues) do
    promote(queue)
    local id = rq.first(queue, 1)[1]
    local job = id and call('HMGET', key(id), 'created_at', 'version', 'owner')
    if job and tonumber(job[2] or 0) <= args.version then
      best = earlier_of(best, {queue = queue, since = tonumber(job[1] or 0), turn = turn(queue, job[3] or EVERYONE)})
    end
  end
  return best and best.queue or false
end

function steps.claim()
  local taken = rq.acknowledge(args.queue, args.id)
  local job = load(args.id)
  if job.status ~= 'queued' or (job.attempt and job.attempt ~= args.attempt) then return false end
  call('HDEL', key(job.id), 'taken_at')
  if tonumber(job.version) <= args.version then
    if not job.attempt then charge(job) end
    call('HSET', key(job.id), 'attempt', args.attempt, 'lease', args.lease)
    call('ZADD', LEASES, now + args.lease, job.id)
  elseif taken then
    rq.push_back(job)  -- for a newer worker
  end
  leave_line(job)
  return call('HGETALL', key(job.id))
end

function steps.start()
  local job = held(args.id, args.attempt)
  if not job then return false end
  set_status(job, 'processing', 'started_at', stamp(now))
  call('ZREM', WAITING, job.id)
  return stamp(math.max(0, now - job.created_at))
end

function steps.succeed()
  local job = load(args.id)
  if job.attempt ~= args.attempt then return false end
  if not is_open(job) then return job.status == 'succeeded' end
  keep(args.file, args.bytes)
  claim_space(args.file, job.owner, args.bytes)
  local expires = finish(job, 'succeeded', 'result', args.result, 'choice', args.choice, 'progress', 1)
  call('ZADD', TRASH, stamp(expires), args.file)
  count(args.counts)
  for _, name in ipairs({'input_megapixels', 'gpu_seconds'}) do count_for(job, name, args.counts[name]) end
  return true
end

function steps.fail()
  local job = held(args.id, args.attempt)
  if job then fail(job, args.code, args.detail) end
  return job and true
end

function steps.release()
  local job = held(args.id, args.attempt)
  if job then requeue(job, args.reason) end
end

-- Each rest is as long as all before it, so that the jobs behind this one run.
function steps.set_aside()
  local job = held(args.id, args.attempt)
  if not job then return end
  local stuck = math.max(0, now - (job.stuck_at or now))
  if stuck > args.patience then return fail(job, 'store_unavailable', args.detail) end
  call('HSET', key(job.id), 'stuck_at', stamp(now - stuck), 'disk_bytes', args.disk_bytes)
  requeue(job, 'store', math.min(math.max(stuck, 0.5), LONGEST_ASIDE))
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
  if args.worker then  -- It stays text, since cjson would turn each empty list into an object.
    local times = ('{"at": %s, "expires": %s, '):format(stamp(now), stamp(now + args.lease))
    call('HSET', WORKERS, args.name, times .. args.worker:sub(2))
  else
    call('HDEL', WORKERS, args.name)
  end
  count(args.counts)
  return lost
end
