"""Measures what EXL3 and GGUF quants of two models cost, prints their tables, and plots docs/reference/quality.svg.

`make quality` runs it from the repository's root. Arguments, if any, name the models. It keeps the quants in
.cache/quality, and makes only those that are missing.
"""

import json
import math
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import gguf
from matplotlib import pyplot

WORK = Path(".cache/quality")
PARTIAL = WORK / "partial.gguf"
PEER = Path(".cache/peer/bin")
EXL3, WEIGHTED, PLAIN = "EXL3", "GGUF with an importance matrix", "GGUF without one"

PLOTTED = "HuggingFaceTB/SmolLM2-135M-Instruct"
TYPES = {
    PLOTTED: {
        EXL3: ["2", "3", "4", "5", "6"],
        WEIGHTED: ["Q2_K", "Q3_K_M", "IQ4_NL", "Q4_0", "Q4_K_M", "Q5_K_M", "Q8_0"],
        PLAIN: ["Q4_0"],
    },
    "ibm-granite/granite-3.1-1b-a400m-instruct": {
        EXL3: ["4"],
        WEIGHTED: ["Q4_K_M"],
        PLAIN: ["Q4_K_M"],
    },
}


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
    """Runs a command that writes PARTIAL, unless the path is already there."""
    if not path.exists():
        run(*command)
        PARTIAL.rename(path)
    return path


def kept(model: str, suffix: str) -> Path:
    return WORK / f"{Path(model).name}-{suffix}"


def exl3(model: str, bits: str) -> Quant:
    path = kept(model, f"exl3-{bits}")
    if not (path / "config.json").exists():
        run("bin/tacho", "quantize", model, "--bits", bits, "--out", path)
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
    """Leaves out routers, which neither format quantizes."""
    return [
        t
        for t in gguf.GGUFReader(path).tensors
        if t.name.startswith("blk.") and len(t.shape) > 1 and "gate_inp" not in t.name
    ]


def converted(model: str) -> Path:
    """Has llama.cpp's converter write the model in F16."""
    script = '. integration/bench-models.sh && published "$0" F16'
    return Path(run("bash", "-euc", script, model).splitlines()[-1])


def importance(model: str, f16: Path) -> Path:
    """Makes an importance matrix from the text that calibrates EXL3."""
    text = WORK / "calibration.txt"
    parts = sorted(Path("plugins/exl/internal/quantize/calibration").iterdir())
    text.write_bytes(b"\n".join(path.read_bytes() for path in parts))
    path = kept(model, "importance.gguf")
    # llama.cpp takes an hour over it with experts in F16.
    source = f16 if model == PLOTTED else llama_cpp(model, f16, PLAIN, "Q8_0").path
    return make(path, PEER / "llama-imatrix", "-m", source, "-f", text, "-o", PARTIAL)


def llama_cpp(model: str, f16: Path, kind: str, name: str) -> Quant:
    flags = ["--imatrix", str(importance(model, f16))] if kind == WEIGHTED else []
    path = kept(model, f"{name}{'-weighted' if flags else ''}.gguf")
    make(path, PEER / "llama-quantize", *flags, f16, PARTIAL, name)
    return Quant(kind, name, path, sum(t.n_bytes for t in layer_matrices(path)))


def evaluate(model: str, quants: list[Quant], text: Path) -> list[dict[str, float]]:
    command = ["bin/tacho", "eval", "--reference", model, "--text", str(text), "--json"]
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
    figure.savefig("docs/reference/quality.svg", metadata={"Date": None, "Creator": None})


def measure(model: str, text: Path) -> list[tuple[Quant, float, float]]:
    f16 = converted(model)
    weights = sum(math.prod(map(int, t.shape)) for t in layer_matrices(f16))
    quants = [
        exl3(model, name) if kind == EXL3 else llama_cpp(model, f16, kind, name)
        for kind, names in TYPES[model].items()
        for name in names
    ]
    print(f"\n{model}\n")
    points = []
    print(
        "| Kind | Type | Stored bits | KL divergence | Perplexity |\n|---|---|---|---|---|"
    )
    for quant, figures in zip(quants, evaluate(model, quants, text), strict=True):
        bits, kl = 8 * quant.stored_bytes / weights, figures["kl_divergence"]
        print(
            f"| {quant.kind} | {quant.name} | {bits:.2f} | {kl:.4f} | {figures['perplexity']:.2f} |"
        )
        points.append((quant, bits, kl))
    print(
        f"\nThe reference's perplexity is {figures['reference_perplexity']:.2f}, over {figures['tokens']} tokens."
    )
    return points


def main() -> None:
    WORK.mkdir(parents=True, exist_ok=True)
    text = WORK / "heldout.txt"
    text.write_text(run("integration/heldout.sh"))
    for model in sys.argv[1:] or TYPES:
        points = measure(model, text)
        if model == PLOTTED:
            plot(points)


if __name__ == "__main__":
    main()
