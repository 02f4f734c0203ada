"""The stage "bandwidth": each engine's measurement of the card's memory, and the share of it that decoding reaches."""

from contextlib import ExitStack
from functools import cache, partial

from benchmarks import judge, start_tacho
from drafts import complete
from harness import ENGINES, Failure, Stage

LEAST_SHARE = 0.15
# ggml times a product and exl a copy, so each is a check of the other.
LEAST_AGREEMENT = 0.75


def bandwidth(s: Stage) -> None:
    @cache
    def measured(engine: str) -> tuple[float, float]:
        return decode(s, engine)

    def share(engine: str) -> str:
        speed, reached = measured(engine)
        detail = f"{reached:.0%} of {speed / 1e9:.0f} GB/s (target {LEAST_SHARE:.0%} to 100%)"
        return judge(s, detail, LEAST_SHARE <= reached <= 1)

    def agreement() -> str:
        lower, higher = sorted(measured(engine)[0] for engine in ENGINES)
        detail = (
            f"the lower is {lower / higher:.2f}× the higher (target {LEAST_AGREEMENT}×)"
        )
        return judge(s, detail, lower / higher >= LEAST_AGREEMENT)

    for engine in ENGINES:
        s.check(engine, partial(share, engine))
    s.check("the engines agree", agreement)


def decode(s: Stage, engine: str) -> tuple[float, float]:
    """Returns the bytes a second, and one reply's share of them."""
    m = s.machine
    model = m.models / ("large-exl3" if engine == "exl" else "large-gguf/model.gguf")
    # A load measures in memory that the model will take, so a tiny one needs a large cache.
    cells, length = (1 << 20, 4) if m.rehearsal else (4096, 256)
    keys = ("context=1024", f"kv_tokens={cells}", "draft.ngram=false")
    with ExitStack() as stack:
        port = start_tacho(s, stack, engine, model, *keys)
        explain = complete(port, prompt="A", max_tokens=length, explain=True)["explain"]
    if not explain.keys() >= {"bandwidth", "bandwidth_share"}:
        raise Failure(f"{engine} did not measure the card")
    return explain["bandwidth"], explain["bandwidth_share"]
