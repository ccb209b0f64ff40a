"""One log for our own events and the libraries': text on a terminal, JSON elsewhere."""

import logging
import sys

import structlog
from structlog.typing import Processor

from hdanet_jobs.settings import ServiceSettings

log: structlog.typing.FilteringBoundLogger = structlog.get_logger()


def configure_logs(settings: ServiceSettings, part: str) -> None:
    terminal = sys.stderr.isatty()
    text = settings.log_format == "text" or (settings.log_format == "auto" and terminal)
    processors: list[Processor] = [
        structlog.contextvars.merge_contextvars,
        lambda _logger, level, event: {"timestamp": "", "level": level, "part": part, "event": ""} | dict(event),
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper("%H:%M:%S", utc=False) if text else structlog.processors.TimeStamper("iso"),
        structlog.processors.format_exc_info,  # Plain tracebacks: rich ones would print variables, keys among them.
    ]
    render: Processor = (
        structlog.dev.ConsoleRenderer(colors=terminal, exception_formatter=structlog.dev.plain_traceback)
        if text
        else structlog.processors.JSONRenderer()
    )
    handler = logging.StreamHandler()  # It survives a full disk or a closed pipe, which a plain write does not.
    handler.setFormatter(structlog.stdlib.ProcessorFormatter(processor=render, foreign_pre_chain=processors))
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    for name in ("python_multipart", "pyvips"):  # They warn of faults in uploads, which the client is told of.
        logging.getLogger(name).setLevel(logging.ERROR)
    logging.getLogger("hdanet").setLevel(settings.log_level.upper())
    structlog.configure(
        processors=[*processors, structlog.stdlib.ProcessorFormatter.wrap_for_formatter],
        wrapper_class=structlog.make_filtering_bound_logger(settings.log_level),
        logger_factory=lambda: logging.getLogger("hdanet"),
        cache_logger_on_first_use=True,
    )
