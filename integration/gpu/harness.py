"""What the stages share: folders, commands under a deadline, and the record of results."""

import json
import os
import re
import shlex
import signal
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

BUNDLE = Path(__file__).resolve().parent
TACHO = BUNDLE / "bin/tacho"
LIBRARIES = "usr/lib/x86_64-linux-gnu"
ENGINES = ("ggml", "exl")

Word = str | int | Path


class Failure(Exception):
    """A check did not hold. The message is its line in the summary."""


class OutOfTime(Exception):
    """The stage must be run again to go on."""


@dataclass
class Machine:
    """Where the stages run. A rehearsal emulates the card."""

    work: Path
    card: str | None
    # The second card's name, if there is one. Only exl uses it.
    second_card: str | None = None

    @property
    def rehearsal(self) -> bool:
        return self.card is None

    @property
    def runtime(self) -> Path:
        return self.work / "runtime"

    @property
    def models(self) -> Path:
        return self.work / "models"

    def device(self, engine: str) -> str:
        """How the engine names the device when the whole model is on it."""
        if engine == "ggml":
            return f"CUDA0 ({self.card or 'test device'})"
        return f"cuda:0 ({self.card or 'Emulated GPU'})"

    def split_device(self) -> str:
        """A pattern for how exl names two cards that share a model."""
        first, second = (
            re.escape(card or "Emulated GPU") for card in (self.card, self.second_card)
        )
        return rf"cuda:0 \({first}\) for layers .*, cuda:1 \({second}\) for layers .*"

    @property
    def emulator_settings(self) -> Path:
        return self.work / "emulated-gpu.txt"

    def library_list(self, engine: str) -> Path:
        return self.work / f"{engine}-libraries.txt"

    def environment(self, engine: str) -> dict[str, str]:
        """Leaves out the user's settings, which could change what is measured."""
        settings = ("TACHO_", "LLAMA_", "GGML_", "TEST_GPU_", "EMULATED_GPU_")
        env = {k: v for k, v in os.environ.items() if not k.startswith(settings)}
        env["TACHO_DATA_DIR"] = str(self.work / "data")
        env["TACHO_GGML_RUNTIME"] = str(self.runtime)
        # These make cuda:0 the card that nvidia-smi lists first.
        env["CUDA_DEVICE_ORDER"] = "PCI_BUS_ID"
        both = engine == "exl" and self.second_card
        env["CUDA_VISIBLE_DEVICES"] = "0,1" if both else "0"
        if self.rehearsal:
            env["TEST_GPU_MB"] = "4000"
            env["EMULATED_GPU_FAULTS"] = str(self.emulator_settings)
        else:
            env["TACHO_TEST_GPU"] = "1"
        found = self.library_list(engine)
        folders = found.read_text().splitlines() if found.exists() else []
        folders.append(env.get("LD_LIBRARY_PATH", ""))
        env["LD_LIBRARY_PATH"] = ":".join(filter(None, folders))
        return env

    def settings(self, engine: str, *more: str) -> list[Word]:
        """Flags that put a model on the device, or else fail."""
        named = any(key.startswith("devices=") for key in more)
        keys = [*more] if named else ["devices=cuda:0", *more]
        if engine == "ggml":
            keys.append("options.gpu_layers=999")
        if self.rehearsal:
            keys.append("options.threads=1")
        return [word for key in keys for word in ("--set", key)]


class Record:
    """A stage's results, each a verdict and a detail, kept between runs."""

    def __init__(self, machine: Machine, stage: str) -> None:
        self.path = machine.work / f"{stage}.json"
        saved = json.loads(self.path.read_text()) if self.path.exists() else {}
        self.checks: dict[str, tuple[bool, str]] = saved.get("checks", {})
        self.finished: bool = saved.get("finished", False)
        self.seconds: float = saved.get("seconds", 0)

    @property
    def passed(self) -> bool:
        return self.finished and all(held for held, _ in self.checks.values())

    def save(self) -> None:
        partial = self.path.with_suffix(".partial")
        kept = {k: v for k, v in vars(self).items() if k != "path"}
        partial.write_text(json.dumps(kept))
        partial.rename(self.path)


@dataclass
class Stage:
    machine: Machine
    record: Record
    log: TextIO
    deadline: float

    def check(self, name: str, work: Callable[[], str]) -> bool:
        """Records the detail that work returns, unless it has passed before."""
        if not self.record.checks.get(name, (False, ""))[0]:
            self.log.write(f"\n=== {name}\n")
            try:
                self.record.checks[name] = True, work()
            except (Failure, OSError) as failure:
                self.record.checks[name] = False, str(failure)
            self.record.save()
        return self.record.checks[name][0]

    def seconds_left(self) -> float:
        if (left := self.deadline - time.monotonic()) <= 0:
            raise OutOfTime
        return left

    @contextmanager
    def start(
        self, name: str, engine: str, *command: Word
    ) -> Iterator[tuple[subprocess.Popen[bytes], Path, Path]]:
        """Yields a process and the files of its stdout and stderr, and then ends it."""
        words = [str(word) for word in command]
        out, err = (self.machine.work / f"{name}.{end}" for end in ("out", "err"))
        with out.open("w") as stdout, err.open("w") as stderr:
            process = subprocess.Popen(
                words,
                cwd=BUNDLE,
                env=self.machine.environment(engine),
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                process_group=0,
            )
        try:
            yield process, out, err
        finally:
            # ninja ends its compilers, which are in other groups, only if it is asked first.
            for sign in (signal.SIGTERM, signal.SIGKILL):
                with suppress(ProcessLookupError, subprocess.TimeoutExpired):
                    os.killpg(process.pid, sign)
                    process.wait(5)
            self.log.write(f"$ {shlex.join(words)}\n")
            self.log.write(read(err)[-300_000:] + read(out)[-300_000:])
            self.log.flush()

    def run(self, *command: Word, engine: str = "ggml") -> tuple[str, str]:
        """Returns the stdout and stderr of a command that must succeed."""
        with self.start("command", engine, *command) as (process, out, err):
            try:
                status = process.wait(self.seconds_left())
            except subprocess.TimeoutExpired:
                raise OutOfTime from None
        if status != 0:
            cause = complaint(read(out) + read(err))
            raise Failure(f"{Path(str(command[0])).name} ended with {status}: {cause}")
        return read(out), read(err)

    def require_device(self, engine: str, log: str, split: bool = False) -> None:
        wanted = "two cards" if split else self.machine.device(engine)
        pattern = self.machine.split_device() if split else re.escape(wanted)
        ready = re.search(r'ready: .*device="([^"]*)"', log)
        if not ready or not re.fullmatch(pattern, ready[1]):
            found = ready[1] if ready else "an unknown device"
            raise Failure(f"{engine} ran on {found}, and not on {wanted}")


def read(path: Path) -> str:
    return path.read_text(errors="replace")


def complaint(output: str) -> str:
    """The line that most likely says what went wrong."""
    lines = output.strip().splitlines() or ["no output"]
    marked = [line for line in lines if re.search("FAIL|[Ee]rror", line)]
    return (marked[0] if marked else lines[-1]).strip()[:200]
