"""Checks both of Tacho's engines on this machine's first NVIDIA GPU, and exl on two.

It exits with 0 if the stages passed, with 1 if a check failed, and with 3 if time
ran out. Run it again to go on: checks that have passed are not repeated.
"""

import argparse
import signal
import subprocess
import sys
import time
from pathlib import Path

from backend import build
from bandwidth import bandwidth
from benchmarks import bench
from correctness import conformance, logits, sanitizer
from drafts import drafts
from harness import BUNDLE, Machine, OutOfTime, Record, Stage
from random_models import generate

STAGES = {
    "build": build,
    "models": generate,
    "logits": logits,
    "conformance": conformance,
    "bench": bench,
    "drafts": drafts,
    "bandwidth": bandwidth,
    "sanitizer": sanitizer,  # last, as it is the likeliest to take long
}
STAGE_SECONDS = 9 * 60


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add(
        "stages",
        nargs="*",
        metavar="STAGE",
        help=f"of {', '.join(STAGES)}; by default all",
    )
    add(
        "--results",
        type=Path,
        default=BUNDLE / "results",
        help="for the summary and the logs",
    )
    add(
        "--minutes",
        type=float,
        default=float("inf"),
        help="a limit for all stages together",
    )
    add("--again", action="store_true", help="also repeat the checks that have passed")
    add(
        "--rehearse",
        action="store_true",
        help="use tiny models and stand-ins, on the CPU",
    )
    args = parser.parse_args()
    if unknown := set(args.stages) - set(STAGES):
        parser.error(f"there is no stage {unknown.pop()}, only {', '.join(STAGES)}")
    return args


def find_cards() -> tuple[list[str], str]:
    """Returns the cards' names and the driver's version."""
    query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
    try:
        lines = subprocess.check_output(query, text=True).strip().split("\n")
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"no GPU was found ({error}); --rehearse runs without one")
    return [line.rpartition(", ")[0] for line in lines], lines[0].rpartition(", ")[2]


def run_stage(
    machine: Machine, name: str, log: Path, deadline: float, again: bool
) -> None:
    record, began = Record(machine, name), time.monotonic()
    if again:
        record.checks, record.seconds = {}, 0
    record.finished = False
    try:
        with log.open("a") as file:
            STAGES[name](
                Stage(machine, record, file, min(deadline, began + STAGE_SECONDS))
            )
        record.finished = True
    except OutOfTime:
        pass
    finally:
        record.seconds += time.monotonic() - began
        record.save()


def summarize(machine: Machine, title: str) -> str:
    lines = [title]
    good = "rehearsed" if machine.rehearsal else "PASS"
    for name in STAGES:
        record = Record(machine, name)
        verdict = good if record.passed else "FAIL" if record.finished else "UNFINISHED"
        state = (
            f"{verdict}, {record.seconds:.0f} s" if record.path.exists() else "NOT RUN"
        )
        lines.append(f"{name}: {state}")
        for check, (held, detail) in record.checks.items():
            lines.append(f"  {good if held else 'FAIL'}  {check}: {detail}")
    return "\n".join(lines) + "\n"


def main() -> int:
    args = parse()
    deadline = time.monotonic() + 60 * args.minutes
    signal.signal(
        signal.SIGTERM, lambda *_: sys.exit(3)
    )  # so that the servers are stopped
    version = (BUNDLE / "VERSION").read_text().strip()
    if args.rehearse:
        machine, prefix = Machine(BUNDLE / "work/rehearsal", None), "rehearsal-"
        title = (
            f"REHEARSAL of Tacho {version} on the CPU. It says nothing about any GPU."
        )
    else:
        cards, driver = find_cards()
        machine, prefix = Machine(BUNDLE / "work/gpu", *cards[:2]), ""
        title = f"Tacho {version} on {' and '.join(cards[:2])}, driver {driver}"
    for folder in (machine.work, args.results):
        folder.mkdir(parents=True, exist_ok=True)

    chosen = [name for name in STAGES if name in (args.stages or STAGES)]
    summary = args.results / f"{prefix}summary.txt"
    try:
        for name in chosen:
            print(f"{prefix}{name}", file=sys.stderr, flush=True)
            run_stage(
                machine,
                name,
                args.results / f"{prefix}{name}.log",
                deadline,
                args.again,
            )
            summary.write_text(summarize(machine, title))
            if not Record(machine, name).finished:
                break
    finally:
        summary.write_text(summarize(machine, title))
        print(summary.read_text(), end="")
    records = [Record(machine, name) for name in chosen]
    if not all(record.finished for record in records):
        return 3
    return 0 if all(record.passed for record in records) else 1


if __name__ == "__main__":
    sys.exit(main())
