"""A run against providers that fail in every way, killed at random moments, then audited from their logs."""

import contextlib
import json
import os
import random
import re
import signal
import time
from collections import Counter
from dataclasses import dataclass

import psutil
from stand_ins.provider import BAD_REPLIES, TRANSPORT_FAULTS

from luckproof.pipeline.runs.run import open_run
from luckproof.pipeline.runs.status import endpoint_statuses
from luckproof.records.journal import read_private

ROUTES = ("openai", "anthropic", "gemini")


@dataclass
class Audit:
    requests: int
    paid: int
    outcomes: int
    lost: int
    """Replies that a server gave and no journal holds."""
    in_flight: int
    """Intents that never got a result, because their worker was killed."""
    intents: int
    kills: int
    missing: int
    """Outcomes that the study cannot use."""
    missing_by_fault: int
    """Those of them for which the server gave no bad reply."""


class Trouble:
    """Lasting trouble, which begins once an endpoint has had `after` requests.

    The first endpoint gets a poison prompt, and its journal is replaced. The next ones each get an outage,
    which lasts until it has stopped them.
    """

    OUTAGES = ("503", "account_blocked", "error_in_200", "no_choices", "html")

    def __init__(self, study, after):
        self._study, self._after, self._requests = study, after, Counter()
        self._outages = {f"m{n}": outage for n, outage in enumerate(self.OUTAGES, 1)}
        self._poison = None
        self.replaced, self.ended, self.given_up = False, [], []

    def behave(self, call):
        self._requests[call.model] += 1
        if self._requests[call.model] <= self._after:
            return None
        if call.model != "m0":
            return self._outages.get(call.model)
        if call.is_decision and not self.replaced:
            self._poison, self.replaced = call.prompt, True
            journal = self._study.records / "journal/decisions/m0.0.jsonl"
            stashed = journal.read_bytes()
            journal.unlink()
            journal.write_bytes(stashed)
        return "500" if call.prompt == self._poison else None

    def between_commands(self):
        run = open_run(self._study.records)
        for status in endpoint_statuses(run.folder, run.experiment):
            if status.state == "stopped" and status.id in self._outages:
                self.ended.append(self._outages.pop(status.id))

    def see_through(self):
        """What a user would do: the same command until only the poison prompt is left, then give that up."""
        for _ in range(3):
            self._study.snakemake("confirmatory", expect=1, timeout=None)
            self.between_commands()
        self._study.luckproof("amend", "--reason", "One prompt always gets a 500.", "--give-up", "m0")
        self.given_up = open_run(self._study.records).given_up


def run_with_chaos(study, provider, endpoints, worlds, kills, concurrency, seed=1, trouble=None, **keys):
    faults, moments = random.Random(seed), random.Random(seed)

    def behave(call):
        if lasting := trouble and trouble.behave(call):
            return lasting
        return faults.choice(TRANSPORT_FAULTS + BAD_REPLIES) if faults.random() < 0.1 else "ok"

    provider.behave = behave
    panel = [provider.endpoint(f"m{n}", ROUTES[n % len(ROUTES)]) for n in range(endpoints)]
    study.write_protocol(panel, worlds, **keys)
    study.configure(concurrency=concurrency)
    experiment = study.freeze().experiment
    planned = sum(map(experiment.planned_calls, experiment.protocol.endpoints))
    killed, groups = 0, []
    try:
        for moment in sorted(moments.uniform(0.02, 0.85) * planned for _ in range(kills)):
            run = study.start("snakemake", "--cores", "8", "confirmatory")
            groups.append(run.pid)
            target = max(moment, len(provider.calls) + 1)
            while run.poll() is None and (len(provider.calls) < target or not _workers(groups)):
                time.sleep(0.03)
            killed += run.poll() is None
            _kill(run, groups, ("everything", "snakemake only", "one worker, then snakemake")[killed % 3])
            if trouble:
                trouble.between_commands()
        if trouble:
            trouble.see_through()
        study.snakemake("confirmatory", timeout=None)
    finally:
        _kill_groups(groups)
    return audit(study, provider, killed)


def _workers(groups):
    """Oldest first, since an orphan of an earlier run is the one that holds the journal."""
    workers = []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error, ProcessLookupError):
            if os.getpgid(process.pid) in groups and "calls" in process.cmdline():
                workers.append(process)
    return sorted(workers, key=psutil.Process.create_time)


def _kill_groups(groups):
    for group in groups:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(group, signal.SIGKILL)
    groups.clear()


def _kill(run, groups, whom):
    if whom == "everything":
        _kill_groups(groups)
    elif whom != "snakemake only":
        for worker in _workers(groups)[:1]:
            with contextlib.suppress(psutil.Error):
                worker.kill()
    run.kill()  # Its other workers live on as orphans, beside the next run.
    run.wait()
    run.stdout.close()


def audit(study, provider, kills):
    counts, kept, lost_per_model = dict.fromkeys(("intent", "outcome", "fault"), 0), set(), {}
    missing = []
    for path in study.records.glob("journal/*/*.jsonl"):
        model = path.name.split(".")[0]
        with path.open() as file:
            for entry in map(json.loads, file):
                if entry["type"] in counts:
                    counts[entry["type"]] += 1
                    lost_per_model[model] = lost_per_model.get(model, 0) + (
                        1 if entry["type"] == "intent" else -1
                    )
                if entry["type"] == "outcome":
                    whole = read_private(path, entry["private"]) if "private" in entry else entry["received"]
                    kept.add(serial := int(re.search(r"#(\d+)#", whole["body"])[1]))
                    if entry["usable"] != "ok":
                        missing.append(provider.calls[serial].behaviour)
    lost = [call for call in provider.calls if call.paid and call.serial not in kept]
    assert len(kept) == counts["outcome"], "one reply stands in two places"
    assert len(provider.calls) <= counts["intent"], "a request left without an intent"
    for model, unresolved in lost_per_model.items():
        assert sum(call.model == model for call in lost) <= unresolved, (
            "a reply was lost that was not in flight"
        )
    paid = sum(call.paid for call in provider.calls)
    return Audit(
        len(provider.calls),
        paid,
        counts["outcome"],
        len(lost),
        sum(lost_per_model.values()),
        counts["intent"],
        kills,
        len(missing),
        sum(behaviour not in BAD_REPLIES for behaviour in missing),
    )
