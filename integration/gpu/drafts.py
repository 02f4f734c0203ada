"""The stage "drafts": each engine's decoding with its default drafts, against the same engine without any."""

import json
import shutil
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from http.client import HTTPConnection
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks import judge, start_tacho
from harness import BUNDLE, Failure, Stage
from random_gguf import Shape
from random_models import TINY, Config, describe

# Qwen3.5-2B, but for heads of 128, which are all that the stage "build" compiles.
HYBRID = Shape(
    layers=24, width=2048, feed_forward=6144, heads=16, kv_heads=4, vocab=248320
)
LEAST_WHEN_USELESS = 0.97


def drafts(s: Stage) -> None:
    models = s.machine.models
    s.check("a hybrid with an MTP head", partial(make_hybrid, s))
    for engine, model in (
        ("ggml", "large-gguf/model.gguf"),
        ("exl", "large-exl3"),
        ("ggml", "hybrid-plain:Q8_0"),
        ("exl", "hybrid-exl3"),
    ):
        s.check(f"{engine} on {model}", partial(compare, s, engine, models / model))


def make_hybrid(s: Stage) -> str:
    tiny, source = s.machine.rehearsal, s.machine.models / "hybrid-source"
    keys: Config = {
        "architectures": ["Qwen3_5ForCausalLM"],
        "model_type": "qwen3_5_text",
        "head_dim": 128,
        "rms_norm_eps": 1e-6,
        "full_attention_interval": 2 if tiny else 4,
        "linear_num_key_heads": 1 if tiny else 16,
        "linear_num_value_heads": 1 if tiny else 16,
        "mtp_num_hidden_layers": 1,
    }
    shape = replace(TINY, layers=2, width=128, heads=1) if tiny else HYBRID
    describe(shape, keys, source)
    for name, flags in (("hybrid-plain", ("-plain", "BF16")), ("hybrid-exl3", ())):
        shutil.rmtree(s.machine.models / name, ignore_errors=True)
        s.run(BUNDLE / "bin/random-model", *flags, source, s.machine.models / name)
    return f"layers {shape.layers}, width {shape.width}"


def compare(s: Stage, engine: str, model: Path) -> str:
    """Drafts fail on a random model's sampled text, and succeed on its greedy text if that is given as the prediction."""
    runs, length = (1, 8) if s.machine.rehearsal else (5, 256)
    useless, right, kept = [], [], []
    with ExitStack() as stack:
        sizes = ("context=1024", "kv_tokens=4096")
        off = ("draft.ngram=false", "draft.mtp=false")
        plain = start_tacho(s, stack, engine, model, *sizes, *off)
        default = start_tacho(s, stack, engine, model, *sizes)
        for run in range(runs):
            ask = partial(complete, prompt=f"Story number {run}:", max_tokens=length)
            sampled = {"temperature": 2, "top_k": 40, "seed": run}
            useless.append(rate(ask(default, **sampled)) / rate(ask(plain, **sampled)))
            known = ask(plain, temperature=0)
            prediction = {"type": "content", "content": known["choices"][0]["text"]}
            drafted = ask(default, temperature=0, prediction=prediction)
            right.append(rate(drafted) / rate(known))
            kept.append(drafted["timings"].get("draft_n_accepted", 0))
    detail = (
        f"plain {rate(known):.0f} tokens/s; useless drafts {spread(useless)} (target {LEAST_WHEN_USELESS}×); "
        f"with a prediction {spread(right)}, keeping {median(kept)} of {length} tokens"
    )
    return judge(s, detail, median(useless) >= LEAST_WHEN_USELESS and sum(kept) > 0)


def spread(ratios: list[float]) -> str:
    return f"{median(ratios):.3f}× ({min(ratios):.2f} to {max(ratios):.2f})"


def rate(reply: Any) -> float:
    return float(reply["timings"]["predicted_per_second"])


def complete(port: int, **request: object) -> Any:
    connection = HTTPConnection("127.0.0.1", port, timeout=120)
    try:
        body = json.dumps(request | {"ignore_eos": True})
        headers = {"Content-Type": "application/json"}
        connection.request("POST", "/v1/completions", body, headers)
        response = connection.getresponse()
        reply = json.load(response)
    finally:
        connection.close()
    if response.status != 200:
        raise Failure(f"the server answered {response.status}: {reply}")
    return reply
