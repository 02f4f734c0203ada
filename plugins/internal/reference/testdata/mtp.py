"""Record the logits of Qwen3.5's MTP head, for reference.go.

Usage: python mtp.py. It needs what logits.py does, and rewrites mtp.json beside it.

transformers has no such head, so this wires one of its layers as llama.cpp does.
"""

import copy
import json
import random
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import logits
import torch
from logits import Json
from safetensors.torch import load_file

# The head drafts after these positions, this many times in a row.
POSITIONS = [0, 1, 29, 30, 31, 63, 76]
DEPTH = 3


class Head(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, text: Any, folder: Path) -> None:
        super().__init__()
        attending = next(x for x in text.layers if hasattr(x, "self_attn"))
        self.layers = torch.nn.ModuleList([copy.deepcopy(attending)])
        self.pre_fc_norm_embedding = copy.deepcopy(text.norm)
        self.pre_fc_norm_hidden = copy.deepcopy(text.norm)
        self.norm = copy.deepcopy(text.norm)
        width = text.config.hidden_size
        self.fc = torch.nn.Linear(2 * width, width, bias=False)
        stored = load_file(folder / "model.safetensors").items()
        self.load_state_dict({k[4:]: v for k, v in stored if k.startswith("mtp.")})

    def forward(self, text: Any, tokens: list[int], before: Any) -> Any:
        """Take each token with the state before it, and return the last one's state."""
        embedded = self.pre_fc_norm_embedding(text.embed_tokens(torch.tensor(tokens)))
        x = self.fc(torch.cat([embedded, self.pre_fc_norm_hidden(before)], -1))[None]
        count = len(tokens)
        angles = text.rotary_emb(x, torch.arange(count).expand(3, 1, count))
        mask = torch.full((count, count), -torch.inf).triu(1)[None, None]
        x = self.layers[0](x, position_embeddings=angles, attention_mask=mask)
        return self.norm(x)[0, -1:]


def record(model: Any, text: Any, head: Head, tokens: list[int]) -> list[Json]:
    states = text(torch.tensor([tokens])).last_hidden_state[0]
    rows = []
    for position in POSITIONS:
        before = torch.cat([torch.zeros_like(states[:1]), states[: position + 1]])
        for depth in range(1, DEPTH + 1):
            state = head(text, tokens[: position + 1 + depth], before)
            before = torch.cat([before, state])
            row = logits.sample(model.lm_head(state)[0])
            rows.append({"position": position, "depth": depth} | row)
    return rows


def tiny_model(case: logits.Case) -> Json:
    config = case.config({"mtp_num_hidden_layers": 1})
    with tempfile.TemporaryDirectory() as temporary:
        source, folder = Path(temporary), Path(temporary, "model")
        (source / "config.json").write_text(json.dumps(config))
        command = ["go", "run", logits.RANDOM_MODEL, "-plain", case.dtype]
        subprocess.run([*command, source, folder], cwd=logits.HERE, check=True)
        model = logits.load(folder)
        text = getattr(model.model, "language_model", model.model)
        head = Head(text, folder)
    margins = logits.watch_routers(model)
    # Of the head's choices, only the last token's reaches its logits.
    head_margins = logits.watch_routers(head, slice(-1, None))
    for seed in range(10000):
        vocabulary = range(logits.TINY["vocab_size"])
        tokens = random.Random(seed).choices(vocabulary, k=logits.LENGTH)
        margins.clear()
        head_margins.clear()
        rows = record(model, text, head, tokens)
        if all(margin > logits.ROUTER_MARGIN for margin in margins + head_margins):
            about = {"name": case.name, "dtype": case.dtype, "config": config}
            return about | {"tokens": tokens, "logits": rows}
    raise RuntimeError("the routers always have a near tie")


if __name__ == "__main__":
    with torch.no_grad():
        cases = [case for case in logits.CASES if case.name in ("qwen35", "qwen35-moe")]
        logits.write("mtp", [tiny_model(case) for case in cases])
