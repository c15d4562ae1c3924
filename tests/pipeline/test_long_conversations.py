"""A record grows with its distinct text, and all that held for whole prompts still holds."""

import json
import random
import string

import pytest
from forging import rewrite_journal
from stand_ins.provider import Provider

from luckproof.errors import InputError, RecordError
from luckproof.pipeline.runs.run import open_run
from luckproof.pipeline.verifying.call_checks import Inspection
from luckproof.protocol.calls import Column
from luckproof.records.run_journals import RunJournals
from luckproof.records.tables import csv_rows, csv_text, read_parquet, require_same
from luckproof.tasks.publishing.privacy import check_privacy

JOURNAL = "journal/moves/lab.0.jsonl"
ANSWERS = {"move": {"line": "MOVE", "options": ["left", "right"]}}


def prose(seed, length):
    return "".join(random.Random(seed).choices(string.ascii_lowercase + "     ", k=length)).strip()


def write(study, provider, documents, arms, **stage):
    (study.root / "worlds/mine.csv").write_text("\n".join(["document", *documents]))
    provider.text = lambda call: f"{prose(call.serial, 1500)}\nMOVE: left"
    contrast = {"name": "arms", "tier": "confirmatory", "plus": {"arm": "a"}, "minus": {"arm": "b"}}
    study.write_protocol(
        [provider.endpoint()],
        study="factorial",
        factors={"arm": list(arms)},
        stages=[{"name": "moves", "cross": ["arm"], "measures": {"left": 'move == "left"'}, **stage}],
        plan={"question": "Do the arms differ?", "contrasts": [contrast]},
    )
    path = study.root / "protocol/mine.yaml"
    path.write_text(path.read_text().replace("count: 4", "from: worlds/mine.csv"))


def check_bytes(study):
    inspection = Inspection(open_run(study.records))
    RunJournals(study.records, inspection.inspector).all()
    assert not inspection.unchecked


def test_a_conversation_is_stored_once_and_its_bytes_are_those_sent(study):
    said = [{"user": "{{ arm }} {{ world.document }} {{ round }}"}]
    with Provider() as provider:
        step = {"name": "talk", "continues": "talk", "messages": said, "answers": ANSWERS}
        write(study, provider, ["one", "two"], "ab", rounds=15, steps=[step])
        study.play()
    assert (study.records / JOURNAL).stat().st_size < 5 * 1500 * len(provider.calls)
    assert len(study.entries("intent")) == len(provider.calls) == 60
    check_bytes(study)

    def change_a_copy(entries):
        next(entry for entry in reversed(entries) if "long" in entry)["long"]["body"][0][1] -= 1

    rewrite_journal(study.records / JOURNAL, change_a_copy, whole=False)
    with pytest.raises(RecordError, match=r"the bytes sent differ|malformed"):
        check_bytes(study)


def test_a_document_in_eight_cells_is_in_the_journal_and_the_page_once(study):
    said = [{"user": "Reader {{ arm }}: {{ world.document }} And {{ arm }}?"}]
    with Provider() as provider:
        write(study, provider, [prose(n, 100_000) for n in "xy"], "abcdefgh", messages=said, answers=ANSWERS)
        study.run()
    assert (study.records / JOURNAL).stat().st_size < 1.6 * 200_000
    assert (study.records / "report.html").stat().st_size < 2.5 * 200_000


def test_a_transcript_in_the_state_is_stored_once_and_read_whole(study):
    step = {
        "name": "talk",
        "messages": [{"user": "{{ arm }} {{ world.document }} {{ log }} Go on."}],
        "answers": ANSWERS | {"said": {"text": "whole"}},
        "update": {"log": "log ~ said"},
    }
    with Provider() as provider:
        write(study, provider, ["one", "two"], "ab", rounds=25, state={"log": "''"}, steps=[step])
        study.run()
    rows = read_parquet(study.records / "moves.parquet")
    assert json.loads(str(rows[24]["state"]))["log"] == "".join(row["said"] for row in rows[:25])
    columns, text = open_run(study.records).experiment.tables["moves"], 1500 * len(provider.calls)
    assert (study.records / "moves.parquet").stat().st_size < 2 * text
    assert len(csv_text(columns, rows)) < 2 * text


def test_only_a_long_state_in_a_csv_may_point_to_the_parquet_file(tmp_path):
    columns, long = [Column("state", "string", "")], [{"state": "x" * 2001}]
    (tmp_path / "t.csv").write_text(csv_text(columns, long))
    pointing = list(csv_rows(tmp_path / "t.csv", columns))
    for stored in (pointing, long):
        require_same("t.csv", stored, long, is_csv=True)
    for stored, true, is_csv in (
        (pointing, long, False),
        (pointing, [{"state": "x" * 2000}], True),
        ([{"state": "y" * 2001}], long, True),
    ):
        with pytest.raises(RecordError, match="column `state`"):
            require_same("t", stored, true, is_csv=is_csv)


def test_a_key_that_lies_across_two_parts_is_not_published(study):
    key = prose("key", 40).replace(" ", "")
    said = [{"user": "{{ world.document }} {{ arm }} " + key}]
    with Provider() as provider:
        write(study, provider, [prose(n, 3000) for n in "xy"], "ab", messages=said, answers=ANSWERS)
        study.play()

    def cut_into_letters(entries):
        for long in (entry["long"] for entry in entries if "long" in entry):
            for name in ("request", "body"):
                long[name] = [p for part in long[name] for p in (part if isinstance(part, str) else [part])]

    rewrite_journal(study.records / JOURNAL, cut_into_letters, whole=False)
    assert key not in (study.records / JOURNAL).read_text()
    with pytest.MonkeyPatch.context() as patch, pytest.raises(InputError, match="holds the value of a key"):
        patch.setenv("OPENAI_API_KEY", key)
        check_privacy(open_run(study.records), {JOURNAL: study.records / JOURNAL}, study.root, None)
