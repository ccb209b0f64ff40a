from hdanet_cli.serving import begin


def worker() -> None:
    """Run a worker alone. It needs HDANET_REDIS_URL, and the same store as the gateways.

    SIGTERM lets running jobs finish; Ctrl-C puts them back in the queue at once.
    """
    import gc
    import os
    import signal

    from hdanet.errors import HDANetError, UnusableGpu, printable
    from hdanet.settings import EngineSettings
    from hdanet_jobs.logs import log
    from hdanet_worker.settings import WorkerSettings
    from hdanet_worker.worker import Worker

    settings, engine_settings = WorkerSettings.load(), EngineSettings.load()
    begin(settings, "worker")
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Until it is warm, it holds nothing.
    worker = Worker(settings)

    gc.disable()  # What torch and Numba load is never garbage, and each search through it would stall every job.
    from hdanet.engine import Engine

    try:
        engine = Engine(engine_settings, worker.keeper.count_batch)
        engine.warm()
        if engine.runner.gpu:
            from hdanet.engine.checking import vouch_for

            vouch_for(engine)
    except UnusableGpu as error:
        log.error("GPU unusable", detail=str(error))
        gc.enable()
        worker.stand_by(str(error))
    engine.catalogue.all()
    for path, reason in engine.catalogue.passed_over.items():
        log.warning("model passed over", file=printable(path.name), reason=reason)
    gc.freeze()
    gc.enable()
    signal.signal(signal.SIGTERM, lambda *_: worker.lifecycle.request_stop(settings.drain_seconds))
    signal.signal(signal.SIGINT, lambda *_: worker.lifecycle.request_stop(0))
    # An ordinary exit would wait for every slot, and one may be deep in an encoder or on a broken device.
    try:
        worker.run(engine)
    except HDANetError as error:
        log.error("worker unfit to go on", code=error.code, detail=str(error))
        os._exit(1)
    os._exit(0)
