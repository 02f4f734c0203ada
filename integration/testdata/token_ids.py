"""Record Hugging Face's ids around added tokens, for token_ids_test.go.

It gives more such tokens to exl's tiny tokenizers. Needs tokenizers 0.23.
"""

import json
import random
from pathlib import Path
from typing import Any

from tokenizers import AddedToken, Tokenizer, decoders

HERE = Path(__file__).parent
TINY = HERE / "../../plugins/exl/internal/tokenizer/testdata"
BYTE_LEVEL = ["tekken", "llama3", "digits", "qwen", "qwen35", "harmony", "phi4mini"]
KINDS = [*BYTE_LEVEL, "mistral", "llama2", "gemma"]

TEXTS = [
    "the",
    "<s>the",
    "the</s>the <s> the",
    "<think>the[soft]the",
    "नमस्ते cafe\u0301 Привет HTTPServer",
    "a \u00a0<strip>\u2003\n the",
    "a \u3000<left> the <right>\u0085 the",
    "ab-cd-efgh [soft]ly",
    "  the   tokens \n\n\n        and</s>  the</s>\n龘 they'RE",
    "e" + "\u0301" * 35 + "\u0323 \u1112\u1161\u11ab",
]
PIECES = (
    "the|The| the|café|\u0301|नमस्ते|1234|'s| |  |\n|\u00a0|\x00|今日|🙂|▁|"
    "<s>|</s>|<strip>|<left>|<right>|<think>|er|[soft]|ab-cd"
)
PIECE_DECODER = decoders.Sequence([decoders.Replace("▁", " "), decoders.ByteFallback()])


def record(kind: str, texts: list[str]) -> dict[str, Any]:
    t = Tokenizer.from_file(str(TINY / f"{kind}.json"))
    t.add_special_tokens([AddedToken("<strip>", lstrip=True, rstrip=True)])
    t.add_tokens(
        [
            AddedToken("<left>", lstrip=True, normalized=False),
            AddedToken("<right>", rstrip=True, normalized=False),
            *(AddedToken(s, normalized=False) for s in ["ab-cd", "cd-efgh", "]ly"]),
        ]
    )
    if kind == "harmony":
        t.add_special_tokens(["<|start|>", "<|end|>", "<|call|>", "<|return|>"])
    added = json.loads(t.to_str())["added_tokens"]
    ids = [t.encode(text).ids for text in texts]
    t.decoder = decoders.ByteLevel() if kind in BYTE_LEVEL else PIECE_DECODER
    decoded = t.decode_batch(ids, skip_special_tokens=False)
    return {"added_tokens": added, "ids": ids, "decoded": decoded}


def main() -> None:
    choose = random.Random(1).choices
    texts = TEXTS + ["".join(choose(PIECES.split("|"), k=5)) for _ in range(40)]
    result = {"texts": texts, "kinds": {kind: record(kind, texts) for kind in KINDS}}
    text = json.dumps(result, ensure_ascii=False, separators=(",", ":"))
    (HERE / "token_ids.json").write_text(text + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
