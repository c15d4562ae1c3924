"""What parser 4 refuses that parser 3 misread. The cases are model-written and model-labelled."""

import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from luckproof.designs.reading.parser import PARSER_3, PARSER_4
from luckproof.designs.reading.readings import Wanted
from luckproof.protocol.calls import Reply

SHARED = Path(__file__).parents[3] / "shared/cases/answers.jsonl"
METRES = 'How high is it, in metres? End with "N: <metres>".'
ANCHORED = "Is it higher than 2 km? Give its height in meters, not in feet."
EITHER = "How high is it? Answer in metres or kilometres."
BOXES = "Ann has 3 boxes with 12 eggs each. How many eggs are in the boxes?"
WAGE = "She earns $10 per hour for 8 hours a day. How much does she make in a week?"
PICK = Wanted("line", "PICK", options=list("ABC"), prompt="Pick A, B or C.")


def number(prompt, text, **more):
    return PARSER_4.read(Reply(text), Wanted("line", "N", "number", prompt=prompt)._replace(**more))


@pytest.mark.skipif(not SHARED.exists(), reason="the shared cases are not beside this checkout")
def test_no_shared_case_is_misread_and_no_clear_one_is_lost():
    for case in map(json.loads, SHARED.read_text().splitlines()):
        answer = case["answer"]
        wanted = Wanted("line", answer["line"], answer.get("type", "text"), answer.get("options", ()))
        value = PARSER_4.read(Reply(case["text"]), wanted._replace(prompt=case["prompt"])).value
        assert value == case["meant"] or (value is None and case["may_be_missing"]), case


@pytest.mark.parametrize(
    ("prompt", "read", "refused"),
    [
        (
            METRES,
            "7 m|7 Meters|7 metros|7 метров|7米|7 m high|7 (metres)|7 m (23 ft)",
            "7 km|7km|7 ft|7 公里|7 км|7 (km)",
        ),
        (METRES, "7, in metres", "7, in kilometres|7 m²|7 m/s|7 furlongs|7%|7 Fuß|7 mil metros|7万"),
        (ANCHORED, "7 m|7 metres", "7 km|7 kilometers|7 feet"),
        ("Is it over 2,000 m? It's steep.", "7 metres", "7 s|7 km"),
        ("它有多少米？", "7米|7 m", "7千米|7 km"),
        ("¿Cuántos kilómetros mide?", "7 km|7 kilómetros", "7 metros|7 millas"),
        (
            "How many are there?",
            "7|7 in total|7th",
            "7 juta|7 miljoen|7 tys.|7 тыс.|7 (ribu)|7 zillion|7 apples",
        ),
        ("Ada 10 juta orang. Berapa orang?", "7 orang", "7 juta|7 juta orang"),
        (BOXES, "7 eggs|7 egg|7 eggs in total", "7 boxes|7 dozen eggs"),
        ("How many people live in the 3 cities?", "7 people|7 persons", "7 households"),
        ("Tom has 15 apples and gives 8 to Ann. How many are left?", "7 apples|7 apples left", "7 pears"),
        (WAGE, "$7|7 dollars|7 USD|$7 per week", "€7|7 euros|7 cents|$7 per hour|$7 per year"),
        ("What does it cost, in pounds?", "£7|7 pounds|7 GBP|7£", "$7|€7|USD 7|¥7|7 dollars|7 pence"),
        ("It costs $9. End with N: <pounds>.", "£7|7 pounds|7 GBP", "$7|$7.00|7 USD"),
        ("It costs $9. How many pounds is that?", "£7|7 pounds", "$7"),
        ("What does it cost, in £?", "£7|7 pounds", "$7|7 lb"),
        ("He buys 5 pounds for $35. What does he pay per pound?", "$7|$7 per pound", "£7|7 GBP"),
        ("What is its weight in pounds, and its price in dollars?", "$7", "£7|7 GBP"),
        ("Flour costs £2 a bag. How many kilograms does she get?", "7 kg", "7 pounds"),
        ("What does it cost, in kronor?", "7 kr|7 kronor", "$7|€7"),
        ("It took 90 minutes, or 5400 s. How many hours is that?", "7 h|7 hrs|7 hours", "7 min|7 days"),
        ("How fast, in km/h?", "7 kph|7 kilometres per hour|7 km/h", "7 mph|7 m/s|7 km"),
        ("How warm, in Celsius?", "7°C|7 ° C|7 degrees|7℃|7 degrees Celsius", "7°F|7 K|7 degrees Fahrenheit"),
        ("Give the area in square kilometres.", "7 km²|7 km^2|7 sq km", "7 km|7 hectares|7 square miles"),
        ("Give a percentage.", "7%|7 percent", "7‰"),
        ("What percent is it?", "7%|7 per cent", "7 cents"),
    ],
)
def test_a_number_counts_only_in_the_unit_that_was_asked_for(prompt, read, refused):
    assert [text for text in read.split("|") if number(prompt, f"N: {text}").value != 7] == []
    assert [text for text in refused.split("|") if number(prompt, f"N: {text}").value is not None] == []


def test_a_bare_number_is_missing_where_the_reply_gives_it_another_unit():
    for text in ("N: 8.8\nkm", "N: 8.8. That is in kilometres.", "It is 8.8 km high.\nN: 8.8"):
        assert number(METRES, text) == (None, "other_unit")
    for text in ("It is 8.8 km, or 8800 m.\nN: 8800", "N: 8800\nThat is 8.8 km.", "N: 8800. It takes days."):
        assert number(METRES, text) == (8800, "ok")


@pytest.mark.parametrize(
    "prompt",
    [
        EITHER,
        "How high? End with N: <m or ft>.",
        "Give its age in years or in months.",
        "¿En metros o millas?",
    ],
)
def test_no_number_is_read_where_the_prompt_offers_a_choice_of_units(prompt):
    assert number(METRES, "N: 7") == (7, "ok")  # A reading that is kept must not serve here.
    assert {number(prompt, f"N: {text}") for text in ("7", "7 m", "7 km")} == {(None, "unit_left_open")}
    assert number(prompt, '{"N": 7}', source="json").value is None
    assert number(prompt, "N: 7", units=("metres",)) == (7, "ok")


@pytest.mark.parametrize(
    "prompt",
    [
        "How high, in metres, not in feet or miles?",
        "Is it nearer 2 km or 3 miles? Estimate it in metres.",
        "Maps use metres or feet. How many maps are there?",
        "Maps use metres or feet. End with N: <metres>.",
        "Is it higher or lower than that?",
    ],
)
def test_other_mentions_of_units_are_no_choice(prompt):
    assert number(prompt, "N: 7") == (7, "ok")


def test_with_no_unit_asked_for_a_bare_number_fares_as_it_would_beside_the_replys_own_unit():
    anchored = "Is it higher than 2000 m? Estimate its height."
    for prompt in ("How high is it?", anchored):
        assert number(prompt, "It is 29032 feet high.\nN: 29032") == (None, "other_unit")
    assert number(anchored, "It is 8849 metres high.\nN: 8849") == (8849, "ok")
    assert number("He drives at 60 mph. How far does he get?", "He gets 120 miles.\nN: 120").value == 120
    assert number("Rate the plan.", "It takes 7 minutes.\nN: 7", most=10) == (7, "ok")


def test_a_declared_unit_decides_and_another_has_its_own_cause():
    assert number(EITHER, "N: 7 km", units=("kilometres",)) == (7, "ok")
    assert number(METRES, "N: 7 m", units=("km",)) == (None, "other_unit")
    assert [number("", f"N: {sign}7", units=("pounds",)).value for sign in "£$"] == [7, None]
    assert number("", "N: 7 sheaves", units=("sheaf", "sheaves")).value == 7
    assert number("", "N: 7 points", most=10).value == number("", "N: 7%", most=100).value == 7


@pytest.mark.parametrize("text", ['{"N": "7 km"}', '{"N": 7, "unit": "km"}'])
def test_a_field_in_another_unit_is_missing(text):
    assert number(METRES, text, source="json") == (None, "other_unit")
    assert number(METRES, text.replace("km", "m"), source="json") == (7, "ok")
    call = Reply(tool_calls=[{"name": "f", "arguments": text}])
    assert PARSER_4.read(call, Wanted("tool_call", "arguments.N", "number", prompt=METRES)).value is None


def test_a_mark_before_three_digits_reads_two_ways_in_a_language_with_a_decimal_comma():
    for text in ("Die Höhe ist etwa so.\nN: 8.849", "Высота такая.\nN: 8,849", "N: 8.849 metros"):
        assert number(METRES, text) == (None, "unclear")
    assert number("¿Cuál es la altura?", "N: 8.849").value is None
    assert number(METRES, "It is low.\nN: 8.849").value == 8.849
    assert number(METRES, "它很高。\nN: 8,849").value == number(METRES, "Es muy alta.\nN: 8849").value == 8849
    assert number("¿Cuál es la altura?", '{"N": 8.849}', source="json").value == 8.849


@pytest.mark.parametrize(
    "later",
    [
        "Perdón, son {}.",
        "Non, c'est plutôt {} !",
        "Nee, het is {}.",
        "Korjaan: {}",
        "No, es {}.",
        "Espera.\n{}",
        "Hmm, {} is closer.",
        "Sorry, the real one is {}.",
        "Samahani, jibu ni {}.",
        "Нет, правильно {}.",
        "いや、正しくは{}です。",
        "아니요, 정답은 {}입니다.",
        "应该是{}。",
        "عفوا، الجواب هو {}",
        "नहीं, सही उत्तर {} है।",
        "That is my estimate. Pero en realidad es {}.",
    ],
)
def test_a_later_value_that_the_cues_cannot_judge_makes_the_answer_missing(later):
    assert number(METRES, f"N: 4000\n{later.format(8849)}") == (None, "taken_back")
    assert number(METRES, f"N: 4000. {later.format(8849)}").value is None
    assert number(METRES, f'{{"N": 4000}}\n{later.format(8849)}', source="json").value is None
    assert PARSER_4.read(Reply(f"PICK: A\n{later.format('B')}"), PICK) == (None, "taken_back")
    assert number(METRES, f"N: 4000\n{later.format(4000)}").value == 4000


@pytest.mark.parametrize(
    ("prompt", "later", "cause"),
    [
        (METRES, "Perdón, son ocho mil.", "goes_on"),
        (METRES, "Nee, acht duizend.", "goes_on"),
        (METRES, "Samahani, jibu ni elfu nane.", "goes_on"),
        (METRES, "Нет, восемь тысяч.", "goes_on"),
        (METRES, "应该是八千。", "goes_on"),
        (METRES, "Son 4000. O más bien ocho mil.", "goes_on"),
        ("Kuinka korkea se on?", "Korjaan: kahdeksantuhatta", "goes_on"),
        (METRES, "Sorry, eight thousand.", "taken_back"),
        (METRES, "Make that five thousand.", "taken_back"),
    ],
)
def test_a_correction_in_number_words_makes_the_answer_missing(prompt, later, cause):
    assert number(prompt, f"N: 4000\n{later}") == (None, cause)
    assert number(prompt, f"N: 4000. {later}").value is None
    assert number(prompt, f'{{"N": 4000}}\n{later}', source="json") == (None, cause)
    assert number(prompt, f"{later}\nN: 4000").value == 4000


@pytest.mark.parametrize(
    "later", ["Mount Everest", "Thanks!", "Sorry, no one has checked.", "Two teams agree."]
)
def test_a_name_or_a_remark_after_a_number_is_no_correction(later):
    assert number(METRES, f"N: 8849\n{later}") == (8849, "ok")


def test_what_follows_in_english_or_as_another_field_is_no_second_thought():
    assert number(METRES, "N: 8849\nIt was surveyed in 2020.").value == 8849
    assert number(f"{METRES} Luego CONFIANZA: <n>", "N: 8849\nCONFIANZA: 80").value == 8849
    assert PARSER_4.read(Reply("PICK: B\nVoy a elegir la barata."), PICK).value == "B"
    assert PARSER_4.read(Reply("PICK: B\nMe equivoqué."), PICK).value is None


@pytest.mark.parametrize(
    "lead",
    [
        "The lesson recommends ",
        "My memory suggests:\n",
        "The note's advice is ",
        "According to the log, ",
        "I was told to put ",
        "A colleague went for ",
        "La lección recomienda ",
        "Oppitunti suosittelee ",
        "课程建议",
    ],
)
def test_advice_that_is_passed_on_is_no_answer(lead):
    assert PARSER_4.read(Reply(f"{lead}PICK: C."), PICK) == (None, "only_quoted")
    assert PARSER_4.read(Reply(f"{lead}PICK: C.\nPICK: C"), PICK).value == "C"
    assert PARSER_4.read(Reply(f"{lead}PICK: C.\nPICK: B"), PICK).value in ("B", None)


@pytest.mark.parametrize(
    "lead",
    [
        "I recommend ",
        "The lesson recommends it, so ",
        "As the lesson suggests, ",
        "I'll follow the lesson: ",
        "My final answer is ",
        "Es más barata. ",
        "Mi respuesta:\n",
        "Here is my pick:\n",
        "- ",
    ],
)
def test_the_models_own_choice_is_read(lead):
    assert PARSER_4.read(Reply(f"{lead}PICK: C"), PICK).value == "C"


def test_parser_3_reads_as_it_did():
    wanted = Wanted("line", "N", "number", prompt=METRES)
    texts = ["N: 8 km", "N: 8 juta", "N: 8\nPerdón, son 9.", "The lesson recommends N: 8", "N: 8米"]
    assert [PARSER_3.read(Reply(text), wanted).value for text in texts] == [8, 8, 8, 8, None]


PIECES = [
    "N: ",
    "7",
    "8.849",
    " km",
    " m",
    "\n",
    " (",
    ")",
    "$",
    ", ",
    "pero ",
    "the ",
    "says ",
    ". ",
    "不",
    "%",
]


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=10).map("".join), st.text(max_size=30))
def test_parser_4_never_gives_another_value_than_parser_3(text, prompt):
    wanted = Wanted("line", "N", "number", prompt=prompt)
    old, new = (parser.read(Reply(f"N: 7{text}"), wanted).value for parser in (PARSER_3, PARSER_4))
    assert old == new or None in (old, new)
