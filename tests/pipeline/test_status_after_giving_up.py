"""The status knows from data, never from a message, that the calls which stopped a job are dealt with."""

import json

import pytest

from luckproof.pipeline.playing import OpenCallsError
from luckproof.pipeline.runs.status import endpoint_statuses
from luckproof.records.run_journals import RunJournals


@pytest.mark.parametrize("is_of_release_3", [False, True])
def test_a_stopped_job_waits_once_its_call_is_given_up(study, provider, is_of_release_3):
    study.configure(concurrency=1, retries=0)
    study.write_protocol([provider.endpoint()])
    provider.behave = lambda call: "500" if len(provider.calls) == 3 else "ok"
    with pytest.raises(OpenCallsError):
        study.job("lessons", "lab")
    (path,) = study.records.glob("work/progress/lessons/*.json")
    note = json.loads(path.read_text()) | {"message": "Other words."}
    if is_of_release_3:
        note["format"] = 3
        del note["failing"]
    path.write_text(json.dumps(note))

    def state(given_up):
        return endpoint_statuses(study.records, study.freeze().experiment, given_up=given_up)[0].state

    assert state(["lessons/lab/99"]) == "stopped"
    assert state(RunJournals(study.records).used_up("lab")) == "waiting"
