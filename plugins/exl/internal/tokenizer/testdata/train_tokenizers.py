"""Train a tiny tokenizer of each kind, and record Hugging Face's ids for tokenizer_test.go.

Usage: python train_tokenizers.py FOLDER, where FOLDER holds SmolLM2-135M-Instruct.
Needs tokenizers and sentencepiece. Rewrites the other files beside it.
"""

import io
import json
import sys
from pathlib import Path
from typing import Any

import sentencepiece
from tokenizers import AddedToken, Regex, Tokenizer, models, trainers
from tokenizers import normalizers as norm
from tokenizers import pre_tokenizers as pre

HERE = Path(__file__).parent
MARK = "▁"

TRAINED = [
    "The engine reads the weights, then the tokens, and then it answers.",
    "It's late, they'RE sure WE'LL wait; I'd say DON'T, you've time",
    "In 2031, 1234567 boats paid $30.25 each, or ½ of ٣٤٥٦. 1234 x 2031",
    "func sum(a, b int) int {\n\treturn a+b // HTTPServer camelCase\r\n}\n//end",
    "  two   spaces \n\n\n        and\t\ttabs \u00a0\u2003 then trailing   ",
    "今日は晴れです。今天天气很好 오늘",
    "naïve café, cafe\u0301, Привет, мир! नमस्ते",
]
TEXTS = [
    *TRAINED,
    "the",
    " the",
    " ",
    "\n",
    "Unseen: 🙂👩\u200d👩\u200d👧 ŧ 龘 \u1112\u1161\u11ab \u212b",
    "a NUL \x00 and\x00\x00 \x7f\u00ad",
    f"marks {MARK} and{MARK}{MARK}Ġ, <0x41>",
    "<s>text </s> and <|im_start|>user<|im_end|> <｜end｜>",
    "<think>the</think> the <think> <think><think>er then",
    "the(｜café｜)the (｜cafe\u0301｜) the [soft] the[soft]",
    "unmerged",
]

CONTRACTIONS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
LEAD = r"[^\r\n\p{L}\p{N}]?"
UPPER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]"
LOWER = r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
SIGNS = r" ?[^\s\p{L}\p{N}]+"
SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"
O200K = [
    f"{LEAD}{UPPER}*{LOWER}+{CONTRACTIONS}?",
    f"{LEAD}{UPPER}+{LOWER}*{CONTRACTIONS}?",
    r"\p{N}{1,3}",
    SIGNS + r"[\r\n/]*",
]


def split(*alternatives: str, invert: bool = False) -> Any:
    pattern = Regex("|".join([*alternatives, SPACES]))
    step = pre.Split(pattern, "removed" if invert else "isolated", invert)
    return pre.Sequence([step, pre.ByteLevel(False, use_regex=False)])


def words(digits: str) -> Any:
    return split(CONTRACTIONS, LEAD + r"\p{L}+", digits, SIGNS + r"[\r\n]*")


# Each kind's normalizer and pre-tokenizer.
BYTE_LEVEL = {
    "llama3": (None, words(r"\p{N}{1,3}")),
    "qwen": (norm.NFC(), words(r"\p{N}")),
    "qwen35": (
        norm.NFC(),
        split(
            CONTRACTIONS,
            LEAD + r"[\p{L}\p{M}]+",
            r"\p{N}",
            r" ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*",
        ),
    ),
    "harmony": (None, split(*O200K)),
    "phi4mini": (None, split(*O200K, invert=True)),
    "tekken": (
        None,
        split(
            f"{LEAD}{UPPER}*{LOWER}+",
            f"{LEAD}{UPPER}+{LOWER}*",
            r"\p{N}",
            SIGNS + r"[\r\n/]*",
        ),
    ),
    "digits": (None, pre.Sequence([pre.Digits(True), pre.ByteLevel(False)])),
}
SENTENCE_PIECE = {
    "llama2": (norm.Sequence([norm.Prepend(MARK), norm.Replace(" ", MARK)]), None),
    "mistral": (None, pre.Metaspace(MARK, "first", split=False)),
    "gemma": (norm.Replace(" ", MARK), pre.Split(" ", "merged_with_previous")),
}


def train(kind: str) -> Any:
    """Train on whole texts, so that merges cross the cuts and a wrong cut shows."""
    byte_level = kind in BYTE_LEVEL
    t = Tokenizer(models.BPE())
    if byte_level:
        t.pre_tokenizer = pre.ByteLevel(False, use_regex=False)
    else:
        t.normalizer = norm.Replace(" ", MARK)
    trainer = trainers.BpeTrainer(
        vocab_size=450 if byte_level else 250,
        initial_alphabet=pre.ByteLevel.alphabet() if byte_level else [],
        show_progress=False,
    )
    t.train_from_iterator(TRAINED, trainer)

    model = json.loads(t.to_str())["model"]
    vocab, merges = model["vocab"], [tuple(m) for m in model["merges"]]
    extra = ["unmerged"]
    if not byte_level:
        extra += [f"<0x{b:02X}>" for b in range(256)]
    for text in extra:
        vocab.setdefault(text, len(vocab))

    t = Tokenizer(
        models.BPE(
            vocab,
            merges,
            byte_fallback=not byte_level,
            ignore_merges=kind in ("llama3", "tekken", "harmony"),
        )
    )
    t.normalizer, t.pre_tokenizer = (BYTE_LEVEL | SENTENCE_PIECE)[kind]
    t.add_special_tokens(["<s>", "</s>", "<｜end｜>"])
    literals = ["<think>", "<think>er", "</think>", "(｜café｜)"]
    t.add_tokens([AddedToken(text, normalized=False) for text in literals])
    t.add_tokens([AddedToken("[soft]", normalized=True)])
    return t


def train_pieces() -> Any:
    """Train with SentencePiece itself, as Llama 2 was, for a tokenizer.model."""
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(TRAINED),
        model_writer=model,
        model_type="bpe",
        vocab_size=500,
        byte_fallback=True,
        character_coverage=1.0,
        normalization_rule_name="identity",
        remove_extra_whitespaces=False,
        allow_whitespace_only_pieces=True,
        control_symbols=["[INST]"],
        user_defined_symbols=["[soft]"],
        minloglevel=2,
    )
    (HERE / "tokenizer.model").write_bytes(model.getvalue())
    return sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())


def record(t: Any, texts: list[str]) -> list[list[int]]:
    t.encode_special_tokens = True  # as ordinary text
    return [t.encode(text, add_special_tokens=False).ids for text in texts]


def write(name: str, value: object) -> None:
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    (HERE / f"{name}.json").write_text(text + "\n", encoding="utf-8")


def main() -> None:
    kinds = {kind: train(kind) for kind in BYTE_LEVEL | SENTENCE_PIECE}
    for kind, t in kinds.items():
        write(kind, json.loads(t.to_str()))
    kinds["real"] = Tokenizer.from_file(str(Path(sys.argv[1]) / "tokenizer.json"))
    ids = {kind: record(t, TEXTS) for kind, t in kinds.items()}
    # Unlike SentencePiece, transformers adds no space to a text that has one.
    pieces = train_pieces()
    bare = (text.removeprefix(" ") for text in TEXTS)
    ids["pieces"] = [pieces.encode(t) or [pieces.piece_to_id(MARK)] for t in bare]
    write("reference", {"texts": TEXTS, "ids": ids})


if __name__ == "__main__":
    main()
