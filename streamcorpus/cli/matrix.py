"""`matrix` and `report`."""

import re
import sys
from contextlib import ExitStack, closing
from importlib import import_module
from pathlib import Path
from typing import Any

import click

from streamcorpus.cassette import file
from streamcorpus.cli import context, running
from streamcorpus.cli.options import offline_options
from streamcorpus.cli.selecting import selection_of, selection_options, sources
from streamcorpus.config.configuration import Configuration, shipped
from streamcorpus.matrix import baseline, results
from streamcorpus.matrix.cell import FINDINGS, Run
from streamcorpus.matrix.job import WHOLE_RUN
from streamcorpus.matrix.run import Matrix, Options
from streamcorpus.matrix.tally import Tally
from streamcorpus.mutate import catalogue
from streamcorpus.mutate.catalogue import Selection
from streamcorpus.report import terminal
from streamcorpus.report.summary import Summary
from streamcorpus.validators import spec

_FILE = click.Path(dir_okay=False, path_type=Path)
_FORMS = {"html": "one self-contained page", "junit": "JUnit XML", "markdown": "Markdown for a pull request"}

gate_options = context.together(
    click.option("--baseline", type=_FILE, help="Fail only on what is worse than in this file."),
    click.option("--update-baseline", is_flag=True, help="Write these results to the baseline file."),
    click.option(
        "--fail-on",
        multiple=True,
        type=click.Choice(FINDINGS, case_sensitive=False),
        metavar="GRADE",
        help="Without a baseline, also fail on false_alarm or crashed. Repeatable.",
    ),
    *(click.option(f"--{form}", type=_FILE, help=f"Write {what}.") for form, what in _FORMS.items()),
)


def _shard(ctx: click.Context, param: click.Parameter, value: str | None) -> tuple[int, int]:
    parts = re.fullmatch(r"(\d+)/(\d+)", value or "1/1")
    if not parts or not 1 <= int(parts[1]) <= int(parts[2]):
        raise click.BadParameter("write it as I/N, with I from 1 to N")
    return int(parts[1]), int(parts[2])


@click.command("matrix")
@context.paths_argument
@click.option(
    "-v",
    "--validator",
    "validators",
    multiple=True,
    metavar="NAME",
    shell_complete=lambda ctx, param, start: [name for name in (*spec.DEFAULTS, *spec.SDKS) if name.startswith(start)],
    help="file.py:function, module:function, a configured name, or one of"
    f" {', '.join([*spec.DEFAULTS, *spec.SDKS])}. Repeatable.",
)
@selection_options
@click.option(
    "--json", "json_path", type=click.Path(dir_okay=False, allow_dash=True), help="Write one JSON object per cell."
)
@gate_options
@offline_options
@click.option("-j", "--jobs", type=click.IntRange(1), metavar="N", help="Worker processes. By default, one per core.")
@click.option(
    "--deadline",
    type=click.FloatRange(0, min_open=True),
    metavar="S",
    help="Seconds before a cell counts as hung. By default, 5 and three times the slowest control.",
)
@click.option(
    "--memory", type=click.IntRange(1), default=2048, metavar="MIB", show_default=True, help="Limit per worker."
)
@click.option("--shard", metavar="I/N", callback=_shard, help="Run one share of the cells; `report` merges them.")
@click.option("--scheduler", metavar="ADDRESS", help="Run the cells on this Dask cluster.")
def matrix_command(paths: tuple[str, ...], validators: tuple[str, ...], json_path: str | None, **given: Any) -> None:
    """Replay every variant through each validator, and grade what it does.

    \b
    Examples:
      streamcorpus matrix
      streamcorpus matrix -v client.py:ask --baseline streams.baseline --html report.html
    """
    found = context.configuration().plus(allow_hosts=given["allow_hosts"], keep_env=given["keep_env"])
    shard = given["shard"]
    selection, named = selection_of(given, found), validators or tuple(found.settings.validators)
    if (given["baseline"] or given["update_baseline"]) and (shard != WHOLE_RUN or selection.only):
        raise click.UsageError(
            "a baseline covers a whole run: give it to `report` for shards, and leave it off with --only"
        )
    known = _known(given)
    specs = [spec.resolve(name, found) for name in dict.fromkeys(named or spec.DEFAULTS)]
    own = paths or named or found.settings.cassettes or given["wanted_dialects"] or given["baseline"]
    demonstration = not own and selection == Selection() and shard == WHOLE_RUN
    options = Options(given["jobs"], given["deadline"], given["memory"], shard, given["scheduler"])
    matrix = Matrix(sources(paths, found, given["wanted_dialects"]), specs, found, selection, options)
    running.stop_on_signals()
    config = click.get_current_context().obj
    tally, shown = Tally(), []
    with ExitStack() as stack:
        writer = json_path and results.Writer(stack.enter_context(_open_results(json_path)))
        update = stack.enter_context(context.progress("grading"))
        for cells in stack.enter_context(closing(matrix.run())):
            tally.add(cells)
            update(matrix.done, matrix.total)
            if writer:
                writer.add(cells)
            if selection.only:
                shown += cells
        run = matrix.record(
            tally.cells, [*(["--config", config] if config else []), "matrix", *paths, *["--strict"] * selection.strict]
        )
        if writer:
            writer.finish(run)
    if shard == WHOLE_RUN and not selection.only:
        tally.require_scored()
    if demonstration:
        known = baseline.read(shipped() / "baseline.txt")
    summary = _judge(tally, run, found, known, given)
    if selection.only:
        lines = [line for cell in shown for line in terminal.one_cell(summary, cell)]
    else:
        lines = [*terminal.report(summary, known_too=demonstration), *[terminal.NEXT_STEPS] * demonstration]
    click.echo("\n".join(lines), err=json_path == "-")
    sys.exit(summary.failed)


@click.command("report")
@click.argument("paths", nargs=-1, required=True, type=click.Path(), metavar="RESULTS...")
@gate_options
def report_command(paths: tuple[str, ...], **given: Any) -> None:
    """Merge files from `matrix --json`. A missing, doubled or foreign shard is an error.

    \b
    Example:
      streamcorpus report shard-*.jsonl --baseline streams.baseline --html report.html
    """
    found = context.configuration()
    known = _known(given)
    tally, run = results.merge(paths)
    tally.require_scored()
    summary = _judge(tally, run, found, known, given)
    click.echo("\n".join(terminal.report(summary)))
    sys.exit(summary.failed)


def _open_results(path: str) -> Any:
    if path != "-":
        Path(path).parent.mkdir(parents=True, exist_ok=True)
    return click.open_file(path, "wb")


def _known(given: dict[str, Any]) -> baseline.Baseline | None:
    """Read before the run, so that a bad file costs no time and is never overwritten."""
    path, update = given["baseline"], given["update_baseline"]
    if update and not path:
        raise click.UsageError("--update-baseline needs --baseline FILE")
    return baseline.read(path) if path and not (update and (not path.exists() or not path.stat().st_size)) else None


def _judge(
    tally: Tally, run: Run, found: Configuration, known: baseline.Baseline | None, given: dict[str, Any]
) -> Summary:
    now = baseline.of(tally)
    if given["update_baseline"]:
        baseline.write(given["baseline"], known := now)
        context.say(f"wrote {len(now):,} fault classes to {given['baseline']}")
    summary = Summary(
        tally, run, catalogue.mutators(found), None if known is None else baseline.compare(known, now), given["fail_on"]
    )
    for form in _FORMS:
        if given[form]:
            file.write(given[form], import_module(f"streamcorpus.report.{form}").render(summary), overwrite=True)
    return summary
