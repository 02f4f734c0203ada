"""The kinds of draft head, wired as their makers wire them, and each with the loss that teaches it the toy language."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from toy_language import LAG, MASK, WORDS, labels
from transformers import (
    AutoModel,
    Gemma4AssistantForCausalLM,
    LlamaConfig,
    LlamaModel,
    Qwen3Config,
    Qwen3Model,
)

Model = Any
Loss = Callable[[Tensor], Tensor]

# How many draft tokens in a row the heads learn to make.
DEPTH = 3


def mistakes(logits: Tensor, wanted: Tensor) -> Tensor:
    return nn.functional.cross_entropy(
        logits[:, LAG - 1 :].flatten(0, 1), wanted[:, LAG - 1 :].flatten()
    )


def shifted(rows: Tensor) -> Tensor:
    """Gives each position the row of the one before it, and zeros to the first."""
    return nn.functional.pad(rows, (0, 0, 1, -1))


def chained_loss(
    step: Callable[[int, Tensor], tuple[Tensor, Tensor]], hidden: Tensor, wanted: Tensor
) -> Tensor:
    """Teaches a head to draft on from its own output. Each further pass has that in place of most of the target's rows."""
    own, losses = hidden, []
    for depth in range(DEPTH):
        drafted = torch.rand(*hidden.shape[:2], 1) < 0.75
        own, logits = step(depth, shifted(torch.where(drafted, own, hidden)))
        losses.append(mistakes(logits, wanted))
    return torch.stack(losses).mean()


def hide_previous(attention: Model) -> None:
    """Keeps a head from attending to the position before, where it would find what it should take from the hidden state."""

    def mask(_: Model, args: Any, keywords: dict[str, Any]) -> None:
        length = (args[0] if args else keywords["hidden_states"]).shape[1]
        back = torch.arange(length)[:, None] - torch.arange(length)
        given = keywords["attention_mask"]
        keywords["attention_mask"] = (back != 1) & (
            back >= 0 if given is None else given
        )

    attention.register_forward_pre_hook(mask, with_kwargs=True)


def layer_outputs(model: Model, **inputs: Tensor) -> list[Tensor]:
    outputs: list[Tensor] = []
    hooks = [
        layer.register_forward_hook(lambda _, __, out: outputs.append(out))
        for layer in model.layers
    ]
    model(**inputs, use_cache=False)
    for hook in hooks:
        hook.remove()
    return outputs


def mtp(
    target: Model, config: Any, count: int = 1, normed: bool = True
) -> tuple[Model, Loss]:
    """Returns one head for all draft tokens, or one for each. A head's block is the only layer of a model with that config.

    With normed, hidden states are taken after the final norm.
    """
    heads, width = (
        nn.ModuleList(AutoModel.from_config(config) for _ in range(count)),
        config.hidden_size,
    )
    for head in heads:
        del head.embed_tokens
        hide_previous(head.layers[0].self_attn)
        head.enorm, head.hnorm = (
            type(head.norm)(width, eps=config.rms_norm_eps) for _ in range(2)
        )
        head.eh_proj = nn.Linear(2 * width, width, bias=False)

    def states(model: Model, **inputs: Tensor) -> tuple[Tensor, Tensor]:
        last = layer_outputs(model, **inputs)[-1]
        return model.norm(last) if normed else last, target.lm_head(model.norm(last))

    def loss(words: Tensor) -> Tensor:
        def step(depth: int, hidden: Tensor) -> tuple[Tensor, Tensor]:
            head = heads[depth % count]
            joined = torch.cat(
                [head.enorm(target.model.embed_tokens(words)), head.hnorm(hidden)], -1
            )
            return states(head, inputs_embeds=head.eh_proj(joined))

        return chained_loss(
            step, states(target.model, input_ids=words)[0], labels(words)
        )

    return heads, loss


def assistant(target: Model, config: Any) -> tuple[Model, Loss]:
    """Returns Gemma 4's kind of head. It attends to the target's cache, and drafts all its tokens at one position."""
    head = Gemma4AssistantForCausalLM(config)

    def loss(words: Tensor) -> Tensor:
        out = target.model(words, use_cache=False, return_shared_kv_states=True)
        back = torch.arange(words.shape[1])[:, None] - torch.arange(words.shape[1])
        sees = (back > 0)[None, None]
        masks = {
            "full_attention": sees,
            "sliding_attention": sees & (back < config.text_config.sliding_window),
        }
        hidden, losses = shifted(out.last_hidden_state), []
        for depth in range(DEPTH):
            joined = torch.cat(
                [target.model.embed_tokens(words.roll(-depth, 1)), hidden], -1
            )
            own = head.model(
                inputs_embeds=head.pre_projection(joined),
                attention_mask=masks,
                shared_kv_states=out.shared_kv_states,
                use_cache=False,
            ).last_hidden_state
            hidden = head.post_projection(own)
            losses.append(
                mistakes(
                    head.lm_head(own).roll(depth, 1)[:, depth:],
                    labels(words)[:, depth:],
                )
            )
        return torch.stack(losses).mean()

    return head, loss


def eagle3(target: Model, config: LlamaConfig) -> tuple[Model, Loss]:
    """Returns a head that reads the target's first layer, and its second twice. Its vocabulary is the words, reversed."""
    head, width = LlamaModel(config), config.hidden_size
    layer, attention = head.layers[0], head.layers[0].self_attn
    del head.embed_tokens
    hide_previous(attention)
    layer.hidden_norm = type(head.norm)(width, eps=config.rms_norm_eps)
    for name in ("q_proj", "k_proj", "v_proj"):
        setattr(
            attention,
            name,
            nn.Linear(2 * width, getattr(attention, name).out_features, bias=False),
        )
    head.fc = nn.Linear(3 * width, width, bias=False)
    head.lm_head = nn.Linear(width, len(WORDS), bias=False)
    head.lm_head.weight.data = target.lm_head.weight[: len(WORDS)].flip(0)
    head.register_buffer("d2t", len(WORDS) - 1 - 2 * torch.arange(len(WORDS)))

    def loss(words: Tensor) -> Tensor:
        rope = head.rotary_emb(head.fc.weight, torch.arange(words.shape[1])[None])

        def step(_: int, hidden: Tensor) -> tuple[Tensor, Tensor]:
            joined = torch.cat(
                [
                    layer.input_layernorm(target.model.embed_tokens(words)),
                    layer.hidden_norm(hidden),
                ],
                -1,
            )
            out = (
                hidden
                + attention(joined, position_embeddings=rope, attention_mask=None)[0]
            )
            out = out + layer.mlp(layer.post_attention_layernorm(out))
            return out, head.lm_head(head.norm(out)).flip(-1)

        first, second = layer_outputs(target.model, input_ids=words)
        return chained_loss(
            step, head.fc(torch.cat([first, second, second], -1)), labels(words)
        )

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

        context = head.hidden_norm(
            head.fc(torch.cat(layer_outputs(target.model, input_ids=words), -1))
        )
        out = target.model.embed_tokens(torch.where(ahead == 0, words[:, starts], MASK))
        for layer in head.layers:
            joined = torch.cat([context, layer.input_layernorm(out)], 1)
            out = (
                out
                + layer.self_attn(
                    joined, position_embeddings=rope, attention_mask=sees
                )[0][:, length:]
            )
            out = out + layer.mlp(layer.post_attention_layernorm(out))
        wanted = torch.stack([labels(words, n) for n in range(size)], -1)[
            :, starts, ahead
        ]
        logits = target.lm_head(head.norm(out))
        return nn.functional.cross_entropy(
            logits[:, ahead > 0].flatten(0, 1), wanted[:, ahead > 0].flatten()
        )

    return head, loss
