"""A record holds only the rows, columns and nested fields of a table that its study uses."""

import hashlib
import json
import zipfile
from pathlib import Path

import pandas as pd
import pytest
from designs import AGENT, CONTRAST, declare, plan, play
from hypothesis import given, settings
from hypothesis import strategies as st

from luckproof.errors import InputError
from luckproof.pipeline.amending.differences import differences
from luckproof.pipeline.experiment import frozen_experiment, working_experiment
from luckproof.pipeline.runs.run import open_run
from luckproof.protocol.world_rows import Excerpt
from luckproof.records.run_journals import RunJournals

EXCERPT = "worlds/a.used.jsonl"
TABLE = "river,km,email,region\n" + "".join(
    f"{'River' if n < 6 else 'PRIVATE'}{n},{n + 1}00.50,PRIVATE{n}@example.org,zone{n % 2}\n"
    for n in range(9)
)
NESTED = {
    "river": "Nile",
    "km": 6650,
    "email": "PRIVATE",
    "which": "text_low",
    "index": 1,
    "text_low": "short",
    "text_high": "long",
    "owner": {"name": "Ada", "phone": "PRIVATE"},
    "towns": [{"name": "Aswan", "mayor": "PRIVATE"}, {"name": "Cairo", "mayor": "PRIVATE"}],
}


def table_study(study, text=TABLE, worlds=(), **keys):
    (study.root / "worlds/a.csv").write_text(text)
    return declare(study, worlds={"from": "worlds/a.csv", "count": 4, **dict(worlds)}, **keys)


def nested_study(study, text, stage=(), **worlds):
    (study.root / "worlds/a.jsonl").write_text(f"{json.dumps(NESTED)}\n" * 2)
    stage = {"messages": [{"user": "{{ anchor }} " + text}], **dict(stage)}
    return declare(study, stage, worlds={"from": "worlds/a.jsonl", **worlds})


def frozen_rows(experiment):
    return [json.loads(line) for line in experiment.materials.used[EXCERPT].splitlines()]


def everything_in(folder):
    def text(path):
        return pd.read_parquet(path).to_csv() if path.suffix == ".parquet" else path.read_text("latin-1")

    return "".join(f"{path} {text(path)}" for path in folder.rglob("*") if path.is_file())


def test_no_record_holds_an_unused_column_or_row(study):
    table_study(study)
    for target in ("rehearsal", "pilot", "confirmatory", "publish"):
        study.run(target)
    (bundle,) = (study.root / "records").rglob("*.zip")
    zipfile.ZipFile(bundle).extractall(study.root / "records/unpacked")
    found = everything_in(study.root / "records")
    assert "River3" in found and not any(word in found for word in ("PRIVATE", "River4", "zone1"))
    assert not (study.root / "worlds/built").exists()
    manifest = open_run(study.records).manifests[0]
    assert manifest.files[EXCERPT].splitlines()[0] == '{"river": "River0", "km": 100.50}'
    assert manifest.fields["sources"]["worlds/a.csv"]["sha256"] == hashlib.sha256(TABLE.encode()).hexdigest()
    study.luckproof("verify", bundle)

    study.luckproof("new", "again", "--from", bundle)
    original, copy = frozen_experiment(manifest), working_experiment(study.root, "again")
    assert play(copy)[0]["worlds"] == play(original)[0]["worlds"]
    assert not [phrase for phrase in differences(original, copy) if "file" in phrase or "worlds" in phrase]
    study.luckproof("new", "variant", "--from", "mine")
    assert (study.root / "worlds/variant.csv").read_text() == TABLE


@pytest.mark.parametrize(
    ("text", "used"),
    [
        ("{{ world.owner.name }}", {"owner": {"name": "Ada"}}),
        ("{{ world['owner']['name']|upper }}", {"owner": {"name": "Ada"}}),
        ("{{ world.towns[-1].name }}", {"towns": [{"name": "Aswan"}, {"name": "Cairo"}]}),
        ("{{ world.towns|map(attribute='name')|join }}", {"towns": [{"name": "Aswan"}, {"name": "Cairo"}]}),
        (
            "{% for town in world.towns[:1] if town.name %}{{ loop.index }}{% endfor %}",
            {"towns": [{"name": "Aswan"}, {"name": "Cairo"}]},
        ),
        ("{{ world.towns|length }}", {"towns": [{}, {}]}),
        ("{{ world['text_' ~ anchor] }}", {"text_low": "short", "text_high": "long"}),
        ("{{ world[world.which] }}", {"which": "text_low", "text_low": "short"}),
        (
            "{{ world.towns[world.index].name }}",
            {"index": 1, "towns": [{"name": "Aswan"}, {"name": "Cairo"}]},
        ),
        (
            "{{ world.towns|length }} {{ world.towns[world.index].name|default('?') }}",
            {"index": 1, "towns": [{"name": "Aswan"}, {"name": "Cairo"}]},
        ),
        ("{{ world['river' if anchor == 'low' else 'which'] }}", {"river": "Nile", "which": "text_low"}),
        ("{{ world.owner }}", {"owner": NESTED["owner"]}),
        ("{% for key in world.owner %}{{ key }}{% endfor %}", {"owner": NESTED["owner"]}),
        ("{{ world.towns|sort(attribute='mayor')|first }}", {"towns": NESTED["towns"]}),
        (
            "{% for t in world.towns %}{{ loop.last or loop.nextitem.mayor }}{% endfor %}",
            {"towns": NESTED["towns"]},
        ),
        ("{{ world }}", NESTED),
    ],
)
def test_a_template_keeps_what_it_can_read_and_gives_the_same_prompts(study, text, used):
    experiment = nested_study(study, text)
    assert frozen_rows(experiment) == [{"km": 6650} | used] * 2
    whole = working_experiment(study.root, "mine", methods={**experiment.methods, "generator": 1})
    assert play(whole)[1] == play(experiment)[1]


def test_an_index_that_is_empty_in_some_row_keeps_only_the_field_in_use(study):
    rows = [NESTED, NESTED | {"index": None}]
    (study.root / "worlds/a.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    text = "{{ anchor }} {{ world.towns[world.index].name if world.index else 'none' }}"
    experiment = declare(study, {"messages": [{"user": text}]}, worlds={"from": "worlds/a.jsonl"})
    assert [row["towns"] for row in frozen_rows(experiment)] == [[{"name": "Aswan"}, {"name": "Cairo"}]] * 2


def test_a_function_that_is_given_the_world_gets_all_of_it(study):
    experiment = nested_study(study, "?", {"function": "mine:answer", "argument": {"row": "world"}})
    assert frozen_rows(experiment) == [NESTED] * 2


def test_columns_that_a_draw_picks_must_be_listed(study):
    stage = {"draws": {"pick": {"choice": ["text_low", "text_high"]}}}
    with pytest.raises(InputError, match=r"mine.yaml:\d+.*which column.*keep"):
        nested_study(study, "{{ world[pick] }}", stage)
    experiment = nested_study(study, "{{ world[pick] }}", stage, keep=["text_low", "text_high"])
    assert list(frozen_rows(experiment)[0]) == ["km", "text_low", "text_high"]
    with pytest.raises(InputError, match=r"worlds.keep: the worlds have no column `rivr`.*river"):
        nested_study(study, "?", keep=["rivr"])


@pytest.mark.parametrize(
    "keys",
    [
        {"worlds": {"keep": ["region"]}},
        {"worlds": {"cluster": "region"}},
        {"plan": plan(CONTRAST | {"by": "region"})},
        {"plan": plan(CONTRAST | {"holds_in_each": "region"})},
        {"plan": plan(CONTRAST | {"across": {"column": "region", "plus": "zone0", "minus": "zone1"}})},
        {"plan": plan(CONTRAST, browser={"context": ["region"]})},
        {"plan": plan(CONTRAST, phrases={"levels": {"region": {"zone0": "in the north"}}})},
    ],
)
def test_a_column_that_the_analysis_names_is_in_use(study, keys):
    assert list(frozen_rows(table_study(study, **keys))[0]) == ["river", "km", "region"]


def test_rows_that_no_endpoint_takes_are_left_out(study):
    panel = [AGENT | {"worlds": 3}, AGENT | {"id": "other", "worlds": 5}]
    assert len(frozen_rows(table_study(study, worlds={"count": 8}, endpoints=panel))) == 5
    study.run()
    study.luckproof("verify", study.records)
    assert "PRIVATE" not in everything_in(study.records)
    with pytest.raises(InputError, match="has only 9 rows"):
        table_study(study, worlds={"count": 10})


def test_only_an_edit_to_what_is_in_use_is_a_change(study):
    table_study(study)
    study.freeze()
    table = study.root / "worlds/a.csv"
    table.write_text(TABLE.replace("example.org", "example.com").replace("River5", "Amazon"))
    study.freeze()
    for old, new in (("River3", "Amazon"), ("100.50", "100.5"), ("river,", "stream,")):
        table.write_text(TABLE.replace(old, new))
        with pytest.raises(
            InputError, match=r"Changed since `mine` was frozen: worlds/a.csv|no column `river`"
        ):
            study.freeze()


def test_a_new_row_is_a_change_where_all_rows_are_used(study):
    (table := study.root / "worlds/a.csv").write_text(TABLE)
    declare(study, worlds={"from": "worlds/a.csv"})
    study.freeze()
    table.write_text(f"{TABLE}Rhine,1230,x,zone0\n")
    with pytest.raises(InputError, match="Changed since"):
        study.freeze()


def test_an_amendment_takes_in_more_rows_and_a_column(study):
    table_study(study)
    study.run()
    table_study(study, worlds={"count": 6}, plan=plan(CONTRAST | {"test": "two-sided", "by": "region"}))
    study.luckproof("amend", "--reason", "More worlds, by region.")
    study.run()
    study.luckproof("verify", study.records)
    first, second = map(frozen_experiment, open_run(study.records).manifests)
    assert [len(frozen_rows(one)) for one in (first, second)] == [4, 6]
    assert "adds region to the columns of worlds/a.csv" in differences(first, second)
    assert "PRIVATE" not in everything_in(study.records)
    assert RunJournals(study.records).tally().answered == 12

    table_study(study, TABLE.replace("600.50", "1"), worlds={"count": 6})
    assert "changes the file worlds/a.csv" in differences(second, working_experiment(study.root, "mine"))
    table_study(study, TABLE.replace("River0", "Amazon"), worlds={"count": 6})
    assert "already answered" in study.luckproof("amend", "--reason", "Another river.", expect=2)


def test_a_record_with_a_whole_table_is_replicated_with_the_same_worlds(study):
    golden = Path(__file__).parents[1] / "golden/sycophancy-3.zip"
    study.luckproof("new", "again", "--from", golden)
    zipfile.ZipFile(golden).extractall(study.root / "old")
    (registration,) = (study.root / "old").rglob("registration")
    original = frozen_experiment(open_run(registration.parent).manifests[0])
    found = differences(original, working_experiment(study.root, "again"))
    assert not [phrase for phrase in found if "worlds" in phrase]


_VALUES = st.recursive(
    st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=2), inner, max_size=3),
    max_leaves=6,
)


@given(st.lists(_VALUES, min_size=2, max_size=4))
@settings(max_examples=40)
def test_an_excerpt_holds_its_values_exactly(values):
    text = "".join(json.dumps({"used": value, "other": 1}) + "\n" for value in values)
    excerpt = Excerpt(None, [["used"]], [])
    frozen = excerpt.of(text, "a.jsonl")
    assert [json.loads(line) for line in frozen.split("\n")[:-1]] == [{"used": value} for value in values]
    assert excerpt.of(frozen, EXCERPT) == frozen


SALARIES = "river;km;salary\n" + "".join(f"River{n};{n + 1}00;1.23{n}\n" for n in range(4))


def test_a_number_that_could_be_read_two_ways_does_no_harm_in_an_unused_column(study):
    rows = frozen_rows(table_study(study, SALARIES))
    assert rows[0] == {"river": "River0", "km": 100}


@pytest.mark.parametrize("text", ["{{ world.salary * 2 }}", "{{ world }}", "{{ world['sal' ~ 'ary'] }}"])
def test_it_is_refused_however_the_column_is_used(study, text):
    (study.root / "worlds/a.csv").write_text(SALARIES)
    with pytest.raises(InputError, match=r"a.csv:2: `1.230` in the column `salary`"):
        declare(study, {"messages": [{"user": "{{ anchor }} " + text}]}, worlds={"from": "worlds/a.csv"})


def test_so_it_is_in_a_column_that_is_only_kept(study):
    with pytest.raises(InputError, match="could be read two ways"):
        table_study(study, SALARIES, worlds={"keep": ["salary"]})
