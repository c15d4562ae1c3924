"""A record's size beside its distinct text, and the memory that reading it takes, against release 3.

python benchmarks/long_conversations.py [conversation] [state] [document] [memory [EPISODES]]
"""

import csv
import os
import random
import string
import sys
import tempfile
from pathlib import Path

import yaml
from harness import CHECKOUT, Provider, measure, released

RELEASE_3 = "a4e9d2d"
RECORD = "records/long/confirmatory"
TURN, DOCUMENT = 1000, 200_000
"""In characters."""
ANSWERS = {"answers": {"move": {"line": "MOVE", "options": ["left", "right"]}}}
MEASURES = {"measures": {"left": 'move == "left"'}}
_random = random.Random(0)
_WORDS = ["".join(_random.choices(string.ascii_lowercase, k=_random.randint(2, 9))) for _ in range(5000)]


def prose(length):
    """Made-up words, which compress about as well as English."""
    sentences = (" ".join(_random.choices(_WORDS, k=12)) + ". " for _ in range(length // 50))
    return "".join(sentences)[:length]


def talking(episodes, rounds=100):
    """Both arms of a world hear the same turns."""
    rows = [{f"turn{n}": prose(TURN) for n in range(1, rounds + 1)} for _ in range(episodes // 2)]
    turns = ", ".join(f"world.{column}" for column in rows[0])
    said = "{{ arm }}: {{ [" + turns + "][round - 1] }}"
    step = {"name": "talk", "continues": "talk", "messages": [{"user": said}], **ANSWERS}
    return rows, ["a", "b"], {"rounds": rounds, "steps": [step]}


def remembering(episodes):
    """The transcript is kept in the loop's state."""
    rows, arms, stage = talking(episodes)
    said = "{{ log }} " + stage["steps"][0]["messages"][0]["user"]
    answers = ANSWERS["answers"] | {"said": {"text": "whole"}}
    step = {"name": "talk", "messages": [{"user": said}], "answers": answers, "update": {"log": "log ~ said"}}
    return rows, arms, stage | {"state": {"log": "''"}, "steps": [step]}


def reading(worlds=4):
    rows = [{"document": prose(DOCUMENT)} for _ in range(worlds)]
    said = "You are reader {{ arm }}. {{ world.document }} What would {{ arm }} do?"
    return rows, list("abcdefgh"), {"messages": [{"user": said}], **ANSWERS}


def luckproof(folder, *words):
    return measure([sys.executable, "-m", "luckproof", *words], folder)


def run_study(source, folder, study):
    """Returns the length of its distinct text: the worlds' and the replies'."""
    rows, arms, stage = study
    os.environ["PYTHONPATH"] = str(source / "src")
    luckproof(folder, "init", ".")
    with (folder / "worlds/long.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    lengths = [len(text) for row in rows for text in row.values()]

    def reply(call):
        provider.calls.clear()  # They would take gigabytes, which a child's peak memory counts.
        lengths.append(len(text := f"{prose(TURN)}\nMOVE: {_random.choice(['left', 'right'])}"))
        return text

    with Provider() as provider:
        provider.text = reply
        contrast = {"name": "arms", "tier": "confirmatory", "plus": {"arm": "a"}, "minus": {"arm": "b"}}
        protocol = {
            "study": "factorial",
            "worlds": {"from": "worlds/long.csv"},
            "factors": {"arm": arms},
            "stages": [{"name": "moves", "cross": ["arm"], **stage, **MEASURES}],
            "plan": {"question": "Do the arms differ?", "contrasts": [contrast]},
            "timestamp": {"require": "none"},
            "endpoints": [provider.endpoint()],
        }
        (folder / "protocol/long.yaml").write_text(yaml.safe_dump(protocol, sort_keys=False))
        luckproof(folder, "run", "long")
    return sum(lengths)


def size(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def peaks(folder):
    commands = {
        "report": ["step", "report", "--folder", RECORD],
        "verify": ["verify", RECORD],
        "publish": ["run", "long", "--target", "publish"],
    }
    used = {name: luckproof(folder, *words) for name, words in commands.items()}
    return ", ".join(f"{name} {one.peak_mb:.0f} MB ({one.cpu_s:.0f} CPU s)" for name, one in used.items())


def compare(name, study, sources):
    for label, source in sources.items():
        with tempfile.TemporaryDirectory() as temporary:
            folder = Path(temporary)
            text, record = run_study(source, folder, study), folder / RECORD
            sizes = {"journal": size(record / "journal"), "page": (record / "report.html").stat().st_size}
            sizes["whole record"] = size(record)
            memory = peaks(folder)
            sizes["unpacked bundle"] = size(record.parent / "bundle")
            sizes["bundle"] = max(path.stat().st_size for path in folder.rglob("*.zip"))
            ratios = ", ".join(f"{part} {count / text:.1f}" for part, count in sizes.items())
            print(f"{name}, {label}: {text / 1e6:.1f} MB of text; times that: {ratios}; {memory}", flush=True)


if __name__ == "__main__":
    parts = sys.argv[1:] or ("conversation", "state", "document", "memory")
    with released(RELEASE_3) as old:
        both = {"now": CHECKOUT, "release 3": old}
        if "conversation" in parts:
            compare("8 conversations of 100 rounds", talking(8), both)
        if "state" in parts:
            compare("4 transcripts of 100 rounds in the state", remembering(4), both)
        if "document" in parts:
            compare("4 documents in 8 cells", reading(), both)
        if "memory" in parts:  # Release 3 would need gigabytes.
            episodes = int(parts[-1]) if parts[-1].isdecimal() else 96
            now = {"now": CHECKOUT}
            compare(f"{episodes} conversations of 100 rounds", talking(episodes), now)
            compare(f"{episodes} transcripts of 100 rounds in the state", remembering(episodes), now)
