"""Compare Tacho's embeddings and reranking with llama-server's, on the same file.

Usage, after `make build peer`: python3 integration/python/bench_embed.py
Prints tokens a second, by the clock and by the CPU time of all the server's processes.
"""

import argparse
import json
import os
import random
import re
import statistics
import subprocess
import tempfile
import time
import urllib.request
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
URL = f"http://127.0.0.1:{os.environ.get('PORT', '18080')}"
EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
WORDS = ["ferry", "harbour", "the", "of", "plum", "kettle", "north", "road", "a", "jam"]
# The best of llama-server's settings differs with the workload.
PEER_FLAGS = ["-np 1 -fa on", "-np 4 -fa on", "-np 4 -fa off", "-np 16 -fa on"]

Body = dict[str, Any]


def texts(count: int, words: int) -> list[str]:
    return [" ".join(random.choices(WORDS, k=words)) for _ in range(count)]


def workloads(repo: str) -> dict[str, tuple[int, list[Body]]]:
    """Give each workload's number of clients, and its requests."""
    random.seed(1)
    if repo == RERANKER:
        return {"rerank": (1, [{"query": texts(1, 8)[0], "documents": texts(40, 90)}])}
    return {
        "queries": (1, [{"input": text} for text in texts(100, 12)]),
        "clients": (8, [{"input": text} for text in texts(200, 12)]),
        "sentences": (1, [{"input": texts(200, 20)}]),
        "passages": (1, [{"input": texts(16, 250)}]),
    }


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    own = (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
    found = subprocess.run(["pgrep", "-P", str(pid)], capture_output=True, check=False)
    return own + sum(cpu_seconds(int(child)) for child in found.stdout.split())


def post(route: str, body: Body) -> int:
    headers = {"Content-Type": "application/json"}
    request = urllib.request.Request(URL + route, json.dumps(body).encode(), headers)
    with urllib.request.urlopen(request) as reply:
        return int(json.load(reply)["usage"]["prompt_tokens"])


@contextmanager
def serving(command: str) -> Iterator[tuple[int, str]]:
    """Give a healthy server's process id, and its log so far."""
    settings = {"TACHO_DATA_DIR": ".cache/data", "TACHO_GGML_RUNTIME": "debian"}
    with tempfile.NamedTemporaryFile() as log:
        server = subprocess.Popen(
            command.split(), cwd=ROOT, env=os.environ | settings, stdout=log, stderr=log
        )
        try:
            while not healthy():
                if server.poll() is not None:
                    raise SystemExit(Path(log.name).read_text())
                time.sleep(0.2)
            yield server.pid, Path(log.name).read_text()
        finally:
            server.terminate()
            server.wait()


def healthy() -> bool:
    try:
        urllib.request.urlopen(URL + "/health").close()
    except OSError:
        return False
    return True


def measure(pid: int, repo: str) -> Iterator[tuple[str, float, float]]:
    """Give each workload's tokens a second, by the clock and by CPU time."""
    send = partial(post, "/v1/rerank" if repo == RERANKER else "/v1/embeddings")
    for workload, (clients, bodies) in workloads(repo).items():
        send(bodies[0])
        cpu, clock = cpu_seconds(pid), time.monotonic()
        with ThreadPoolExecutor(clients) as pool:
            tokens = sum(pool.map(send, bodies))
        by_clock = tokens / (time.monotonic() - clock)
        yield workload, by_clock, tokens / (cpu_seconds(pid) - cpu)


def compare(servers: dict[str, str], repo: str, runs: int) -> None:
    """Take the servers in turn, so that a slow spell falls on all of them."""
    rates = defaultdict(list)
    for _ in range(runs):
        for name, command in servers.items():
            with serving(command) as (pid, _log):
                for workload, by_clock, by_cpu in measure(pid, repo):
                    rates[workload, name].append((by_clock, by_cpu))
    for (workload, name), pairs in sorted(rates.items()):
        clock, cpu = zip(*pairs, strict=True)
        print(
            f"{workload:10} {name:22} {statistics.median(clock):6.0f} /s "
            f"({min(clock):.0f}-{max(clock):.0f}) {statistics.median(cpu):6.0f} /CPU-s",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--type", default="F16")
    args = parser.parse_args()
    if healthy():
        raise SystemExit(f"something already answers on {URL}: set PORT")
    host = URL.removeprefix("http://")
    for repo, mode in (EMBEDDER, "--embeddings"), (RERANKER, "--reranking"):
        ours = f"bin/tacho serve {repo}:{args.type} --listen {host}"
        ours += f" --set options.threads={args.threads}"
        with serving(ours) as (_, log):
            file = re.findall(r"loaded: .*/([^/]+\.gguf)", log)[0]
        peer = (
            f".cache/peer/bin/llama-server -m .cache/data/plugins/ggml/models/{file} "
            f"--port {host.split(':')[1]} -t {args.threads} -c 8192 {mode}"
        )
        peers = {f"llama {flags}": f"{peer} {flags}" for flags in PEER_FLAGS}
        compare({"tacho": ours} | peers, repo, args.runs)


if __name__ == "__main__":
    main()
