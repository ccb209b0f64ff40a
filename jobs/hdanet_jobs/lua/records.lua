-- The files of this folder are joined into one script, in the order that `steps.py` gives. Every change to a job is
-- one call of it, and so happens whole or not at all. ARGV[1] names the step and ARGV[2] holds its arguments as JSON.
-- A step may be repeated, since its reply can get lost.
--
-- An open job is always in its RQ queue, in that queue's intermediate list, under a lease, or set aside.

local WAITING = 'hdanet:waiting'    -- queued job -> when it was accepted
local LEASES = 'hdanet:leases'      -- job that a worker holds -> when the lease runs out
local ASIDE = 'hdanet:aside'        -- job that the store has failed -> when it goes back to its queue
local EXPIRING = 'hdanet:expiring'  -- "owner status entry" of a job that has ended -> when its record goes
local FILES = 'hdanet:files'        -- stored file -> bytes
local STORED = 'hdanet:stored'      -- the sum of FILES
local CLAIMS = 'hdanet:claims'      -- stored file -> "owner bytes". An upload's bytes include its expected result
local CLAIMED = 'hdanet:claimed'    -- owner -> the sum of its CLAIMS
local TRASH = 'hdanet:trash'        -- stored file -> when to delete it
local COUNTERS = 'hdanet:counters'
local WORKERS = 'hdanet:workers'    -- name -> its last report
local ROUTES = 'hdanet:routes'      -- queue of a model that is not shipped -> that model
local UNSERVED = 'hdanet:unserved'  -- such a queue -> since when no ready worker has had its model
local API_KEYS = 'hdanet:keys'      -- owner -> its named key
local STATE = 'hdanet:state'        -- `id`, the longest `retention`, `paused`, `adopted`, and `erased`
local ENDED = 'hdanet:ended'        -- channel: ids of jobs as they end

local EVERYONE = '*'                -- stands for an owner, in indexes and sums
local STATUSES = {'queued', 'processing', 'succeeded', 'failed', 'canceled'}

local call = redis.call
local clock = call('TIME')
local now = clock[1] + clock[2] / 1e6
local args = cjson.decode(ARGV[2])
local steps = {}

local function key(id) return 'hdanet:job:' .. id end
local function stamp(seconds) return string.format('%.6f', seconds) end
local function is_open(job) return job.status == 'queued' or job.status == 'processing' end

local function load(id)
  local flat, job = call('HGETALL', key(id)), {}
  for i = 1, #flat, 2 do job[flat[i]] = flat[i + 1] end
  job.idempotency_key, job.rq_job_key = job.once, job.ticket  -- their names in format 1
  return job
end

local function count(amounts)
  for name, amount in pairs(amounts) do
    if amount ~= 0 then call('HINCRBYFLOAT', COUNTERS, name, amount) end
  end
end

-- Each owner has an index for each status. Its entries sort by age, as text.
local function index(owner, status) return 'hdanet:index:' .. owner .. ':' .. status end
local function entry(job) return job.created_at .. ':' .. job.id end

local function add_to_indexes(job)
  call('ZADD', index(job.owner, job.status), 0, entry(job))
  call('ZADD', index(EVERYONE, job.status), 0, entry(job))
end

local function drop_from_indexes(owner, status, text)
  call('ZREM', index(owner, status), text)
  call('ZREM', index(EVERYONE, status), text)
end

local function set_status(job, status, ...)
  drop_from_indexes(job.owner, job.status, entry(job))
  job.status = status
  add_to_indexes(job)
  call('HSET', key(job.id), 'status', status, ...)
end

local function expiry_entry(job) return job.owner .. ' ' .. job.status .. ' ' .. entry(job) end

local function add_claimed(owner, bytes)
  for _, name in ipairs({owner, EVERYONE}) do
    if call('HINCRBY', CLAIMED, name, bytes) == 0 then call('HDEL', CLAIMED, name) end
  end
end

local function claim_space(file, owner, bytes)
  if call('HSETNX', CLAIMS, file, owner .. ' ' .. bytes) == 1 then add_claimed(owner, bytes) end
end

local function keep(file, bytes)
  call('HSET', FILES, file, bytes)
  call('INCRBY', STORED, bytes)
end

-- A report from the future was made before the clock was set back. A live worker replaces it within a second.
local function is_live(report) return report.expires > now and (report.at or 0) < now + 1 end

local function live_workers()
  local workers = {}
  for _, report in ipairs(call('HVALS', WORKERS)) do
    if is_live(cjson.decode(report)) then table.insert(workers, report) end
  end
  return workers
end
