from hdanet_cli.serving import Host, Port, begin


def serve(host: Host = "127.0.0.1", port: Port = 8000) -> None:
    """Run the whole service: Redis, a gateway and a worker. Ctrl-C stops them all."""
    from hdanet.models.catalogue import Catalogue
    from hdanet.settings import EngineSettings, Limits
    from hdanet_cli.serving.supervisor import supervise
    from hdanet_service.listen import listen
    from hdanet_service.settings import GatewaySettings
    from hdanet_worker.settings import WorkerSettings

    settings, worker_settings = GatewaySettings.load(), WorkerSettings.load()
    Limits.load(), Catalogue(EngineSettings.load())  # A bad value is told once, before anything starts.
    begin(settings, "serve")
    with listen(host, port, settings) as listener:
        supervise(settings, worker_settings.drain_seconds, listener)
