"""The stages "logits", "sanitizer" and "conformance"."""

import json
from functools import partial
from pathlib import Path

from harness import BUNDLE, ENGINES, TACHO, Failure, Stage, Word
from random_models import FAMILIES

KERNEL_TESTS = BUNDLE / "bin/cuda.test"
# Between them they launch every kind of kernel, alone and in graphs.
CORE_TESTS = (
    "TestGoldenVectors",
    "TestSelectionAgreesWithTheSampler",
    "TestLogitsMatchTheCPU",
    "TestStatesAreExact",
)
SANITIZERS = ("memcheck", "synccheck", "initcheck", "racecheck")
# In nats. Two unrelated models of these are about 4 apart.
MOST_DIVERGENCE = 0.02


def logits(s: Stage) -> None:
    s.check(
        "exl's kernel tests",
        partial(kernel_tests, s, everything=not s.machine.rehearsal),
    )
    for engine, model in (
        ("exl", "small-exl3"),
        ("exl", "large-exl3"),
        ("ggml", "small-plain:F16"),
        ("ggml", "small-plain:Q8_0"),
        ("ggml", "small-plain:Q4_0"),
        ("ggml", "large-gguf/model.gguf"),
    ):
        s.check(
            f"{engine} on {model}",
            partial(against_cpu, s, engine, s.machine.models / model),
        )
    for family in FAMILIES:
        s.check(
            f"exl on {family}",
            partial(against_cpu, s, "exl", s.machine.models / family),
        )
    for family, kv_type in (("gpt-oss", "q8"), ("qwen3.5", "q4")):
        s.check(
            f"exl on {family} with a {kv_type} cache",
            partial(
                against_cpu,
                s,
                "exl",
                s.machine.models / family,
                f"options.kv_type={kv_type}",
            ),
        )
    if s.machine.rehearsal or s.machine.second_card:
        hybrid = s.machine.models / "qwen3.5"
        s.check("exl on two cards", partial(against_cpu, s, "exl", hybrid, split=True))


def sanitizer(s: Stage) -> None:
    if s.machine.rehearsal:
        s.check("the tests without compute-sanitizer", partial(kernel_tests, s))
        return
    for tool in SANITIZERS:
        # It also fails a program that never calls the driver.
        flags = ("--tool", tool, "--error-exitcode", "1", "--require-cuda-init", "yes")
        s.check(tool, partial(kernel_tests, s, "compute-sanitizer", *flags))


def conformance(s: Stage) -> None:
    for engine, model in zip(ENGINES, ("small-plain:Q4_K_M", "small-exl3")):
        s.check(engine, partial(conform, s, engine, s.machine.models / model))
    s.check("exl on qwen3.5", partial(conform, s, "exl", s.machine.models / "qwen3.5"))


def kernel_tests(s: Stage, *wrapper: Word, everything: bool = False) -> str:
    required = CORE_TESTS[:2] if s.machine.rehearsal else CORE_TESTS
    pattern = "." if everything else "|".join(required)
    out, _ = s.run(
        *wrapper, KERNEL_TESTS, "-test.v", "-test.run", pattern, engine="exl"
    )
    for test in required:
        if f"--- PASS: {test} " not in out:
            raise Failure(f"{test} did not run")
    passed, skipped = out.count("\n--- PASS"), out.count("\n--- SKIP")
    return f"{passed} passed, with the golden vectors; {skipped} skipped"


def plugin(s: Stage, engine: str, model: Path, *verb: Word) -> tuple[str, str]:
    settings = s.machine.settings(engine, "context=256", "kv_tokens=2048")
    program = BUNDLE / f"bin/tacho-engine-{engine}"
    return s.run(
        TACHO, "plugin", *verb, "--source", model, *settings, program, engine=engine
    )


def against_cpu(
    s: Stage, engine: str, model: Path, *both: str, split: bool = False
) -> str:
    """The keys in `both` are set for the CPU too."""
    text, figures = s.machine.work / "text.txt", []
    settings = s.machine.settings(
        engine, *both, *(["devices=cuda:0,cuda:1"] if split else [])
    )
    # exl's widest kernels round activations to 8 bits, which would count against the card.
    reference = [
        "devices=cpu",
        *both,
        *(["options.kernels=avx2"] if engine == "exl" else []),
    ]
    # Long windows take the kernels for prefill, and short ones those for decoding.
    for window, characters in ((256, 300 if s.machine.rehearsal else 1200), (4, 60)):
        text.write_text((BUNDLE / "prose.txt").read_text()[:characters])
        out, log = s.run(
            *(TACHO, "eval", model, "--engine", engine, *settings),
            *("--reference", model, "--reference-engine", engine),
            *(word for key in reference for word in ("--reference-set", key)),
            *("--text", text, "--context", window, "--json"),
            engine=engine,
        )
        s.require_device(engine, log, split)  # The reference loads second.
        figures.append(json.loads(out)["kl_divergence"])
    detail = "KL from the CPU {:.1e} in long windows, {:.1e} in short".format(*figures)
    if max(figures) > MOST_DIVERGENCE:
        raise Failure(f"{detail}; the limit is {MOST_DIVERGENCE}")
    return detail


def conform(s: Stage, engine: str, model: Path) -> str:
    # The suite does not say where the model is, and "run" with the same settings does.
    s.require_device(engine, plugin(s, engine, model, "run", "--max-tokens", 1)[1])
    return plugin(s, engine, model, "test")[0].splitlines()[-1]
