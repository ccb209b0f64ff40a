-- All that the script knows of RQ's keys. It belongs to `queues.py`, which passes in their names and contents.
-- RQ's own calls cannot be used here, since a queue must change in the same step as the job's record.

local rq = {}

local function intermediate(queue) return queue .. ':intermediate' end

-- RQ's form of the job comes in ARGV, since some of its fields are not text.
function rq.enqueue(job)
  call('HSET', job.rq_job_key, unpack(ARGV, 3))
  call('SADD', args.rq_queues, job.queue)
  call('RPUSH', job.queue, job.id)
end

function rq.push_front(job) call('LPUSH', job.queue, job.id) end
function rq.push_back(job) call('RPUSH', job.queue, job.id) end
function rq.remove(queue, id) return call('LREM', queue, 1, id) > 0 end
function rq.first(queue, number) return call('LRANGE', queue, 0, number - 1) end
function rq.delete(job) call('DEL', job.rq_job_key) end

-- A job that RQ has handed to a worker lies in the intermediate list until it is acknowledged.
function rq.handed_out(queue) return call('LRANGE', intermediate(queue), 0, -1) end
function rq.acknowledge(queue, id) return rq.remove(intermediate(queue), id) end
