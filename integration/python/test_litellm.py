"""LiteLLM, through each provider by which it can reach Tacho."""

import json
import os

import litellm
import pytest

ACTOR, MODEL = os.environ["TACHO_TEST_ACTOR_URL"], os.environ["TACHO_TEST_URL"]
ASK = [{"role": "user", "content": "Lamps."}]
SCHEMA = {"type": "object", "properties": {"room": {"type": "string"}}}
TOOLS = [{"type": "function", "function": {"name": "set_lamp", "parameters": SCHEMA}}]
PROVIDERS = [("openai", "/v1"), ("openai/responses", "/v1"), ("anthropic", "")]


def complete(stream, **request):
    reply = litellm.completion(
        api_key="unused", stream=stream, num_retries=0, **request
    )
    return litellm.stream_chunk_builder(list(reply)) if stream else reply


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(("provider", "path"), PROVIDERS)
def test_tool_loop(provider, path, stream):
    request = {"model": provider + "/actor", "api_base": ACTOR + path, "tools": TOOLS}
    reply = complete(stream, messages=ASK, **request)
    calls = [
        call for choice in reply.choices for call in choice.message.tool_calls or []
    ]
    assert [json.loads(c.function.arguments)["room"] for c in calls] == [
        "hall 🦩",
        "attic",
    ]
    results = [{"role": "tool", "tool_call_id": c.id, "content": "done"} for c in calls]
    reply = complete(
        stream, messages=[*ASK, reply.choices[-1].message, *results], **request
    )
    assert reply.choices[0].message.content == "Both are set."


def test_reasoning_and_timings():
    reply = complete(False, model="openai/actor", api_base=ACTOR + "/v1", messages=ASK)
    assert reply.choices[0].message.reasoning_content == "Two lamps, so two calls."
    assert reply.timings["predicted_n"] == reply.usage.completion_tokens


@pytest.mark.parametrize(("provider", "path"), [PROVIDERS[0], PROVIDERS[2]])
def test_overflow_is_recognised(provider, path):
    too_long = [{"role": "user", "content": " jam" * 2000}]
    with pytest.raises(litellm.ContextWindowExceededError):
        complete(
            False, model=provider + "/smol", api_base=MODEL + path, messages=too_long
        )
