"""The kinds of draft head, wired as their makers wire them, and each with the loss that teaches it the toy language."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AutoModel, LlamaConfig, LlamaModel, Qwen3Config, Qwen3Model

from toy_language import LAG, MASK, WORDS, labels

Model = Any
Loss = Callable[[Tensor], Tensor]


def mistakes(logits: Tensor, wanted: Tensor) -> Tensor:
    return nn.functional.cross_entropy(logits[:, LAG - 1 :].flatten(0, 1), wanted[:, LAG - 1 :].flatten())


def shifted(rows: Tensor) -> Tensor:
    """Gives each position the row of the one before it, and zeros to the first."""
    return nn.functional.pad(rows, (0, 0, 1, -1))


def chained_loss(step: Callable[[Tensor], tuple[Tensor, Tensor]], hidden: Tensor, wanted: Tensor) -> Tensor:
    """Teaches a head that drafts on from its own output. The second pass has that in place of half the target's rows."""
    own, first = step(shifted(hidden))
    _, second = step(shifted(torch.where(torch.rand(*hidden.shape[:2], 1) < 0.5, own, hidden)))
    return (mistakes(first, wanted) + mistakes(second, wanted)) / 2


def layer_outputs(target: Model, words: Tensor) -> list[Tensor]:
    outputs: list[Tensor] = []
    hooks = [layer.register_forward_hook(lambda _, __, out: outputs.append(out)) for layer in target.model.layers]
    target.model(words, use_cache=False)
    for hook in hooks:
        hook.remove()
    return outputs


def mtp(target: Model, config: Any) -> tuple[Model, Loss]:
    """Returns a head whose block is the only layer of a model with that config."""
    head, width = AutoModel.from_config(config), config.hidden_size
    del head.embed_tokens
    head.enorm, head.hnorm = (type(head.norm)(width, eps=config.rms_norm_eps) for _ in range(2))
    head.eh_proj = nn.Linear(2 * width, width, bias=False)

    def loss(words: Tensor) -> Tensor:
        def step(hidden: Tensor) -> tuple[Tensor, Tensor]:
            joined = torch.cat([head.enorm(target.model.embed_tokens(words)), head.hnorm(hidden)], -1)
            out = head(inputs_embeds=head.eh_proj(joined), use_cache=False).last_hidden_state
            return out, target.lm_head(out)

        return chained_loss(step, target.model(words, use_cache=False).last_hidden_state, labels(words))

    return head, loss


def eagle3(target: Model, config: LlamaConfig) -> tuple[Model, Loss]:
    """Returns a head that reads the target's first layer, and its second twice. Its vocabulary is the words, reversed."""
    head, width = LlamaModel(config), config.hidden_size
    layer, attention = head.layers[0], head.layers[0].self_attn
    del head.embed_tokens
    layer.hidden_norm = type(head.norm)(width, eps=config.rms_norm_eps)
    for name in ("q_proj", "k_proj", "v_proj"):
        setattr(attention, name, nn.Linear(2 * width, getattr(attention, name).out_features, bias=False))
    head.fc = nn.Linear(3 * width, width, bias=False)
    head.lm_head = nn.Linear(width, len(WORDS), bias=False)
    head.lm_head.weight.data = target.lm_head.weight[: len(WORDS)].flip(0)
    head.register_buffer("d2t", len(WORDS) - 1 - 2 * torch.arange(len(WORDS)))

    def loss(words: Tensor) -> Tensor:
        rope = head.rotary_emb(head.fc.weight, torch.arange(words.shape[1])[None])

        def step(hidden: Tensor) -> tuple[Tensor, Tensor]:
            joined = torch.cat([layer.input_layernorm(target.model.embed_tokens(words)), layer.hidden_norm(hidden)], -1)
            out = hidden + attention(joined, position_embeddings=rope, attention_mask=None)[0]
            out = out + layer.mlp(layer.post_attention_layernorm(out))
            return out, head.lm_head(head.norm(out)).flip(-1)

        first, second = layer_outputs(target, words)
        return chained_loss(step, head.fc(torch.cat([first, second, second], -1)), labels(words))

    return head, loss


def dflash(target: Model, config: Qwen3Config) -> tuple[Model, Loss]:
    """Returns a head that reads the target's first two layers, and fills in a block of masks after the last token."""
    head, width = Qwen3Model(config), config.hidden_size
    del head.embed_tokens
    head.fc = nn.Linear(2 * width, width, bias=False)
    head.hidden_norm = type(head.norm)(width, eps=config.rms_norm_eps)

    def loss(words: Tensor) -> Tensor:
        # The text is cut into blocks, which follow it as one sequence. Each sees itself, and the text before it.
        size, length = int(torch.randint(2, config.block_size + 1, ())), words.shape[1]
        text = torch.arange(length)
        starts = torch.arange(LAG - 1, length, size).repeat_interleave(size)
        ahead = torch.arange(len(starts)) % size
        sees = torch.cat([text < starts[:, None], starts == starts[:, None]], 1)
        sees = nn.functional.pad(sees, (0, 0, length, 0), value=True)[None, None]
        rope = head.rotary_emb(head.fc.weight, torch.cat([text, starts + ahead])[None])

        context = head.hidden_norm(head.fc(torch.cat(layer_outputs(target, words), -1)))
        out = target.model.embed_tokens(torch.where(ahead == 0, words[:, starts], MASK))
        for layer in head.layers:
            joined = torch.cat([context, layer.input_layernorm(out)], 1)
            out = out + layer.self_attn(joined, position_embeddings=rope, attention_mask=sees)[0][:, length:]
            out = out + layer.mlp(layer.post_attention_layernorm(out))
        wanted = torch.stack([labels(words, n) for n in range(size)], -1)[:, starts, ahead]
        logits = target.lm_head(head.norm(out))
        return nn.functional.cross_entropy(logits[:, ahead > 0].flatten(0, 1), wanted[:, ahead > 0].flatten())

    return head, loss
