"""`hdanet check`"""

import json
import sys
from contextlib import closing
from typing import Annotated

from typer import Exit, Option

from hdanet.errors import DeviceLost, HDANetError


def check(as_json: Annotated[bool, Option("--json", help="Print JSON instead of a list.")] = False) -> None:
    """Prove and time the engine on this machine's device, with the HDANET_* settings that a worker would have.

    The exit status is 1, with the cause, if the device is absent or gives a wrong result.
    """
    from hdanet.engine import Engine
    from hdanet.engine.checking import Finding, check

    def say(name: str, text: str) -> None:
        if not as_json:
            print(f"{name + ':':16}{text}", flush=True)

    about, findings = {}, []
    try:
        with closing(Engine()) as engine:
            engine.warm()
            about = engine.runner.backend.describe() | {"precision": engine.runner.precision}
            for name, text in about.items():
                say(name, text)
            if engine.runner.passed_over:
                findings.append(Finding("GPU", False, engine.runner.passed_over))
            for finding in check(engine):
                findings.append(finding)
                say(finding.step, f"ok, {finding.detail}" if finding.passed else "FAILED")
    except DeviceLost:
        raise
    except HDANetError as error:
        findings.append(Finding("start", False, str(error)))
    failed = [finding for finding in findings if not finding.passed]
    if as_json:
        print(json.dumps(about | {"passed": not failed, "steps": [step._asdict() for step in findings]}, indent=2))
    elif not failed:
        print("All steps passed.")
    for finding in failed:
        print(f"hdanet: {finding.step}: {finding.detail}", file=sys.stderr)
    raise Exit(bool(failed))
