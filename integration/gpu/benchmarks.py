"""The stage "bench". A rehearsal runs the same commands, and neither shows nor judges their figures."""

import json
import re
import socket
import time
from contextlib import ExitStack
from functools import partial
from http.client import HTTPConnection
from pathlib import Path

from backend import llama_server
from correctness import KERNEL_TESTS
from harness import ENGINES, TACHO, Failure, Stage, Word, complaint, read

SHARE_OF_COPY = 60
TARGETS = {
    ("exl", "decode"): 1.0,
    ("ggml", "decode"): 0.97,
    ("ggml", "single"): 0.97,
    ("ggml", "streams"): 0.97,
}
CONTEXT = 2048


def bench(s: Stage) -> None:
    s.check("fused 4-bit multiply", partial(fused, s))
    s.check("exl's steps on a hybrid with experts", partial(hybrid_steps, s))
    # -bs samples on the device. With one slot, unified and split KV are the same.
    for workloads, parallel, peers in (
        (("decode", "single", "prefill"), 1, ("-fa on", "-fa on -bs", "-fa off")),
        (
            ("streams",),
            8,
            ("-fa on -no-kvu", "-fa on -no-kvu -bs", "-fa on -kvu", "-fa on -np 1"),
        ),
    ):
        with ExitStack() as stack:
            servers = Servers(s, stack, parallel, peers)
            for workload in workloads:
                for engine in ENGINES:
                    s.check(
                        f"{engine}, {workload}",
                        partial(servers.compare, engine, workload),
                    )


def judge(s: Stage, detail: str, met: bool) -> str:
    if s.machine.rehearsal:
        return "ran, and the figure means nothing"
    if not met:
        raise Failure(detail)
    return detail


def fused(s: Stage) -> str:
    """The share is of one layer's four launches together, for one row."""
    flags = ("-test.run", "^$", "-test.bench", "Fused/./mul1/rows=1$")
    length = "1x" if s.machine.rehearsal else "1s"
    out, _ = s.run(KERNEL_TESTS, *flags, "-test.benchtime", length, engine="exl")
    times = [float(n) for n in re.findall(r"(\S+) µs/launch", out)]
    shares = [float(n) for n in re.findall(r"(\S+) %copy", out)]
    copying = re.search(r"(\S+) copy-GB/s", out)
    if len(times) != 4 or len(shares) != 4 or not copying:
        raise Failure("the benchmark did not report four launches")
    share = sum(t * part for t, part in zip(times, shares)) / sum(times)
    each = ", ".join(f"{part:.0f}%" for part in shares)
    detail = f"{share:.1f}% of {copying[1]} GB/s (target {SHARE_OF_COPY}%); qkv, o, gate+up, down: {each}"
    return judge(s, detail, share >= SHARE_OF_COPY)


def hybrid_steps(s: Stage) -> str:
    """These have no peer, and so no target."""
    flags = ("-test.run", "^$", "-test.bench", "Steps/hybrid")
    length = "1x" if s.machine.rehearsal else "1s"
    out, _ = s.run(KERNEL_TESTS, *flags, "-test.benchtime", length, engine="exl")
    rates = re.findall(r"hybrid/(\S+?)(?:-\d+)?\s.* (\S+) tokens/s", out)
    if not rates:
        raise Failure("the benchmark reported no steps")
    return judge(s, "; ".join(f"{step} {rate} tokens/s" for step, rate in rates), True)


class Servers:
    """Both engines and the peers, which start when first needed, stay up together and take turns."""

    def __init__(
        self, s: Stage, stack: ExitStack, parallel: int, peers: tuple[str, ...]
    ) -> None:
        self.s, self.stack, self.parallel, self.peers = s, stack, parallel, peers
        self.ports: dict[str, int] = {}
        self.results: dict[str, str] = {}

    def compare(self, engine: str, workload: str) -> str:
        (result,) = json.loads(self.measure(workload))
        by_name = {server["name"]: server for server in result["servers"]}
        # A ratio says how many times as fast as this server the first is.
        slowness = {name: server.get("ratio", 1) for name, server in by_name.items()}
        best = min(self.peers, key=lambda peer: slowness[peer])
        ratio, target = (
            slowness[best] / slowness[engine],
            TARGETS.get((engine, workload)),
        )
        ours, theirs = (
            "{median:.4g} ({min:.4g} to {max:.4g})".format(**by_name[name])
            for name in (engine, best)
        )
        aim = f"target {target}×" if target else "no target"
        detail = f"{ratio:.3f}× ({aim}); {result['unit']} {ours}, llama-server {best} {theirs}"
        return judge(self.s, detail, ratio >= (target or 0))

    def measure(self, workload: str) -> str:
        if workload not in self.results:
            command: list[Word] = [TACHO, "bench", "--json", "--workload", workload]
            for name in (*ENGINES, *self.peers):
                if name not in self.ports:
                    self.ports[name] = self.start(name)
                command += [
                    f"--name={name}",
                    f"--url=http://127.0.0.1:{self.ports[name]}",
                ]
            runs = 1 if self.s.machine.rehearsal else 7
            self.results[workload] = self.s.run(*command, "--runs", runs)[0]
        return self.results[workload]

    def start(self, name: str) -> int:
        m, cells = self.s.machine, CONTEXT * self.parallel
        model = m.models / ("large-exl3" if name == "exl" else "large-gguf/model.gguf")
        if name in ENGINES:
            # A random model repeats itself, so drafts would inflate the speed.
            # Neither server has a cache in RAM, since no prompt comes back.
            keys = (
                "cache.ram=0",
                "draft.ngram=false",
                f"context={CONTEXT}",
                f"parallel={self.parallel}",
                f"kv_tokens={cells}",
            )
            return start_tacho(self.s, self.stack, name, model, *keys)
        port = unused_port()
        command = [*llama_server(m), "-m", model, "--host", "127.0.0.1", "--port", port]
        # It refuses to start without the device.
        command += ["-dev", "CUDA0", "-ngl", "all", "-fit", "off", "--cache-ram", 0]
        command += ["-c", cells, *name.split()]
        command += [] if "-np" in name else ["-np", self.parallel]
        command += ["-t", 1] if m.rehearsal else []
        start_server(self.s, self.stack, "ggml", port, *command)
        return port


def start_tacho(
    s: Stage, stack: ExitStack, engine: str, model: Path, *keys: str
) -> int:
    port = unused_port()
    command: list[Word] = [TACHO, "serve", model, "--engine", engine]
    command += [*s.machine.settings(engine, *keys), "--listen", f"127.0.0.1:{port}"]
    s.require_device(engine, start_server(s, stack, engine, port, *command))
    return port


def start_server(
    s: Stage, stack: ExitStack, engine: str, port: int, *command: Word
) -> str:
    """Returns the log, once the server is ready."""
    process, _, log = stack.enter_context(s.start(f"server-{port}", engine, *command))
    while not healthy(port):
        if process.poll() is not None:
            raise Failure(f"a server ended: {complaint(read(log))}")
        time.sleep(min(0.2, s.seconds_left()))
    return read(log)


def unused_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as unused:
        return int(unused.getsockname()[1])


def healthy(port: int) -> bool:
    connection = HTTPConnection("127.0.0.1", port, timeout=5)
    try:
        connection.request("GET", "/health")
        return connection.getresponse().status == 200
    except OSError:
        return False
    finally:
        connection.close()
