"""Tracks one request's usage, timings, stop strings and token limit."""

import time
from collections.abc import Callable
from datetime import timedelta

from transport import Failure, Message, pb


class Reply:
    """Call check and admit, then add or end for each token until reason is set."""

    def __init__(self, request: Message, emit: Callable[[Message], None]) -> None:
        self.reason: str | None = None
        self.usage = pb.Usage()
        self._request, self._emit = request, emit
        self._limit, self._stop = 0, b""
        self._stops = [stop.encode() for stop in request.stop]
        # Tokens and their text are held back while they could begin a stop string.
        self._tokens: list[Message] = []
        self._text = b""
        self._created = time.monotonic()
        self._begun = self._first = self._last = 0.0

    def check(self, prompt: int, context: int) -> None:
        """Refuses a prompt that leaves no room, and otherwise sets the limit."""
        if prompt == 0:
            raise Failure("INVALID", "the prompt is empty", param="prompt")
        if prompt >= context:
            raise Failure(
                "CONTEXT_LENGTH",
                f"prompt is too long: {prompt} tokens > {context} maximum. "
                f"This model's maximum context length is {context} tokens.",
                prompt_tokens=prompt,
                context_tokens=context,
            )
        self._limit = context - prompt
        if self._request.HasField("max_tokens"):
            self._limit = min(self._limit, self._request.max_tokens)

    def admit(self, prompt: int) -> None:
        self._begun = time.monotonic()
        self.usage = pb.Usage(prompt=prompt, cached=0)
        self._emit(pb.GenerateResponse(started=pb.Started(prompt=prompt, cached=0)))

    def progress(self, processed: int) -> None:
        elapsed = timedelta(seconds=time.monotonic() - self._begun)
        self._emit(
            pb.GenerateResponse(
                progress=pb.Progress(processed=processed, elapsed=elapsed)
            )
        )

    def add(self, token: int, spelling: bytes, control: bool) -> None:
        if not self._count():
            return
        self._tokens.append(pb.Token(id=token, len=len(spelling), control=control))
        self._text += spelling
        matches = [(self._text.find(s), s) for s in self._stops if s in self._text]
        if matches:
            at, self._stop = min(matches)
            self.reason, self._text = "STOP", self._text[:at]
        elif self.usage.completion == self._limit:
            self.reason = "LENGTH"
        self._release()

    def end(self) -> None:
        """Counts an end-of-generation token, which is not sent to the client."""
        if self._count():
            self.reason = "EOS"
            self._release()

    def result(self) -> Message:
        result = pb.Result(
            reason=f"REASON_{self.reason or 'CANCELLED'}",
            stop=self._stop.decode(),
            usage=self.usage,
            timings=self._timings(),
        )
        return pb.GenerateResponse(result=result)

    def _count(self) -> bool:
        """Counts a token, and reports whether the limit had room for it."""
        self._last = time.monotonic()
        self._first = self._first or self._last
        if self._limit == 0:
            self.reason = "LENGTH"
            return False
        self.usage.completion += 1
        return True

    def _release(self) -> None:
        """Emits the tokens that cannot begin a stop string, or all at the end."""
        held, stops = self._text, [] if self.reason else self._stops
        starts = (i for i in range(len(held)) for s in stops if s.startswith(held[i:]))
        safe = next(starts, len(held))
        tokens, size = [], 0
        for token in self._tokens:
            if self._stop and size < safe:
                token.len = min(token.len, safe - size)  # The stop may begin inside it.
            if size + token.len > safe:
                break
            size += token.len
            tokens.append(token)
        text, self._text = held[:size], held[size:]
        del self._tokens[: len(tokens)]
        if tokens:
            delta = pb.Delta(
                bytes=text, tokens=tokens, usage=self.usage, timings=self._timings()
            )
            self._emit(pb.GenerateResponse(delta=delta))

    def _timings(self) -> Message:
        """Returns the timings so far. A phase that is still running ends now."""
        now = time.monotonic()
        begun = self._begun or now
        return pb.Timings(
            queue=timedelta(seconds=begun - self._created),
            prefill=timedelta(seconds=(self._first or now) - begun),
            decode=timedelta(seconds=self._last - self._first),
            decode_tokens=max(self.usage.completion - 1, 0),
        )
