"""Measures what EXL3 and GGUF quants of the test model cost, prints a table, and plots docs/quality.svg.

`make quality` runs it from the repository's root. It keeps the models in .cache/quality, and makes only those that
are missing.
"""

import json
import math
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

import gguf
from matplotlib import pyplot

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
WORK = Path(".cache/quality")
PEER = Path(".cache/peer/bin")
EXL3_BITS = ["2", "3", "4", "5", "6"]
GGUF_TYPES = ["Q2_K", "Q3_K_M", "IQ4_NL", "Q4_0", "Q4_K_M", "Q5_K_M", "Q8_0"]
EXL3, WEIGHTED, PLAIN = "EXL3", "GGUF with an importance matrix", "GGUF without one"


@dataclass
class Quant:
    kind: str
    name: str
    path: Path
    # Of the layers' matrices, with their scales and padding.
    stored_bytes: int


def run(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def make(path: Path, *command: str | Path) -> Path:
    """Runs a command that writes WORK/partial.gguf, unless the path is already there."""
    if not path.exists():
        run(*command)
        (WORK / "partial.gguf").rename(path)
    return path


def exl3(bits: str) -> Quant:
    path = WORK / f"exl3-{bits}"
    if not (path / "config.json").exists():
        run("bin/tacho", "quantize", MODEL, "--bits", bits, "--out", path)
    storage = json.loads((path / "quantization_config.json").read_text())[
        "tensor_storage"
    ]
    matrices = [module for name, module in storage.items() if name.endswith("_proj")]
    size = sum(
        tensor["n_bytes"]
        for module in matrices
        for tensor in module["stored_tensors"].values()
    )
    return Quant(EXL3, f"{bits} bits", path, size)


def layer_matrices(path: Path) -> list[gguf.ReaderTensor]:
    return [
        t
        for t in gguf.GGUFReader(path).tensors
        if t.name.startswith("blk.") and len(t.shape) == 2
    ]


def converted(text: Path) -> Path:
    """Has Tacho convert the model to F16."""
    short = WORK / "short.txt"
    short.write_text(text.read_text()[:200])
    run("bin/tacho", "eval", f"{MODEL}:F16", "--text", short)
    found = Path(os.environ["TACHO_DATA_DIR"]).glob(
        "plugins/ggml/models/SmolLM2-135M-Instruct-F16-*.gguf"
    )
    return max(found, key=lambda path: path.stat().st_mtime)


def ggufs(f16: Path) -> list[Quant]:
    # The importance matrix comes from the text that calibrates EXL3.
    calibration, partial = WORK / "calibration.txt", WORK / "partial.gguf"
    texts = sorted(Path("plugins/exl/internal/quantize/calibration").iterdir())
    calibration.write_bytes(b"\n".join(path.read_bytes() for path in texts))
    importance = make(
        WORK / "importance.gguf",
        PEER / "llama-imatrix",
        "-m",
        f16,
        "-f",
        calibration,
        "-o",
        partial,
    )
    quants = []
    for kind, name in [(WEIGHTED, name) for name in GGUF_TYPES] + [(PLAIN, "Q4_0")]:
        flags = ["--imatrix", str(importance)] if kind == WEIGHTED else []
        path = WORK / f"{name}{'-weighted' if flags else ''}.gguf"
        make(path, PEER / "llama-quantize", *flags, f16, partial, name)
        quants.append(
            Quant(kind, name, path, sum(t.n_bytes for t in layer_matrices(path)))
        )
    return quants


def evaluate(quants: list[Quant], text: Path) -> list[dict[str, float]]:
    command = ["bin/tacho", "eval", "--reference", MODEL, "--text", str(text), "--json"]
    # All the models run at once, so more threads would only wait for each other.
    output = run(*command, "--set", "options.threads=1", *(q.path for q in quants))
    return [json.loads(line) for line in output.splitlines()]


def plot(points: list[tuple[Quant, float, float]]) -> None:
    pyplot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "tacho"})
    figure, axes = pyplot.subplots(figsize=(7.5, 4.5), layout="constrained")
    for kind, style in [(EXL3, "o-"), (WEIGHTED, "s"), (PLAIN, "^")]:
        mine = [point for point in points if point[0].kind == kind]
        axes.semilogy(
            [bits for _, bits, _ in mine], [kl for _, _, kl in mine], style, label=kind
        )
    for quant, bits, kl in points:
        left = quant.kind == EXL3 or quant.name in ("Q2_K", "IQ4_NL")
        offset, side = ((-6, -4), "right") if left else ((6, -2), "left")
        axes.annotate(
            quant.name,
            (bits, kl),
            xytext=offset,
            textcoords="offset points",
            fontsize=8,
            ha=side,
        )
    axes.set(
        xlabel="Stored bits for a weight of the layers",
        ylabel="KL divergence (nats)",
        title="SmolLM2-135M",
    )
    axes.margins(x=0.09)
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig("docs/quality.svg", metadata={"Date": None, "Creator": None})


def main() -> None:
    WORK.mkdir(parents=True, exist_ok=True)
    text = WORK / "heldout.txt"
    text.write_text(run("integration/heldout.sh"))
    f16 = converted(text)
    weights = sum(math.prod(map(int, t.shape)) for t in layer_matrices(f16))
    quants = [exl3(bits) for bits in EXL3_BITS] + ggufs(f16)
    points = []
    print(
        "| Kind | Type | Stored bits | KL divergence | Perplexity |\n|---|---|---|---|---|"
    )
    for quant, figures in zip(quants, evaluate(quants, text), strict=True):
        bits, kl = 8 * quant.stored_bytes / weights, figures["kl_divergence"]
        print(
            f"| {quant.kind} | {quant.name} | {bits:.2f} | {kl:.4f} | {figures['perplexity']:.2f} |"
        )
        points.append((quant, bits, kl))
    print(
        f"\nThe reference's perplexity is {figures['reference_perplexity']:.2f}, over {figures['tokens']} tokens."
    )
    plot(points)


if __name__ == "__main__":
    main()
