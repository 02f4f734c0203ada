"""Runs a transformers model. Nothing here is thread-safe."""

import math

import torch
import transformers
from tokenizers.decoders import DecodeStream
from transport import Failure, Message, pb


class Model:
    def __init__(self, spec: Message) -> None:
        if "threads" in spec.options:
            torch.set_num_threads(int(spec.options["threads"]))
        best = "cuda:0" if torch.cuda.is_available() else "cpu"
        self.device: str = spec.devices[0] if spec.devices else best
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(spec.source.path)
        self.network = transformers.AutoModelForCausalLM.from_pretrained(
            spec.source.path,
            dtype=torch.float32 if self.device == "cpu" else "auto",
            use_safetensors=True,
        ).to(self.device)
        added = self.tokenizer.added_tokens_decoder
        self.control = {token.content: i for i, token in added.items() if token.special}
        self.lstrip = {token.content for token in added.values() if token.lstrip}
        self.rstrip = {token.content for token in added.values() if token.rstrip}
        ends = self.network.generation_config.eos_token_id
        ends = ends if isinstance(ends, list) else [ends]
        self.ends = list({*ends, self.tokenizer.eos_token_id} - {None})

    def vocab(self) -> Message:
        return pb.Vocab(
            size=self.network.get_input_embeddings().num_embeddings,
            control=list(self.control),
            bos=self.tokenizer.bos_token,
            eos=self.tokenizer.eos_token,
            add_bos=self.tokenizer.encode("")[:1] == [self.tokenizer.bos_token_id],
        )

    def tokenize(self, prompt: list[Message]) -> list[int]:
        ids: list[int] = []
        for i, part in enumerate(prompt):
            if part.image:
                raise Failure("UNSUPPORTED", "this engine takes no images")
            if part.control and part.control not in self.control:
                raise Failure("INVALID", f"{part.control!r} is not a control token")
            ids += [self.control[part.control]] if part.control else part.tokens
            text, first = part.text, i == 0 or prompt[i - 1].added_bos
            if not first and prompt[i - 1].control in self.rstrip:
                text = text.lstrip()
            if i + 1 < len(prompt) and prompt[i + 1].control in self.lstrip:
                text = text.rstrip()
            ids += self.encode(text, first)
        return ids

    def encode(self, text: str, first: bool) -> list[int]:
        # Some tokenizers put a space before only the prompt's first text.
        splitter = self.tokenizer.backend_tokenizer.pre_tokenizer
        no_space = not first and getattr(splitter, "prepend_scheme", "") == "first"
        if no_space:
            splitter.prepend_scheme = "never"
        try:
            # Text stays text, even where it spells a control token.
            ids: list[int] = self.tokenizer.encode(
                text, add_special_tokens=False, split_special_tokens=True
            )
            return ids
        finally:
            if no_space:
                splitter.prepend_scheme = "first"


class Sequence:
    """One request's tokens, KV cache and sampler."""

    def __init__(self, model: Model, request: Message, prompt: list[int]) -> None:
        self.model, self.request = model, request
        self.ids, self.prompt = list(prompt), len(prompt)
        self.computed = 0
        self.cache = None
        self.decoder = DecodeStream(ids=prompt[-4:], skip_special_tokens=False)
        # The text that the latest token completes, which is empty inside a character.
        self.spelling = b""
        self.random = torch.Generator()
        if request.sampling.HasField("seed"):
            self.random.manual_seed(request.sampling.seed)
        else:
            self.random.seed()

    def step(self, max_tokens: int) -> int | None:
        """Computes a chunk of tokens. After the last one, it samples the next token."""
        chunk = self.ids[self.computed : self.computed + max_tokens]
        with torch.inference_mode():
            output = self.model.network(
                torch.tensor([chunk], device=self.model.device),
                past_key_values=self.cache,
                use_cache=True,
                logits_to_keep=1,
            )
            self.cache = output.past_key_values
            self.computed += len(chunk)
            if self.computed < len(self.ids):
                return None
            self.ids.append(
                self._sample(self._adjust(output.logits[:, -1].cpu().double()))
            )
        text = self.decoder.step(self.model.tokenizer.backend_tokenizer, self.ids[-1])
        self.spelling = (text or "").encode()
        return self.ids[-1]

    def _adjust(self, logits: torch.Tensor) -> torch.Tensor:
        sampling, row = self.request.sampling, logits[0]
        for token, bias in sampling.logit_bias.items():
            row[token] += bias
        reply = torch.tensor(self.ids[self.prompt :], dtype=torch.long)
        counts = reply.bincount(minlength=len(row))
        row -= (
            counts * sampling.frequency_penalty
            + (counts > 0) * sampling.presence_penalty
        )
        if self.request.ignore_eos:
            row[self.model.ends] = -math.inf
        repeat = transformers.RepetitionPenaltyLogitsProcessor(
            sampling.repeat_penalty or 1.0
        )
        return repeat(torch.tensor([self.ids]), logits)

    def _sample(self, logits: torch.Tensor) -> int:
        sampling = self.request.sampling
        temperature = sampling.temperature if sampling.HasField("temperature") else 1.0
        if temperature == 0:
            return int(logits.argmax())
        if sampling.top_k:
            logits = transformers.TopKLogitsWarper(sampling.top_k)(None, logits)
        if sampling.HasField("top_p"):
            logits = transformers.TopPLogitsWarper(sampling.top_p)(None, logits)
        if sampling.min_p:
            logits = transformers.MinPLogitsWarper(sampling.min_p)(None, logits)
        probs = ((logits - logits.max()) / temperature).softmax(-1)
        return int(probs.multinomial(1, generator=self.random))
