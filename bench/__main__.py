"""The command behind `make bench`."""

import importlib
import inspect
import os
import resource
import secrets
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click
import uvloop

from bench import report
from bench.catalog import CATALOG, TARGETS, UNTARGETED, Benchmark, Target
from bench.fanout import sizing
from bench.harness import Bench
from bench.results import Results
from devstack import Stack, shared_stack
from devstack.console import progress
from devstack.folders import ROOT, RUN

SELECTIONS: dict[str, tuple[Benchmark, ...]] = {
    "targets": TARGETS,
    "untargeted": UNTARGETED,
    **{key: (benchmark,) for key, benchmark in CATALOG.items()},
}


@click.command(epilog="KEYS: " + ", ".join(SELECTIONS))
@click.argument("keys", nargs=-1, type=click.Choice(list(SELECTIONS)), metavar="[KEYS]...")
@click.option("--quick", is_flag=True, help="One small run, kept apart in .run/bench-quick.")
@click.option("--runs", type=click.IntRange(1), help="Alternating runs.  [default: 3]")
@click.option("--shared", is_flag=True, help="Use the tests' servers, not private ones.")
@click.option("--into", type=click.Path(path_type=Path), help="The folder of the result files.")
@click.option(
    "--report",
    "only_report",
    is_flag=True,
    help="Measure nothing: rewrite the tables and the chart in docs/ from the result files.",
)
def main(
    keys: tuple[str, ...],
    quick: bool,
    runs: int | None,
    shared: bool,
    into: Path | None,
    only_report: bool,
) -> None:
    """Measure the shipped services beside their peers, and write .run/bench.json.

    With no KEYS, everything runs. A key that is run alone updates only its own entry. The exit
    code is 1 if work went missing or a run broke; a missed target is a result, not an error.
    """
    results = Results(into or (RUN / "bench-quick" if quick else RUN))
    if only_report:
        _write_docs(results)
        return
    chosen = [each for key in keys or ("targets", "untargeted") for each in SELECTIONS[key]]
    os.environ.update(AWS_EC2_METADATA_DISABLED="true", NO_GCE_CHECK="true")
    # Each end of 10,000 sockets needs as many files; the services inherit the limit.
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    with _servers(shared) as stack:
        bench = Bench(stack, quick, runs or (1 if quick else 3))
        failed = [each.key for each in chosen if not _run(each, bench, results)]
    if targets := [each for each in chosen if isinstance(each, Target) and each.key not in failed]:
        click.echo(report.targets_table(results.ratios(), targets))
    if failed:
        raise click.ClickException(f"No result for {', '.join(failed)}: see the errors above.")


@contextmanager
def _servers(shared: bool) -> Iterator[Stack]:
    stack = shared_stack() if shared else Stack(RUN / "private" / f"bench-{secrets.token_hex(4)}")
    try:
        yield stack
    finally:
        if shared:
            stack.stop(only_started_here=True)
        else:
            stack.erase()


def _run(benchmark: Benchmark, bench: Bench, results: Results) -> bool:
    """Run one key and store its result. A failure is shown, and spares the other keys."""
    progress(f"{benchmark.key}: {benchmark.work}")
    started = time.monotonic()
    results.forget(benchmark.key)
    try:
        module = importlib.import_module(benchmark.module)
        outcome = uvloop.run(getattr(module, benchmark.function)(bench))
    except Exception:
        traceback.print_exc()
        return False
    if isinstance(benchmark, Target):
        results.store_ratio(benchmark, outcome)
        outcome = outcome.table
    results.store_table(benchmark.key, outcome, inspect.getdoc(module) or "")
    click.echo(f"{report.figures_table(outcome)}\n")
    progress(f"{benchmark.key} took {time.monotonic() - started:.0f} s")
    return True


def _write_docs(results: Results) -> None:
    from bench import chart  # Matplotlib takes a second to import.

    if not results.ratios():
        raise click.ClickException("There are no results yet: run `make bench` first.")
    report.rewrite_page(ROOT / "docs" / "benchmarks.md", results)
    report.rewrite_readme(ROOT / "README.md", results)
    sizing.rewrite_page(ROOT / "docs" / "sizing.md", results)
    chart.draw(results.ratios(), ROOT / "docs" / "images" / "bench.svg")


if __name__ == "__main__":
    main(prog_name="python -m bench")
