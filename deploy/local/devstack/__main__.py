"""Runs Aftercommit and the servers it needs on loopback, with no container engine."""

import os
import sys
from pathlib import Path

import click

from devstack.console import StackError
from devstack.folders import PRIVATE, RUN, remove
from devstack.process import Process
from devstack.service import environment
from devstack.stack import shared_stack
from devstack.system import System
from devstack.wiring import REPLICAS


@click.group(help=__doc__)
@click.option(
    "--folder",
    type=click.Path(file_okay=False, path_type=Path),
    default=RUN,
    help="Where data, logs and the env file are kept.  [default: .run]",
)
@click.pass_context
def main(context: click.Context, folder: Path) -> None:
    context.obj = system = System(folder)
    if system.folder != RUN and not system.lock.exists():
        # `reset` deletes folders with ordinary names, such as `services`.
        if any(system.folder.glob("*")):
            raise click.BadParameter("it holds other files: name a new one", param_hint="--folder")
        system.folder.mkdir(parents=True, exist_ok=True)
        system.lock.touch()


@main.command()
@click.option("--no-services", is_flag=True, help="Leave out the four services.")
@click.pass_obj
def up(system: System, no_services: bool) -> None:
    """Install and start what is missing, and wait until it is ready."""
    system.up(services=not no_services)
    click.echo(f"Ready. Addresses and secrets are in {os.path.relpath(system.env_file)}")
    click.echo(f"Demo page: {system.env['DEMO_URL']}")


@main.command()
@click.pass_obj
def down(system: System) -> None:
    """Stop what `up` started. The data stays."""
    system.down()
    click.echo("Stopped.")


@main.command()
@click.pass_obj
def reset(system: System) -> None:
    """Stop what `up` started, and delete its data."""
    system.erase()
    click.echo("Stopped, and the data is deleted.")


@main.command()
@click.pass_obj
def status(system: System) -> None:
    """List each process. Exits with 1 unless all are running."""
    pids = {name: process.pid for name, process in _known(system).items()}
    for name, pid in pids.items():
        click.echo(f"{name:<18}{f'running, pid {pid}' if pid else 'stopped'}")
    if not pids:
        click.echo("Nothing has been started. Run `make up`.")
    sys.exit(0 if pids and all(pids.values()) else 1)


@main.command()
@click.argument("name")
@click.pass_obj
def logs(system: System, name: str) -> None:
    """Print the log of a process that `status` lists."""
    known = _known(system)
    if name not in known:
        raise click.BadParameter(f"choose from: {', '.join(known) or 'nothing yet'}")
    click.echo(known[name].logs, nl=False)


@main.command(context_settings={"allow_interspersed_args": False})
@click.argument("service", type=click.Choice(list(REPLICAS)))
@click.argument("arguments", nargs=-1)
@click.pass_obj
def cli(system: System, service: str, arguments: tuple[str, ...]) -> None:
    """Run a service's own command against the stack, as in `cli scheduler check`."""
    program = f"aftercommit-{service}"
    os.execvpe(program, [program, *arguments], environment(system.service_env(service)))


@main.command("test-servers")
@click.argument("action", type=click.Choice(["up", "down", "reset"]))
def test_servers(action: str) -> None:
    """Keep the tests' servers running between test runs, stop them, or delete their data."""
    stack = shared_stack()
    if action == "up":
        stack.start(
            "kafka", "connect", "postgres", "mysql", "mongo", "s3", "redis", "redis_cluster"
        )
        return
    for record in list(PRIVATE.rglob("process.json")):  # Left by a test run that was killed.
        Process(record.parent).end(patience_seconds=0)
    if action == "down":
        stack.stop()
    else:
        stack.erase()
        remove(PRIVATE)


def _known(system: System) -> dict[str, Process]:
    everything = {**system.stack.servers, **system.processes()}
    return {name: process for name, process in everything.items() if process.log_file.exists()}


if __name__ == "__main__":
    try:
        main(prog_name="python -m devstack")
    except (StackError, TimeoutError) as error:
        sys.exit(str(error).strip())
