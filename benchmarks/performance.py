"""Time the public calls beside their baselines, and renew their rows in docs/performance.md. Use a quiet machine."""

import argparse
import importlib
import os
import pkgutil
import re
import subprocess
import sys
import tempfile
import time
import traceback
from pathlib import Path

import timings
from common import markdown, peak_megabytes, publish
from timings.job import JOBS, typical_seconds

PAGE = Path(__file__).parents[1] / "docs" / "performance.md"
COLUMNS = ["Call", "Input", "Seconds", "MB", "Baseline", "Times as fast", "Tenfold: time", "Tenfold: memory"]
NO_VALUE = "–"


def figure(value):
    """Two significant digits, or all of a whole number's."""
    return f"{value:,.0f}" if value >= 10 else f"{value:#.2g}".rstrip(".")


def both(values):
    return " / ".join(dict.fromkeys(values))


def described(job):
    return job.input.format(
        **{name: both(f"{sizes[name]:,}" for sizes in (job.small, job.large)) for name in job.large}
    )


def times_as_fast(job, race, seconds):
    try:
        return figure(race.baseline() / seconds)
    except (ImportError, FileNotFoundError, subprocess.CalledProcessError) as error:
        print(f"{job.name}: no baseline. {getattr(error, 'stderr', None) or error}", file=sys.stderr)
        return NO_VALUE


def against_baseline(job):
    seconds, ratios, memory = [], [], NO_VALUE
    for sizes in [job.small, job.large] if job.small != job.large else [job.large]:
        with tempfile.TemporaryDirectory() as folder:
            race = job.prepare(Path(folder), **sizes)
            if not seconds:
                race.call()  # compiles
            if job.in_process and sizes == job.large:
                memory = f"{peak_megabytes(race.call):,.0f}"
            own = typical_seconds(race.call)
            seconds.append(figure(own))
            ratios.append(times_as_fast(job, race, own))
    return {"Seconds": " / ".join(seconds), "MB": memory, "Times as fast": " / ".join(ratios)}


def cpu_seconds(call):
    """Those of all threads and programs. Unlike wall time, they do not flatter a size that keeps more cores busy."""

    def clock():
        return time.process_time() + os.times().children_user + os.times().children_system

    start = clock()
    call()
    return clock() - start


def tenfold(job):
    """The factors by which time and memory grow when each size in turn is ten times as large."""

    def cost_at(sizes):
        with tempfile.TemporaryDirectory() as folder:
            call = job.prepare(Path(folder), **sizes).call
            megabytes = peak_megabytes(call) if job.in_process else None
            return typical_seconds(call, cpu_seconds), megabytes

    sizes = job.large if job.tenfold_from is None else job.tenfold_from
    if not sizes:
        return {}
    with tempfile.TemporaryDirectory() as folder:
        job.prepare(Path(folder), **job.small).call()  # compiles
    seconds, megabytes = cost_at(job.large | sizes)
    grown = [cost_at(job.large | sizes | {name: 10 * size}) for name, size in sizes.items()]
    row = {"Tenfold: time": ", ".join(figure(its / seconds) for its, _ in grown)}
    if megabytes:
        row["Tenfold: memory"] = ", ".join(figure(its / megabytes) for _, its in grown)
    return row


def published_rows():
    lines = re.findall(r"^\| (.*) \|$", PAGE.read_text("utf-8").partition("<!-- table: timings -->")[2], re.MULTILINE)
    rows = [dict(zip(COLUMNS, line.split(" | "), strict=True)) for line in lines[2:]]
    return {row["Call"]: row for row in rows}


def row_of(job, figures):
    words = {"Call": job.call, "Input": described(job), "Baseline": job.baseline}
    return dict.fromkeys(COLUMNS, NO_VALUE) | figures | words


def main():
    for module in pkgutil.iter_modules(timings.__path__):
        importlib.import_module(f"timings.{module.name}")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="families, or jobs as family.job (default: all)")
    parser.add_argument("--list", action="store_true", help="name the jobs")
    parser.add_argument("--tenfold", action="store_true", help="measure the growth to ten times each size instead")
    parser.add_argument("--print-only", action="store_true", help="leave the page as it is")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - {name for job in JOBS for name in (job.family, job.name)}:
        parser.error(f"no family or job is named {', '.join(sorted(unknown))}; --list names them")

    failed = []
    for job in JOBS:
        if arguments.names and not {job.family, job.name} & set(arguments.names):
            continue
        if arguments.list:
            print(f"{job.name:36} {job.call}")
            continue
        start = time.perf_counter()
        try:
            figures = tenfold(job) if arguments.tenfold else against_baseline(job)
        except Exception as error:  # one job must not cost the others' results
            print(job.name, traceback.format_exc(), getattr(error, "stderr", None) or "", file=sys.stderr)
            failed.append(job.name)
            continue
        print(
            f"{job.name} ({time.perf_counter() - start:.0f} s)",
            markdown([row_of(job, figures)]).splitlines()[-1],
            flush=True,
        )
        if not arguments.print_only:  # after each job, so that a run that is stopped keeps what it has measured
            rows = published_rows()
            rows[job.call] = rows.get(job.call, {}) | figures
            publish("performance", "timings", [row_of(own, rows.get(own.call, {})) for own in JOBS], show=False)
    if failed:
        sys.exit(f"These failed, and keep their old rows: {' '.join(failed)}")


if __name__ == "__main__":
    main()
