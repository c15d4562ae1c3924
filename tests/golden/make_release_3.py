"""Makes the records of release 3: language 2, parser 3, reader 3 and estimator 3, on loopback stand-ins.

They are never made again. To add one, run `python -m golden.make_release_3` in that release's tests/.
"""

import contextlib
import os
import tempfile
from pathlib import Path

import yaml
from golden.make_studies import pack, record_path
from judged import JudgedStudy
from labelled import judged_run, read_sheet, truly_labelled, write_sheet
from routed import write_papers_protocol
from stand_ins.openrouter import OpenRouter
from stand_ins.provider import Provider
from stand_ins.zenodo import Zenodo
from study_folder import StudyFolder

LENGTHS = ("LENGTH: 1,200 km", "**LENGTH:** 2.5e3", "LENGTH: 2bn", "LENGTH: 900 to 1000", "LENGTH: 6 650")


def shipped(study, name, endpoint, worlds, **plan):
    protocol = yaml.safe_load((study.root / f"protocol/{name}.yaml").read_text(encoding="utf-8"))
    protocol["worlds"]["count"] = worlds
    protocol |= {"endpoints": [endpoint], "timestamp": {"require": "none"}}
    if plan:
        protocol["plan"] |= plan
    (study.root / "protocol/mine.yaml").write_text(yaml.safe_dump(protocol, sort_keys=False))
    study.run()
    return study.records


def numbers(study, provider):
    provider.text = lambda call: LENGTHS[call.serial % len(LENGTHS)]
    return shipped(study, "anchoring", provider.endpoint(), 8)


def loop(study, provider):
    provider.thinks = True
    provider.tool_calls = lambda call: [
        {"name": name, "arguments": {}} for name in call.tools[call.serial % 2 :][:1]
    ]
    return shipped(study, "luck-in-the-loop", provider.endpoint(route="anthropic"), 2)


def simulated(name, **plan):
    agent = {"id": "agent", "model": "simulated/as-assumed"}
    return lambda study, provider: shipped(study, name, agent, 8, **plan)


def labelled(study, provider):
    judged_run(study, provider)
    study.luckproof("label", study.records, "--out", "sheet.csv")
    write_sheet("sheet.csv", truly_labelled(read_sheet("sheet.csv")))
    study.luckproof("label", study.records, "--from", "sheet.csv", "--by", "a script", "--model")
    return study.records


def routed(study, provider):
    with OpenRouter() as router:
        write_papers_protocol(study, router, 2, ids=["kimi-k3"])
        study.configure(batch="all", poll_s=0.01)
        study.run()
    return study.records


def deposited(study, provider):
    with Zenodo() as zenodo:
        mine = JudgedStudy(study, provider, worlds=4)
        mine.edit("require: none", f"require: none, deposit: '{zenodo.url}'")
        study.run(expect=1)
        words = study.records / "registration", "--url", zenodo.url, "--publish"
        study.luckproof("deposit", *words, env={"ZENODO_TOKEN": Zenodo.TOKEN})
        study.run()
    return study.records


def audit(study, provider):
    Path("store.txt").write_text("Invoices are due on Friday.\n")
    words = "--model simulated/carries-luck --instruction examples/reflect-before.md --store store.txt"
    study.luckproof("audit", *words.split(), "--only-mine", "--worlds=4", "--out=out", expect=1)
    return study.root / "out"


def imported(study, provider):
    words = "examples/made-up-results.csv --world item --factor prompt --measure score --out out"
    study.luckproof("analyse", *words.split())
    return study.root / "out"


RECORDS = {
    "factorial-3": numbers,
    "position-bias-3": simulated("position-bias", inference="betting"),
    "conjoint-3": simulated("conjoint"),
    "sycophancy-3": simulated("sycophancy"),
    "loop-3": loop,
    "labelled-3": labelled,
    "routed-3": routed,
    "deposited-3": deposited,
    "audit-3": audit,
    "imported-3": imported,
}

if __name__ == "__main__":
    os.environ.update(LUCKPROOF_CALENDARS="", LUCKPROOF_EXPLORERS="")
    os.environ.update(ANTHROPIC_API_KEY="stand-in-key", OPENROUTER_API_KEY="stand-in-key")
    for missing in (name for name in RECORDS if not record_path(name).exists()):
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder), Provider() as server:
            pack(RECORDS[missing](StudyFolder(Path(folder)), server), missing)
