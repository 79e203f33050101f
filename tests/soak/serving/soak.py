"""Runs `stagewise serve` under mixed clients and changing models. Fails if an answer is wrong or
lost, or if memory, threads or descriptors grow."""

import argparse
import os
import sys
import tempfile
import threading
import time
import traceback
from collections import Counter
from contextlib import ExitStack, closing
from pathlib import Path
from statistics import median

import operator_actions
import tensor_actions
import text_actions
from client import Actions, Client
from harness import Daemon, Server, Worker, wait_until
from repository import Repository

CLIENTS = 8
ROUNDS = 20
# By how much the last quarter's median may exceed the second's. The first quarter fills caches.
ALLOWED_GROWTH = {"MiB": 2, "anonymous MiB": 2, "threads": 1, "descriptors": 1}
# Each of these must fall to 0 when the clients pause.
GAUGES = [
    "queue_places",
    "buffered_bytes",
    "sequences",
    "generations_running",
    "generations_waiting",
]


def processor_seconds(daemons: list[Daemon]) -> float:
    """What this process and the daemons have used."""
    ticks = 0
    for daemon in daemons:
        fields = Path(f"/proc/{daemon.process.pid}/stat").read_text().rpartition(")")[2].split()
        ticks += int(fields[11]) + int(fields[12])
    return time.process_time() + ticks / os.sysconf("SC_CLK_TCK")


def anonymous_bytes(daemon: Daemon) -> int:
    """The resident memory that no file backs. The kernel may drop a file's pages at any time, which
    would hide a leak in the total."""
    resident, in_files = Path(f"/proc/{daemon.process.pid}/statm").read_text().split()[1:3]
    return (int(resident) - int(in_files)) * os.sysconf("SC_PAGESIZE")


def footprint(daemon: Daemon) -> dict[str, float]:
    return {
        "MiB": round(daemon.metric("process_resident_memory_bytes") / 2**20, 1),
        "anonymous MiB": round(anonymous_bytes(daemon) / 2**20, 1),
        "threads": daemon.metric("process_threads"),
        "descriptors": daemon.metric("process_open_fds"),
    }


class Crowd:
    """The clients, each on a thread of its own. They act in bursts, and rest between rounds."""

    def __init__(self, server: Server, repository: Repository) -> None:
        self.counts: Counter[str] = Counter()
        self.faults = 0
        self.busy = 0
        self.may_act = False
        self.change = threading.Condition()
        mixes = [operator_actions.ACTIONS]
        mixes += [tensor_actions.ACTIONS | text_actions.ACTIONS] * CLIENTS
        for seed, actions in enumerate(mixes):
            arguments = (server, repository, seed, actions)
            threading.Thread(target=self.act, args=arguments, daemon=True).start()

    def act(self, server: Server, repository: Repository, seed: int, actions: Actions) -> None:
        client = Client(server, repository, seed)
        while True:
            (action,) = client.random.choices(list(actions), list(actions.values()))
            with self.change:
                self.change.wait_for(lambda: self.may_act)
                self.busy += 1
            has_failed = False
            try:
                action(client)
            except Exception:
                has_failed = True
                traceback.print_exc()
            with self.change:
                self.busy -= 1
                self.faults += has_failed
                self.counts[action.__name__] += 1

    def allow(self, may_act: bool) -> None:
        with self.change:
            self.may_act = may_act
            self.change.notify_all()

    def run_round(self, seconds: float, cores: float, daemons: list[Daemon]) -> None:
        start, used = time.monotonic(), processor_seconds(daemons)
        while (elapsed := time.monotonic() - start) < seconds and not self.faults:
            self.allow(processor_seconds(daemons) - used <= cores * elapsed)
            time.sleep(0.1)
        self.allow(False)
        wait_until(lambda: self.busy == 0)


def has_grown(name: str, samples: list[dict[str, float]]) -> bool:
    quarter, verdict = len(samples) // 4, False
    for unit, allowed in ALLOWED_GROWTH.items():
        values = [sample[unit] for sample in samples[quarter:]]
        growth = median(values[-quarter:]) - median(values[:quarter])
        print(f"{name}: {min(values):g} to {max(values):g} {unit}, a growth of {growth:.1f}")
        verdict |= growth > allowed
    return verdict


def soak(server: Server, workers: list[Worker], crowd: Crowd, seconds: float, cores: float) -> bool:
    daemons = {"server": server} | {f"worker {at}": one for at, one in enumerate(workers)}
    samples: dict[str, list[dict[str, float]]] = {name: [] for name in daemons}
    for number in range(1, ROUNDS + 1):
        crowd.run_round(seconds / ROUNDS, cores, list(daemons.values()))
        if crowd.faults:
            print("The server's log ends:", server.log()[-4000:], sep="\n")
            return False
        for gauge in GAUGES:
            server.wait_for_zero(gauge)
        time.sleep(2)  # Spare threads end after an idle second.
        for name, daemon in daemons.items():
            samples[name].append(footprint(daemon))
            figures = ", ".join(f"{value:g} {unit}" for unit, value in samples[name][-1].items())
            print(f"round {number}, {crowd.counts.total()} actions, {name}: {figures}", flush=True)

    for action, count in crowd.counts.most_common():
        print(f"{action}: {count}")
    statuses: Counter[str] = Counter()
    for sample in server.samples():
        if sample.name == "stagewise_responses_total":
            statuses[sample.labels["status"]] += int(sample.value)
    print(f"responses by status: {dict(sorted(statuses.items()))}")
    return not sum(has_grown(name, values) for name, values in samples.items())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=60, help="of load, without the rests")
    parser.add_argument("--cores", type=float, default=0.25, help="for all processes together")
    parser.add_argument("--workers", type=int, default=0, help="cut the models over this many")
    arguments = parser.parse_args()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        os.environ |= {"XDG_CACHE_HOME": str(folder / "cache"), "no_proxy": "*"}
        repository = Repository(folder)
        workers = [stack.enter_context(closing(Worker())) for _ in range(arguments.workers)]
        words = ["--repository", str(repository.models), "--model-control", "--poll=0.2"]
        words += ["--sequence-idle=5", "--context=512", "--cache-size=256KiB", "--drain=5"]
        if workers:
            words += ["--workers", ",".join(worker.address for worker in workers)]
        server = stack.enter_context(closing(Server(*words)))
        crowd = Crowd(server, repository)
        if not soak(server, workers, crowd, 60 * arguments.minutes, arguments.cores):
            sys.exit("The soak failed.")
    print("Every answer was right, and nothing grew.")


if __name__ == "__main__":
    main()
