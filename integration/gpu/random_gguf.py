"""Writes a Llama in Q4_K_M straight from random blocks, as fast as the disk takes them."""

import json
import math
import random
import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

F32, Q4_K, Q6_K = 0, 12, 14
BLOCK_WEIGHTS = 256
BLOCK_BYTES = {Q4_K: 144, Q6_K: 210}
ALIGNMENT = 32
POOL_BLOCKS = 1 << 14

Value = bool | int | float | str | list[int] | list[str]


@dataclass(frozen=True)
class Shape:
    layers: int
    width: int
    feed_forward: int
    heads: int
    kv_heads: int
    vocab: int


@dataclass(frozen=True)
class Tensor:
    name: str
    kind: int
    columns: int
    rows: int = 1

    @property
    def row_bytes(self) -> int:
        if self.kind == F32:
            return 4 * self.columns
        return self.columns // BLOCK_WEIGHTS * BLOCK_BYTES[self.kind]


def tensors(s: Shape) -> Iterator[Tensor]:
    """The types are those that llama-quantize picks for Q4_K_M."""
    yield Tensor("token_embd", Q4_K, s.width, s.vocab)
    yield Tensor("output_norm", F32, s.width)
    yield Tensor("output", Q6_K, s.width, s.vocab)
    kv, eighth = s.width // s.heads * s.kv_heads, s.layers // 8
    for i in range(s.layers):
        outer = i < eighth or i >= 7 * s.layers // 8
        sensitive = Q6_K if outer or (i - eighth) % 3 == 2 else Q4_K
        yield Tensor(f"blk.{i}.attn_norm", F32, s.width)
        yield Tensor(f"blk.{i}.attn_q", Q4_K, s.width, s.width)
        yield Tensor(f"blk.{i}.attn_k", Q4_K, s.width, kv)
        yield Tensor(f"blk.{i}.attn_v", sensitive, s.width, kv)
        yield Tensor(f"blk.{i}.attn_output", Q4_K, s.width, s.width)
        yield Tensor(f"blk.{i}.ffn_norm", F32, s.width)
        yield Tensor(f"blk.{i}.ffn_gate", Q4_K, s.width, s.feed_forward)
        yield Tensor(f"blk.{i}.ffn_up", Q4_K, s.width, s.feed_forward)
        yield Tensor(f"blk.{i}.ffn_down", sensitive, s.feed_forward, s.width)


@cache
def pool(kind: int, deviation: float) -> bytes:
    """Blocks whose weights have a mean of 0 and that standard deviation."""
    noise = random.Random(kind)
    if kind == Q4_K:
        # A weight is scale × (q − 7.5), since every sub-block's scale and minimum is 63.
        scale = deviation / 63 / math.sqrt((16**2 - 1) / 12)
        start = struct.pack("<2e", scale, 7.5 * scale) + b"\xff" * 12
        return b"".join(start + noise.randbytes(128) for _ in range(POOL_BLOCKS))
    # A weight is ± 8 × scale × (q − 32). The signs cancel its mean.
    scale = deviation / 8 / math.sqrt((64**2 - 1) / 12)
    end = struct.pack("<16be", *[8, -8] * 8, scale)
    return b"".join(noise.randbytes(192) + end for _ in range(POOL_BLOCKS))


def rows(t: Tensor, tokens: list[str]) -> Iterator[bytes]:
    if t.kind == F32:
        yield struct.pack("<f", 1) * t.columns
        return
    gain = {"token_embd": math.sqrt(t.columns), "output": 2}.get(t.name, 1)
    blocks, noise = pool(t.kind, gain / math.sqrt(t.columns)), random.Random(t.name)
    size, step = t.row_bytes, BLOCK_BYTES[t.kind]
    for row in range(t.rows):
        if t.name == "output" and not re.fullmatch("Ġ?[A-Za-z0-9]+", tokens[row]):
            # A reply of control tokens or broken UTF-8 could trip a server's parser.
            yield bytes(size)
        else:
            at = noise.randrange(0, len(blocks) - size, step)
            yield blocks[at : at + size]


def encode(value: Value) -> tuple[int, bytes]:
    """Returns GGUF's code for the value's type, and its bytes."""
    match value:
        case bool():
            return 7, struct.pack("<?", value)
        case int():
            return 4, struct.pack("<I", value)
        case float():
            return 6, struct.pack("<f", value)
        case str():
            return 8, struct.pack("<Q", len(value.encode())) + value.encode()
    element = 8 if isinstance(value[0], str) else 5
    return 9, struct.pack("<IQ", element, len(value)) + b"".join(
        encode(v)[1] for v in value
    )


def write_q4_k_m(s: Shape, source: Path, out: Path) -> None:
    """Writes out/model.gguf, with the config and the tokenizer in the folder source."""
    config, tokenizer, chat = (
        json.loads((source / f"{name}.json").read_text())
        for name in ("config", "tokenizer", "tokenizer_config")
    )
    vocab = tokenizer["model"]["vocab"]
    tokens: list[str] = sorted(vocab, key=vocab.get)
    control = {token["id"] for token in tokenizer["added_tokens"]}
    metadata: dict[str, Value] = {
        "general.architecture": "llama",
        "general.file_type": 15,
        "llama.block_count": s.layers,
        "llama.embedding_length": s.width,
        "llama.feed_forward_length": s.feed_forward,
        "llama.attention.head_count": s.heads,
        "llama.attention.head_count_kv": s.kv_heads,
        "llama.attention.layer_norm_rms_epsilon": config["rms_norm_eps"],
        "llama.context_length": config["max_position_embeddings"],
        "llama.rope.freq_base": float(config["rope_theta"]),
        "tokenizer.ggml.model": "gpt2",
        "tokenizer.ggml.pre": "smollm",
        "tokenizer.ggml.tokens": tokens,
        "tokenizer.ggml.token_type": [3 if i in control else 1 for i in range(s.vocab)],
        "tokenizer.ggml.merges": tokenizer["model"]["merges"],
        "tokenizer.ggml.bos_token_id": config["bos_token_id"],
        "tokenizer.ggml.eos_token_id": config["eos_token_id"],
        "tokenizer.ggml.add_bos_token": False,
        "tokenizer.chat_template": chat["chat_template"],
    }
    plan, offset = list(tensors(s)), 0
    out.mkdir()
    with (out / "model.gguf").open("wb", buffering=1 << 22) as file:
        file.write(b"GGUF" + struct.pack("<IQQ", 3, len(plan), len(metadata)))
        for key, value in metadata.items():
            code, data = encode(value)
            file.write(encode(key)[1] + struct.pack("<I", code) + data)
        for t in plan:
            sizes = [t.columns] if t.kind == F32 else [t.columns, t.rows]
            file.write(encode(f"{t.name}.weight")[1])
            file.write(
                struct.pack(f"<I{len(sizes)}QIQ", len(sizes), *sizes, t.kind, offset)
            )
            offset += t.rows * t.row_bytes
            offset += -offset % ALIGNMENT
        for t in plan:
            file.write(bytes(-file.tell() % ALIGNMENT))
            file.writelines(rows(t, tokens))
