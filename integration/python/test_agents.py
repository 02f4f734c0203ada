"""The SDKs' tool loops on a scripted engine, and their parse helpers on a real model."""

import json
import os
from typing import Literal

import anthropic
import openai
import pydantic
import pytest

ACTOR, MODEL = os.environ["TACHO_TEST_ACTOR_URL"], os.environ["TACHO_TEST_URL"]
LAMPS = [{"room": "hall 🦩", "state": "on"}, {"room": "attic", "state": "off"}]
ASK = [{"role": "user", "content": "Lamps."}]
ANSWER = "Both are set."


class Lamp(pydantic.BaseModel):
    room: str
    state: Literal["on", "off"]


class Jar(pydantic.BaseModel):
    fruit: Literal["plum", "fig"]
    year: int = pydantic.Field(ge=1990, le=2030)


class Shelf(pydantic.BaseModel):
    """Bounded, so that even a small model reaches the end."""

    label: str = pydantic.Field(max_length=12)
    jars: list[Jar] = pydantic.Field(min_length=1, max_length=2)
    sealed: bool | None


class Verdict(pydantic.BaseModel):
    """Anthropic's SDK moves bounds into descriptions, so this needs none."""

    fruit: Literal["plum", "fig"]
    ripe: bool


def oai(url):
    return openai.OpenAI(base_url=url + "/v1", api_key="unused", max_retries=0)


def ant(url):
    return anthropic.Anthropic(base_url=url, api_key="unused", max_retries=0)


def test_chat_tool_loop():
    request = {
        "model": "actor",
        "tools": [openai.pydantic_function_tool(Lamp, name="set_lamp")],
    }
    with oai(ACTOR).chat.completions.stream(messages=ASK, **request) as stream:
        message = stream.get_final_completion().choices[0].message
    assert [
        c.function.parsed_arguments.model_dump() for c in message.tool_calls
    ] == LAMPS
    results = [
        {"role": "tool", "tool_call_id": c.id, "content": "done"}
        for c in message.tool_calls
    ]
    reply = oai(ACTOR).chat.completions.create(
        messages=[*ASK, message, *results], **request
    )
    assert reply.choices[0].message.content == ANSWER
    assert reply.timings["predicted_n"] == reply.usage.completion_tokens


def test_responses_tool_loop():
    tool = {
        "type": "function",
        "name": "set_lamp",
        "parameters": Lamp.model_json_schema(),
    }
    request = {"model": "actor", "tools": [tool]}
    with oai(ACTOR).responses.stream(input=ASK, **request) as stream:
        output = stream.get_final_response().output
    assert output[0].content[0].text == "Two lamps, so two calls."
    calls = [item for item in output if item.type == "function_call"]
    assert [json.loads(c.arguments) for c in calls] == LAMPS
    results = [
        {"type": "function_call_output", "call_id": c.call_id, "output": "done"}
        for c in calls
    ]
    reply = oai(ACTOR).responses.create(input=[*ASK, *output, *results], **request)
    assert reply.output_text == ANSWER


@pytest.mark.parametrize("stream", [False, True])
def test_anthropic_tool_runner(stream):
    switched = []

    @anthropic.beta_tool
    def set_lamp(room: str, state: str) -> str:
        """Switch a lamp."""
        switched.append({"room": room, "state": state})
        return "done"

    runner = ant(ACTOR).beta.messages.tool_runner(
        model="actor", max_tokens=500, messages=ASK, tools=[set_lamp], stream=stream
    )
    assert runner.until_done().content[0].text == ANSWER
    assert switched == LAMPS


def test_chat_parse():
    reply = oai(MODEL).chat.completions.parse(
        model="smol", messages=ASK, response_format=Shelf
    )
    assert isinstance(reply.choices[0].message.parsed, Shelf)


def test_chat_parse_of_a_forced_call():
    reply = oai(MODEL).chat.completions.parse(
        model="smol",
        messages=ASK,
        tools=[openai.pydantic_function_tool(Jar)],
        tool_choice="required",
        parallel_tool_calls=False,
    )
    [call] = reply.choices[0].message.tool_calls
    assert isinstance(call.function.parsed_arguments, Jar)


def test_responses_parse():
    reply = oai(MODEL).responses.parse(model="smol", input=ASK, text_format=Shelf)
    assert isinstance(reply.output_parsed, Shelf)


def test_anthropic_parse():
    reply = ant(MODEL).messages.parse(
        model="smol", max_tokens=200, messages=ASK, output_format=Verdict
    )
    assert isinstance(reply.parsed_output, Verdict)
