"""Record how Hugging Face transformers scores text, for eval_test.go and echo_test.go.

Usage: python scores.py FOLDER, where FOLDER holds SmolLM2-135M-Instruct.
Needs torch and transformers. Rewrites scores.json beside it.
"""

import json
import sys
import tempfile
from pathlib import Path
from typing import Any

import torch
import transformers

TEXT = """The ferry leaves at 7:15, and by noon the fog has usually lifted from the
harbour. A café on the quay sells tea to whoever missed it. <|im_end|> is only text.

def mean(values):
    return sum(values) / len(values)
"""
CONTEXT = 32
# Another rope_theta makes a second model out of the same weights.
ALTERED = {"rope_theta": 2000}

# An echoed prompt is raw, so its control token is one.
QUESTION = "<|im_start|>user\nThe naïve cat 🐈 sat on"
ANSWER = " the warm mat"


def load(folder: Path, changes: dict[str, int]) -> Any:
    config = json.loads((folder / "config.json").read_text()) | changes
    with tempfile.TemporaryDirectory() as scratch:
        (Path(scratch) / "config.json").write_text(json.dumps(config))
        altered = transformers.AutoConfig.from_pretrained(scratch)
    return transformers.AutoModelForCausalLM.from_pretrained(
        folder, config=altered, dtype=torch.float32
    )


def cut(ids: list[int], bos: list[int]) -> list[list[int]]:
    size = CONTEXT - len(bos)
    return [bos + ids[at : at + size] for at in range(0, len(ids), size)]


def distributions(model: Any, windows: list[list[int]]) -> torch.Tensor:
    rows = [model(torch.tensor([window])).logits[0, :-1] for window in windows]
    return torch.cat(rows).double().log_softmax(-1)


def logprobs(rows: torch.Tensor, windows: list[list[int]]) -> torch.Tensor:
    targets = [token for window in windows for token in window[1:]]
    return rows[range(len(targets)), targets]


def measure(model: Any, windows: list[list[int]]) -> dict[str, float]:
    scores = logprobs(distributions(model, windows), windows)
    return {"tokens": len(scores), "perplexity": float((-scores.mean()).exp())}


def divergence(reference: torch.Tensor, model: torch.Tensor) -> float:
    return float((reference.exp() * (reference - model)).sum(-1).mean())


def main() -> None:
    folder = Path(sys.argv[1]).resolve()
    tokenizer: Any = transformers.AutoTokenizer.from_pretrained(folder)
    real, altered = load(folder, {}), load(folder, ALTERED)
    ids = tokenizer.encode(TEXT, add_special_tokens=False, split_special_tokens=True)
    windows = cut(ids, [])
    p, q = distributions(real, windows), distributions(altered, windows)
    prompt = tokenizer.encode(QUESTION + ANSWER, split_special_tokens=False)
    rows = distributions(real, [prompt])
    scores = {
        "transformers": transformers.__version__,
        "text": TEXT,
        "context": CONTEXT,
        "changes": ALTERED,
        "real": measure(real, windows) | {"kl_divergence": divergence(q, p)},
        "altered": measure(altered, windows) | {"kl_divergence": divergence(p, q)},
        "top1_agreement": float((p.argmax(-1) == q.argmax(-1)).double().mean()),
        "with_bos": measure(real, cut(ids, [tokenizer.bos_token_id])),
        "echo": {
            "question": QUESTION,
            "answer": ANSWER,
            "answer_tokens": len(tokenizer.encode(ANSWER)),
            "ids": prompt,
            "logprobs": [round(x, 5) for x in logprobs(rows, [prompt]).tolist()],
            "best": [round(x, 5) for x in rows.max(-1).values.tolist()],
        },
    }
    lines = [f" {json.dumps(key)}: {json.dumps(scores[key])}" for key in scores]
    Path(__file__).with_suffix(".json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    with torch.no_grad():
        main()
