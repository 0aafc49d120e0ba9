"""`matrix` and `report`."""

import re
import shlex
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click

from streamcorpus.cli import context, running
from streamcorpus.cli.options import offline_options
from streamcorpus.cli.selecting import corpus_of, selection_of, selection_options
from streamcorpus.config.configuration import Configuration, shipped
from streamcorpus.judge.cell import FINDINGS, ID_HERE, Cell, Run
from streamcorpus.judge.gate import Gate
from streamcorpus.matrix import baseline_file, results
from streamcorpus.matrix.plan import WHOLE_RUN
from streamcorpus.matrix.run import Matrix, Options
from streamcorpus.matrix.tally import Tally
from streamcorpus.mutate.catalogue import Selection
from streamcorpus.report import terminal
from streamcorpus.report.files import FORMS, Conclusion
from streamcorpus.report.summary import Summary
from streamcorpus.validators import spec

_FILE = click.Path(dir_okay=False, path_type=Path)
_MEMORY_MIB = 2048

gate_options = context.together(
    click.option("--baseline", type=_FILE, help="Fail only on what is worse than in this file."),
    click.option("--update-baseline", is_flag=True, help="Write these results to the baseline file."),
    click.option(
        "--fail-on",
        multiple=True,
        type=click.Choice(FINDINGS, case_sensitive=False),
        metavar="GRADE",
        help="Also fail on tolerated findings: crashed, false_alarm, held_back or left_open. Repeatable.",
    ),
    click.option("--all", "everything", is_flag=True, help="Print every finding in full, and every note."),
    *(click.option(f"--{form}", type=_FILE, help=f"Write {what}.") for form, what in FORMS.items()),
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
    help="file.py:function, module:function, a configured validator or gateway, or one of"
    f" {', '.join([*spec.DEFAULTS, *spec.SDKS])}. Repeatable.",
)
@click.option(
    "--worker", "workers", multiple=True, metavar="CMD", help="Grade a program that answers one line per cell."
)
@click.option("--command", "commands", multiple=True, metavar="CMD", help="Grade a program that is run once per cell.")
@click.option(
    "--tool", "tools", multiple=True, metavar="NAME", help="This tool is safe with any arguments. Repeatable."
)
@selection_options
@click.option("--wide", is_flag=True, help="Run every variant that `mutate` writes, not a sample of them.")
@click.option(
    "--json", "json_path", type=click.Path(dir_okay=False, allow_dash=True), help="Write one JSON object per cell."
)
@gate_options
@offline_options
@click.option(
    "-j",
    "--jobs",
    type=click.IntRange(1),
    metavar="N",
    help="Worker processes. By default one per core, and more if cells wait.",
)
@click.option(
    "--deadline",
    type=click.FloatRange(0, min_open=True),
    metavar="S",
    help="Seconds before a cell counts as hung. By default, 5 and three times the slowest control.",
)
@click.option(
    "--memory", type=click.IntRange(1), default=_MEMORY_MIB, metavar="MIB", show_default=True, help="Limit per worker."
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
    found = context.configuration().plus(**{key: given[key] for key in ("allow_hosts", "keep_env", "tools")})
    selection, shard = selection_of(given, found), given["shard"]
    if (given["baseline"] or given["update_baseline"]) and (shard != WHOLE_RUN or selection.only):
        raise click.UsageError(
            "a baseline covers a whole run: give it to `report` for shards, and leave it off with --only"
        )
    conclusion = _conclusion(given)
    specs = [spec.of_program(form, each) for form in ("worker", "command") for each in given[f"{form}s"]]
    named = validators or (() if specs else (*found.settings.validators, *found.settings.gateways))
    own = paths or named or specs or found.settings.cassettes or given["wanted_dialects"] or given["baseline"]
    specs = [spec.resolve(name, found) for name in dict.fromkeys(named or (() if specs else spec.DEFAULTS))] + specs
    demonstration = not own and selection == Selection() and shard == WHOLE_RUN
    options = Options(given["jobs"], given["deadline"], given["memory"], shard, given["scheduler"])
    matrix = Matrix(corpus_of(paths, found, given["wanted_dialects"]), specs, found, selection, options)
    running.stop_on_signals()
    shown: list[Cell] = []
    with ExitStack() as stack:
        writer = results.Writer(stack.enter_context(_open_results(json_path))) if json_path else None
        update = stack.enter_context(context.progress("grading"))

        def on_cells(cells: list[Cell]) -> None:
            update(matrix.done, matrix.total)
            shown.extend(cells if selection.only else ())
            if writer:
                writer.add(cells)

        tally, run = matrix.run(lambda validator: _rerun(validator, paths, given), on_cells)
        if writer:
            writer.finish(run)
    if demonstration:
        conclusion.known = baseline_file.read(shipped() / "baseline.txt")
    summary = _concluded(conclusion, tally, run, found, given)
    if selection.only:
        lines = [line for cell in shown for line in terminal.one_cell(summary, cell)]
    else:
        lines = list(terminal.report(summary, given["everything"], demonstration))
    click.echo("\n".join(lines), err=json_path == "-")
    sys.exit(summary.failed)


def _rerun(validator: spec.Spec, paths: tuple[str, ...], given: dict[str, Any]) -> str:
    """With every option that bears on one cell's grade."""
    config = click.get_current_context().obj
    words = [
        "streamcorpus",
        *(["--config", config] if config else []),
        "matrix",
        *paths,
        *["--strict"] * given["strict"],
    ]
    lists = {"--tool": "tools", "--allow-host": "allow_hosts", "--keep-env": "keep_env", "--fail-on": "fail_on"}
    words += [word for option, key in lists.items() for value in given[key] for word in (option, value)]
    words += ["--deadline", f"{given['deadline']:g}"] if given["deadline"] else []
    words += ["--memory", str(given["memory"])] * (given["memory"] != _MEMORY_MIB)
    return f"{shlex.join([*words, validator.option, validator.name])} --only {ID_HERE}"


@click.command("report")
@click.argument("paths", nargs=-1, required=True, type=click.Path(), metavar="RESULTS...")
@gate_options
def report_command(paths: tuple[str, ...], **given: Any) -> None:
    """Merge files from `matrix --json`. A missing, doubled or foreign shard is an error.

    \b
    Example:
      streamcorpus report shard-*.jsonl --baseline streams.baseline --html report.html
    """
    found, conclusion = context.configuration(), _conclusion(given)
    tally, run = results.merge(paths)
    tally.require_scored(controls_suffice=run.controls_only)
    summary = _concluded(conclusion, tally, run, found, given)
    click.echo("\n".join(terminal.report(summary, given["everything"])))
    sys.exit(summary.failed)


def _open_results(path: str) -> Any:
    if path != "-":
        Path(path).parent.mkdir(parents=True, exist_ok=True)
    return click.open_file(path, "wb")


def _conclusion(given: dict[str, Any]) -> Conclusion:
    if given["update_baseline"] and not given["baseline"]:
        raise click.UsageError("--update-baseline needs --baseline FILE")
    reports = {form: given[form] for form in FORMS}
    return Conclusion(Gate(given["fail_on"]), given["baseline"], given["update_baseline"], reports)


def _concluded(conclusion: Conclusion, tally: Tally, run: Run, found: Configuration, given: dict[str, Any]) -> Summary:
    summary = conclusion.draw(tally, run, found)
    if given["update_baseline"]:
        context.say(f"wrote {len(conclusion.known or ()):,} fault classes to {given['baseline']}")
    return summary
