"""Record what sentence-transformers makes of some texts, for embed_test.go.

Usage: python embeddings.py
Needs torch and sentence-transformers. Rewrites embeddings.json beside it.
"""

import base64
import json
from pathlib import Path
from typing import Any

import sentence_transformers
import torch

EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"

TEXTS = [
    "The ferry leaves at 7:15, and by noon the fog has lifted.",
    "ÉCOLE, Straße, İstanbul and a NAÏVE cafe\u0301 in São Paulo",
    "東京の天気はどうですか。北京很冷。",
    "서울의 날씨는 어떻습니까? 한국어",
    "भारत की राजधानी नई दिल्ली है। Москва́ ΟΔΟΣ",
    "A flamingo 🦩 and cats🐈, ❤️ ★ €5 + $3",
    "tabs\tand\x00nulls\u200b, \x0bzero\u00adwidth\u3000 a▁b " + "ab" * 51,
    "[CLS] is text here, as are [SEP] and [MASK].",
    " ".join(f"Shelf {n} holds {n} jars of plum jam." for n in range(1, 51)),
]
QUERY = "How many people live in Berlin?"
DOCUMENTS = [
    "Berlin is well known for its museums.",
    "Berlin had 3,520,031 registered inhabitants in an area of 891.82 km².",
    "A copper kettle boils [SEP] faster.",
    "About two million people live in Paris, says the café's owner.",
    "",
]


def main() -> None:
    embedder: Any = sentence_transformers.SentenceTransformer(EMBEDDER)
    reranker: Any = sentence_transformers.CrossEncoder(RERANKER)
    # By default it cuts a text at 256 tokens, and takes "[SEP]" for that token.
    embedder.max_seq_length = 512
    for model in embedder, reranker:
        model.tokenizer.split_special_tokens = True
    vectors = embedder.encode(TEXTS).astype("<f2")
    pairs = [(QUERY, document) for document in DOCUMENTS]
    scores = reranker.predict(pairs, activation_fn=torch.nn.Identity())
    recorded = {
        "sentence_transformers": sentence_transformers.__version__,
        "texts": TEXTS,
        "ids": [embedder.tokenizer.encode(text) for text in TEXTS],
        "half_vectors": [base64.b64encode(v.tobytes()).decode() for v in vectors],
        "query": QUERY,
        "documents": DOCUMENTS,
        "scores": [round(float(score), 4) for score in scores],
    }
    lines = [f" {json.dumps(key)}: {json.dumps(recorded[key])}" for key in recorded]
    Path(__file__).with_suffix(".json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
