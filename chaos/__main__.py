"""`python -m chaos [PLAN]`"""

import logging
import os
import secrets
import signal
import sys
import time
from pathlib import Path
from random import Random

import click
import msgspec
import uvloop

from chaos import report
from chaos.deployment import SERVICES, Deployment
from chaos.history import History
from chaos.plan import PLANS
from chaos.run import run
from devstack import StackError
from devstack.console import progress
from devstack.folders import RUN, locked


@click.command()
@click.argument("plan", type=click.Choice(list(PLANS)), default="full")
@click.option("--seed", type=int, help="Repeats a run's faults and choices.  [default: a new one]")
@click.option(
    "--into",
    type=click.Path(file_okay=False, path_type=Path),
    default=RUN,
    help="Where chaos.json and the folder chaos/ go.  [default: .run]",
)
@click.option(
    "--patience",
    type=click.FloatRange(1),
    default=180,
    show_default=True,
    help="Seconds without progress after which the system counts as stuck.",
)
@click.option(
    "--sabotage",
    type=(click.Choice(SERVICES), click.Choice(["commit-first", "no-fence"])),
    multiple=True,
    metavar="SERVICE commit-first|no-fence",
    help="Take a safeguard out of a service, to see the checker fail.",
)
def main(
    plan: str, seed: int | None, into: Path, patience: float, sabotage: list[tuple[str, str]]
) -> None:
    """Inject faults under load on a private stack, and check that nothing is lost.

    Exits with 1 if a promise was broken. docs/fault-suite.md describes the plans.
    """
    seed = secrets.randbelow(10**6) if seed is None else seed
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    logging.disable()  # The load's client libraries would tell of every fault.
    # However it is told to end, it cleans up as after Ctrl-C.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    progress(f"Plan {plan}, seed {seed}")

    folder, summary_file = into / "chaos", into / "chaos.json"
    started, history, rng = time.monotonic(), History(), Random(seed)
    with locked(folder / "lock"):
        summary_file.unlink(missing_ok=True)
        deployment = Deployment(folder / "stack", history)
        try:
            deployment.up(sabotage)
            uvloop.run(run(deployment, history, PLANS[plan](rng), rng, patience))
        except StackError as error:
            raise click.ClickException(str(error)) from None
        finally:
            deployment.erase(folder / "logs")
            report.keep(history, folder)
    summary = report.summarise(history, plan, seed, time.monotonic() - started)
    summary_file.write_bytes(msgspec.json.format(msgspec.json.encode(summary)) + b"\n")
    click.echo(summary)
    sys.exit(1 if summary.violations else 0)


main()
