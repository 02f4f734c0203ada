"""Ollama's Python client against a running Tacho, which TestOllamasPythonClient starts.

The client takes its server and its key from OLLAMA_HOST and OLLAMA_API_KEY.
"""

import os

import ollama
import pydantic
import pytest

HELLO = [{"role": "user", "content": "Tell a story."}]
OPTIONS = {"num_predict": 4, "temperature": 0, "num_ctx": 8192, "stop": ["###"]}


def test_a_stream_adds_up_to_the_whole_reply() -> None:
    whole = ollama.chat("smol", HELLO, options=OPTIONS, logprobs=True)
    lines = list(ollama.chat("smol", HELLO, options=OPTIONS, stream=True))
    assert "".join(line.message.content for line in lines) == whole.message.content
    assert "".join(entry.token for entry in whole.logprobs) == whole.message.content
    assert [line.done for line in lines] == [False] * 4 + [True]
    assert (lines[-1].eval_count, lines[-1].done_reason) == (4, "length")


def test_a_function_is_a_tool() -> None:
    def add(a: int, b: int) -> int:
        """Add two numbers."""
        return a + b

    asked = ollama.chat("actor", HELLO, tools=[add], think=True).message
    (call,) = asked.tool_calls
    assert asked.thinking == "Add."
    result = {
        "role": "tool",
        "tool_name": call.function.name,
        "content": str(add(**call.function.arguments)),
    }
    answer = ollama.chat("actor", [*HELLO, asked, result], tools=[add])
    assert answer.message.content == "It is 5."


def test_format_takes_a_model_of_pydantic() -> None:
    class Verdict(pydantic.BaseModel):
        model_config = pydantic.ConfigDict(extra="forbid")
        good: bool

    reply = ollama.generate("smol", "Is jam good?", format=Verdict.model_json_schema())
    assert isinstance(Verdict.model_validate_json(reply.response).good, bool)


def test_images_and_context() -> None:
    plain = ollama.generate("smol", "What is it?", options=OPTIONS)
    images = [os.environ["TACHO_TEST_PICTURE"]]
    seen = ollama.generate("smol", "What is it?", images=images, options=OPTIONS)
    message = {"role": "user", "content": "What is it?", "images": images}
    chatted = ollama.chat("smol", [message], options=OPTIONS)
    assert chatted.prompt_eval_count == seen.prompt_eval_count
    assert seen.prompt_eval_count > plain.prompt_eval_count + 16
    assert seen.context is None
    more = ollama.generate("smol", "Go on.", context=plain.context, options=OPTIONS)
    assert more.context[: len(plain.context)] == plain.context


def test_embeddings() -> None:
    vectors = ollama.embed("embedder", ["a", "b"], dimensions=16).embeddings
    assert [len(vector) for vector in vectors] == [16, 16]
    assert len(ollama.embeddings("embedder", "a").embedding) == 384


def test_models() -> None:
    listed = {model.model: model for model in ollama.list().models}
    assert listed["smol:latest"].details.parameter_size == "134.52M"
    card = ollama.show("smol")
    assert card.modelinfo["llama.context_length"] == 256
    assert "vision" in card.capabilities
    assert ollama.pull("smol").status == "success"

    assert ollama.generate("faulty").done_reason == "load"
    assert "faulty:latest" in [model.name for model in ollama.ps().models]
    assert ollama.chat("faulty", keep_alive=0).done_reason == "unload"
    assert "faulty:latest" not in [model.name for model in ollama.ps().models]


def test_errors() -> None:
    with pytest.raises(ollama.ResponseError, match="not found") as caught:
        ollama.chat("other", HELLO)
    assert caught.value.status_code == 404
    stream = ollama.generate("faulty", "a FAIL", stream=True)
    assert next(stream).response == "a"
    with pytest.raises(ollama.ResponseError, match="the beads fell off"):
        next(stream)
    with pytest.raises(ollama.ResponseError, match="does not create"):
        ollama.create("new", from_="smol")
