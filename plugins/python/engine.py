#!/usr/bin/env python3
"""An engine for Tacho on Hugging Face transformers, and the example for other languages."""

import asyncio
import json
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from grpc.aio import ServicerContext as Call
from reply import Reply
from transport import Failure, Message, pb, serve, services, typed_errors

if TYPE_CHECKING:
    from model import Model

T = TypeVar("T")

ABILITIES = pb.Abilities(token_prompts=True, logit_bias=True, ignore_eos=True)
# A long prompt is prefilled in chunks, so that other requests and cancellation can run.
STEP_TOKENS = 128


def inspect(spec: Message) -> Message:
    """Describes a model without importing torch, which takes seconds."""
    folder = Path(spec.source.path)
    if not spec.source.path or not (folder / "config.json").is_file():
        raise Failure(
            "INVALID",
            f"the source {spec.source.path!r} is not a folder with a config.json",
        )
    if spec.source.type or spec.draft.ngram or spec.draft.mtp or spec.draft.source.path:
        raise Failure("UNSUPPORTED", "this engine neither converts weights nor drafts")
    config = json.loads((folder / "config.json").read_text())
    index, files = folder / "model.safetensors.index.json", ["model.safetensors"]
    if index.is_file():
        files = sorted(set(json.loads(index.read_text())["weight_map"].values()))
    return pb.Info(
        context=spec.context or config.get("max_position_embeddings", 4096),
        parallel=spec.parallel or 4,
        files=files,
        abilities=ABILITIES,
    )


def load(spec: Message) -> "Model":
    from model import Model

    return Model(spec)


class Engine(services.EngineServicer):  # type: ignore[misc]
    """The event loop answers calls and health checks, while one thread computes."""

    def __init__(self) -> None:
        self.thread = ThreadPoolExecutor(1)
        self.model: Model | None = None

    async def compute(self, work: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self.thread, work)

    async def Describe(self, request: Message, call: Call) -> Message:
        threads = pb.Field(
            name="threads", type="TYPE_INT", min=1, doc="CPU threads; default: torch's."
        )
        return pb.DescribeResponse(
            name="transformers", version="0.1.0", options=[threads], abilities=ABILITIES
        )

    async def Inspect(self, request: Message, call: Call) -> Message:
        async with typed_errors(call):
            return pb.InspectResponse(info=inspect(request.model))

    async def Open(self, request: Message, call: Call) -> AsyncIterator[Message]:
        async with typed_errors(call):
            info = inspect(request.model)
            yield pb.OpenResponse(stage="loading torch and the weights")
            self.model = model = await self.compute(lambda: load(request.model))
            self.context, self.slots = info.context, asyncio.Semaphore(info.parallel)
            info.device = model.device
            info.vocab.CopyFrom(model.vocab())
            if model.tokenizer.chat_template:
                info.chat_template = model.tokenizer.get_chat_template()
            yield pb.OpenResponse(info=info)

    async def Generate(
        self, requests: AsyncIterator[Message], call: Call
    ) -> AsyncIterator[Message]:
        request = await call.read()
        events: asyncio.Queue[Message | None] = asyncio.Queue()
        reply = Reply(request, events.put_nowait)
        answering = asyncio.create_task(self.answer(request, reply))
        answering.add_done_callback(lambda _: events.put_nowait(None))
        # Tacho cancels by closing its side of the stream, and still wants the result.
        closed = asyncio.create_task(call.read())
        closed.add_done_callback(lambda _: answering.cancel())
        try:
            while event := await events.get():
                yield event
        finally:
            closed.cancel()
        async with typed_errors(call):
            if not answering.cancelled():
                answering.result()
        yield reply.result()

    async def answer(self, request: Message, reply: Reply) -> None:
        if not (model := self.model):
            raise Failure("UNAVAILABLE", "no model is open")
        from model import Sequence

        prompt = await self.compute(lambda: model.tokenize(request.prompt))
        reply.check(len(prompt), self.context)
        async with self.slots:
            reply.admit(len(prompt))
            sequence = Sequence(model, request, prompt)
            while not reply.reason:
                token = await self.compute(lambda: sequence.step(STEP_TOKENS))
                if reply.usage.completion == 0:
                    reply.progress(sequence.computed)
                if token in model.ends:
                    reply.end()
                elif token is not None:
                    reply.add(token, sequence.spelling, token in model.control.values())

    async def Close(self, request: Message, call: Call) -> Message:
        self.model = None
        return pb.CloseResponse()


if __name__ == "__main__":
    asyncio.run(serve(Engine()))
