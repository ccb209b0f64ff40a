"""A worker on a GPU that is unusable, wrong or hung. `pretend_gpu` stands in for it."""

from tests.engine import pretend_gpu
from tests.service.helpers import ending, refusal, status, submit
from tests.stack import eventually

ON_GPU = {"device": "cuda", "compile": "false", "precision": "fp32"}


def add_worker(stack, settings, **variables):
    stack.env |= variables
    return stack.add_worker(wait=False, command=(*pretend_gpu.COMMAND, "worker"), **settings)


def readiness(stack, worker, words):
    return worker.wait_for(lambda: words in (reply := stack.client.get("/readyz")).text and [reply])[0]


def test_an_old_driver_is_named_in_the_log_and_in_readyz(stack):
    stack.add_gateway()
    demanding = add_worker(stack, ON_GPU, OLD_DRIVER="1")
    assert "580" in refusal(readiness(stack, demanding, "runs CUDA 12.4"), 503, "no_worker")
    lenient = add_worker(stack, {})
    assert readiness(stack, lenient, "The CPU is used instead").json()["workers"] == 1
    assert demanding.alive
    assert all("Upgrade the driver" in worker.log for worker in (demanding, lenient))


def test_a_gpu_that_gives_wrong_results_takes_no_job(stack):
    stack.add_gateway()
    job, worker = submit(stack), add_worker(stack, ON_GPU, SPOILT="1")
    refusal(readiness(stack, worker, "gives wrong results"), 503, "no_worker")
    assert status(stack, job) == "queued"


def test_a_hung_gpu_ends_the_worker_and_its_job_goes_to_the_next(stack):
    stack.add_gateway()
    worker = add_worker(stack, ON_GPU, HANGS_WHILE=str(hang := stack.folder / "hang"))
    readiness(stack, worker, '"ok"')
    assert ending(stack, submit(stack))["metrics"]["device"] == "cuda"
    hang.touch()
    job = submit(stack)
    eventually(lambda: not worker.alive)
    assert (worker.popen.returncode, status(stack, job)) == (1, "queued")
    assert "has not ended a batch" in worker.log
