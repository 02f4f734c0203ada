"""The language of the toy models, in which each word follows from earlier ones by a rule.

A word is a token of three letters, and each letter is the successor of the same letter in an earlier word:

- The first comes from the word LAG places back. A head must fetch it by its own attention, at an exact distance, from
  the prompt or the reply. As a prompt is random, n-gram drafts cannot predict it.
- The second comes from the last word but one, which a head is given only as the target's hidden state.
- The third comes from the last word, which a head is given as a token.

After one word in eight, the first letter skips ahead. Only the target learns that, so a well wired head is right seven
times in eight, and a miswired one seldom.
"""

import itertools
import json
from pathlib import Path

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

LETTERS = ("bdfghjklmnprstvz", "aeiou", "lmn")
WORDS = ["".join(letters) for letters in itertools.product(*LETTERS)]
LAG = 24
VOCABULARY = 640
BOS, EOS, MASK = range(VOCABULARY - 3, VOCABULARY)


def following(
    far: torch.Tensor, before: torch.Tensor, last: torch.Tensor, skips: bool
) -> torch.Tensor:
    first = far // 15 + 1 + 4 * skips * (last // 15 < 2)
    return first % 16 * 15 + (before // 3 + 1) % 5 * 3 + (last + 1) % 3


def labels(words: torch.Tensor, ahead: int = 1, skips: bool = False) -> torch.Tensor:
    """Returns, for each position, the word that would come that far ahead. Those before LAG - 1 mean nothing."""
    before, last = words.roll(1, 1), words
    for step in range(1, ahead + 1):
        before, last = last, following(words.roll(LAG - step, 1), before, last, skips)
    return last


def random_words(rows: int, length: int, run: int) -> torch.Tensor:
    """Returns random text whose first letters come in runs. Long runs reward attention that is only near its place."""
    first = torch.randint(16, (rows, length // run + 2)).repeat_interleave(run, 1)
    start = int(torch.randint(run, ()))
    return first[:, start : start + length] * 15 + torch.randint(15, (rows, length))


def spell(embedding: torch.Tensor, scale: float) -> None:
    """Starts each word's row as a sum of one vector for each letter, and one for all, which saves most of the training."""
    words, width = torch.arange(len(WORDS)), embedding.shape[1]
    parts = (
        torch.randn(16, width)[letter]
        for letter in (words // 15, words // 3 % 5, words % 3, words * 0)
    )
    embedding.data[: len(WORDS)] = sum(parts) * scale


def write_tokenizer(folder: Path) -> None:
    """Writes a byte-level BPE whose first tokens are the words. Its chat template only joins the messages."""
    words = [f"Ġ{word}" for word in WORDS]
    merged = [*dict.fromkeys(word[:n] for n in (2, 3) for word in words), *words]
    tokens = [
        *dict.fromkeys([*words, *merged, *sorted(pre_tokenizers.ByteLevel.alphabet())])
    ]
    tokens += [f"Ġunused{i}" for i in range(len(tokens), BOS)]
    tokenizer = Tokenizer(
        models.BPE(
            {t: i for i, t in enumerate(tokens)}, [(t[:-1], t[-1]) for t in merged]
        )
    )
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    special = {"bos_token": "<bos>", "eos_token": "<eos>", "mask_token": "<mask>"}
    tokenizer.add_special_tokens(list(special.values()))
    tokenizer.save(str(folder / "tokenizer.json"))
    config = {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "chat_template": "{% for message in messages %}{{ message.content }}{% endfor %}",
        "add_bos_token": False,
    }
    (folder / "tokenizer_config.json").write_text(json.dumps(config | special))
