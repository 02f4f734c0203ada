"""The official Python SDKs against a running Tacho, which TestPythonSDKs starts."""

import json
import os

import anthropic
import openai
import pytest

URL = os.environ["TACHO_TEST_URL"]
# Request keys that make every token " jam", which n-gram drafts predict.
REPETITIVE = json.loads(os.environ["TACHO_TEST_REPETITIVE"])

# Drafts are used only where they seem to help. With no " jam" in the prompt to
# mislead it, and this many tokens, they do so even on a busy machine.
TOKENS = 48
PROMPT = "Name a spread."
REPLY = " jam" * TOKENS
MESSAGES = [{"role": "user", "content": PROMPT}]
TOO_LONG = [{"role": "user", "content": " jam" * 600}]

COMMON = {"model": "smol", "extra_body": REPETITIVE}
CHAT = COMMON | {"messages": MESSAGES, "max_tokens": TOKENS}
COMPLETION = COMMON | {"prompt": PROMPT, "max_tokens": TOKENS}
WITH_USAGE = {"stream_options": {"include_usage": True}}
INCOMPLETE = COMMON | {"input": PROMPT, "max_output_tokens": TOKENS}

# The forced reply has no end token. This stop string ends it short of its limit,
# after as many tokens as the others, and leaves " ja" of its text.
STOPPING = {"extra_body": REPETITIVE | {"stop": REPLY.removeprefix(" ja")}}
STOPPED_CHAT = CHAT | STOPPING | {"max_tokens": 2 * TOKENS}
COMPLETED = INCOMPLETE | STOPPING | {"max_output_tokens": 2 * TOKENS}


@pytest.fixture(scope="module")
def oai():
    with openai.OpenAI(base_url=URL + "/v1", api_key="unused", max_retries=0) as client:
        yield client


@pytest.fixture(scope="module")
def ant():
    with anthropic.Anthropic(base_url=URL, api_key="unused", max_retries=0) as client:
        yield client


@pytest.fixture(scope="module", autouse=True)
def warm_cache(oai):
    """Lets each test expect a full cache hit, in whatever order they run."""
    oai.chat.completions.create(**CHAT)
    oai.completions.create(**COMPLETION)


def only(items):
    (item,) = items
    return item


def timed(events):
    return only(event for event in events if hasattr(event, "timings"))


def check_timings(timings, prompt, cached, produced):
    assert (cached, produced) == (prompt - 1, TOKENS)
    assert (timings["cache_n"], timings["prompt_n"]) == (cached, 1)
    assert timings["predicted_n"] == produced
    assert timings["prompt_per_second"] == pytest.approx(1000 / timings["prompt_ms"])
    assert timings["predicted_per_second"] == pytest.approx(
        1000 * (produced - 1) / timings["predicted_ms"]
    )
    assert 0 < timings["draft_n_accepted"] <= timings["draft_n"] < produced


def check_usage_extras(usage, timings):
    assert usage.draft_tokens == timings["draft_n"]
    assert usage.draft_tokens_accepted == timings["draft_n_accepted"]
    assert usage.prompt_tokens_per_sec == timings["prompt_per_second"]
    assert usage.completion_tokens_per_sec == timings["predicted_per_second"]


def check_completion(reply):
    usage, timings = reply.usage, reply.timings
    cached = usage.prompt_tokens_details.cached_tokens
    check_timings(timings, usage.prompt_tokens, cached, usage.completion_tokens)
    check_usage_extras(usage, timings)
    details = usage.completion_tokens_details
    assert details.accepted_prediction_tokens == timings["draft_n_accepted"]


def check_response(response, status, text):
    assert (response.status, response.output_text) == (status, text)
    if status == "incomplete":
        assert response.incomplete_details.reason == "max_output_tokens"
    usage, timings = response.usage, response.timings
    cached = usage.input_tokens_details.cached_tokens
    check_timings(timings, usage.input_tokens, cached, usage.output_tokens)
    check_usage_extras(usage, timings)


def check_response_events(events, status, text):
    assert [event.sequence_number for event in events] == list(range(len(events)))
    deltas = [e.delta for e in events if e.type == "response.output_text.delta"]
    assert "".join(deltas) == text
    assert events[-1].type == "response." + status
    check_response(events[-1].response, status, text)


def check_message_usage(usage, timings):
    cached = usage.cache_read_input_tokens
    check_timings(timings, usage.input_tokens + cached, cached, usage.output_tokens)


def test_chat(oai):
    reply = oai.chat.completions.create(**CHAT)
    choice = only(reply.choices)
    assert (choice.message.content, choice.finish_reason) == (REPLY, "length")
    check_completion(reply)


def test_chat_streamed(oai):
    chunks = list(oai.chat.completions.create(**CHAT, **WITH_USAGE, stream=True))
    assert "".join(c.choices[0].delta.content or "" for c in chunks[:-1]) == REPLY
    check_completion(timed(chunks))


def test_chat_stream_helper(oai):
    with oai.chat.completions.stream(**STOPPED_CHAT, **WITH_USAGE) as stream:
        chunks = [event.chunk for event in stream if event.type == "chunk"]
        final = stream.get_final_completion()
    choice = only(final.choices)
    assert (choice.message.content, choice.finish_reason) == (" ja", "stop")
    check_completion(timed(chunks))
    assert final.usage == timed(chunks).usage


def test_completions(oai):
    reply = oai.completions.create(**COMPLETION)
    assert only(reply.choices).text == REPLY
    check_completion(reply)


def test_completions_streamed(oai):
    chunks = list(oai.completions.create(**COMPLETION, **WITH_USAGE, stream=True))
    assert "".join(chunk.choices[0].text for chunk in chunks[:-1]) == REPLY
    check_completion(timed(chunks))


both_endings = pytest.mark.parametrize(
    ("params", "status", "text"),
    [(COMPLETED, "completed", " ja"), (INCOMPLETE, "incomplete", REPLY)],
    ids=["completed", "incomplete"],
)


@both_endings
def test_responses(oai, params, status, text):
    check_response(oai.responses.create(**params), status, text)


@both_endings
def test_responses_streamed(oai, params, status, text):
    events = list(oai.responses.create(**params, stream=True))
    check_response_events(events, status, text)
    assert timed(events).timings == events[-1].response.timings


def test_responses_stream_helper_completed(oai):
    with oai.responses.stream(**COMPLETED) as stream:
        check_response_events(list(stream), "completed", " ja")
        check_response(stream.get_final_response(), "completed", " ja")


def test_responses_stream_helper_incomplete(oai):
    with oai.responses.stream(**INCOMPLETE) as stream:
        check_response_events(list(stream), "incomplete", REPLY)
        # The SDK keeps a final response only from response.completed.
        with pytest.raises(RuntimeError, match="response.completed"):
            stream.get_final_response()


def test_messages(ant):
    message = ant.messages.create(**CHAT)
    assert (only(message.content).text, message.stop_reason) == (REPLY, "max_tokens")
    check_message_usage(message.usage, message.timings)


def test_messages_streamed(ant):
    events = list(ant.messages.create(**CHAT, stream=True))
    deltas = [e.delta.text for e in events if e.type == "content_block_delta"]
    assert "".join(deltas) == REPLY
    last = timed(events)
    assert last.type == "message_delta"
    check_message_usage(last.usage, last.timings)


def test_messages_stream_helper(ant):
    with ant.messages.stream(**CHAT) as stream:
        events = list(stream)
        message = stream.get_final_message()
    assert (only(message.content).text, message.stop_reason) == (REPLY, "max_tokens")
    check_message_usage(message.usage, timed(events).timings)


def test_count_tokens(ant):
    counted = ant.messages.count_tokens(model="smol", messages=MESSAGES)
    usage = ant.messages.create(**CHAT).usage
    assert counted.input_tokens == usage.input_tokens + usage.cache_read_input_tokens


def test_models(oai, ant):
    for client in (oai, ant):
        model = only(client.models.list())
        assert (model.id, model.context_length) == ("smol", 512)


@pytest.mark.parametrize("stream", [False, True])
def test_openai_errors(oai, stream):
    def create(**changes):
        oai.chat.completions.create(**CHAT | changes, stream=stream)

    with pytest.raises(openai.NotFoundError) as raised:
        create(model="absent")
    assert raised.value.code == "model_not_found"
    with pytest.raises(openai.BadRequestError) as raised:
        create(messages=TOO_LONG)
    assert raised.value.code == "context_length_exceeded"
    with pytest.raises(openai.BadRequestError) as raised:
        create(tools=[{"type": "function", "function": {"description": "Stirs"}}])
    assert raised.value.param == "tools[0].function.name"
    with pytest.raises(openai.BadRequestError) as raised:
        oai.responses.create(**INCOMPLETE, previous_response_id="resp_1", stream=stream)
    assert raised.value.param == "previous_response_id"


@pytest.mark.parametrize("stream", [False, True])
def test_anthropic_errors(ant, stream):
    def create(**changes):
        ant.messages.create(**CHAT | changes, stream=stream)

    with pytest.raises(anthropic.NotFoundError) as raised:
        create(model="absent")
    assert raised.value.body["error"]["type"] == "not_found_error"
    with pytest.raises(anthropic.BadRequestError, match="prompt is too long") as raised:
        create(messages=TOO_LONG)
    assert raised.value.body["error"]["type"] == "invalid_request_error"
    with pytest.raises(anthropic.BadRequestError, match="tools"):
        create(tools=[{"description": "Stirs", "input_schema": {"type": "object"}}])
