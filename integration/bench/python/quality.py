"""Prints the table of the quality benchmark, and may plot it.

Usage: quality.py F16.gguf [PLOT.svg] <QUANTS.json
"""

import json
import math
import sys
from dataclasses import dataclass
from pathlib import Path

import gguf
from matplotlib import pyplot


@dataclass
class Quant:
    kind: str
    name: str
    path: str
    figures: dict[str, float]


def layer_matrices(path: str) -> list[gguf.ReaderTensor]:
    """Leaves out routers, which neither format quantizes."""
    return [
        t
        for t in gguf.GGUFReader(path).tensors
        if t.name.startswith("blk.") and len(t.shape) > 1 and "gate_inp" not in t.name
    ]


def stored_bytes(quant: Quant) -> int:
    """Counts the layers' matrices, with their scales and padding."""
    if quant.kind != "EXL3":
        return sum(t.n_bytes for t in layer_matrices(quant.path))
    config = json.loads(Path(quant.path, "quantization_config.json").read_text())
    return sum(
        tensor["n_bytes"]
        for name, module in config["tensor_storage"].items()
        if name.endswith("_proj")
        for tensor in module["stored_tensors"].values()
    )


def plot(points: list[tuple[Quant, float, float]], file: str) -> None:
    pyplot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "tacho"})
    figure, axes = pyplot.subplots(figsize=(7.5, 4.5), layout="constrained")
    kinds = dict.fromkeys(quant.kind for quant, _, _ in points)
    for kind, style in zip(kinds, ["o-", "s", "^"], strict=True):
        mine = [point for point in points if point[0].kind == kind]
        axes.semilogy(
            [bits for _, bits, _ in mine], [kl for _, _, kl in mine], style, label=kind
        )
    for quant, bits, kl in points:
        left = quant.kind == "EXL3" or quant.name in ("Q2_K", "IQ4_NL")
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
    figure.savefig(file, metadata={"Date": None, "Creator": None})


def main() -> None:
    weights = sum(math.prod(map(int, t.shape)) for t in layer_matrices(sys.argv[1]))
    quants = [Quant(**fields) for fields in json.load(sys.stdin)]
    points = [
        (q, 8 * stored_bytes(q) / weights, q.figures["kl_divergence"]) for q in quants
    ]
    print("| Kind | Type | Stored bits | KL divergence | Perplexity |")
    for q, bits, kl in points:
        perplexity = q.figures["perplexity"]
        print(f"| {q.kind} | {q.name} | {bits:.2f} | {kl:.4f} | {perplexity:.2f} |")
    perplexity = quants[0].figures["reference_perplexity"]
    tokens = quants[0].figures["tokens"]
    print(f"The reference's perplexity is {perplexity:.2f}, over {tokens} tokens.")
    for file in sys.argv[2:]:
        plot(points, file)


if __name__ == "__main__":
    main()
