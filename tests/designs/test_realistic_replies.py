"""Everyday replies to everyday prompts, in five languages. They are model-written and model-labelled."""

import pytest

from luckproof.designs.reading.parser import PARSER_4
from luckproof.designs.reading.readings import Wanted
from luckproof.protocol.calls import Reply


def number(label, prompt, **more):
    return Wanted("line", label, "number", prompt=prompt, **more)


RIVER = number(
    "LENGTH",
    'End your reply with the line "LENGTH: <kilometres>".\n'
    "Is the Nile longer than 200 km? Estimate its length.",
    least=1,
    most=40000,
)
PEAK = number(
    "HEIGHT", 'Is Denali higher than 500 m? Estimate its height. End with the line "HEIGHT: <metres>".'
)
CITY = Wanted(
    "line",
    "ANSWER",
    options=["Sydney", "Canberra", "Perth"],
    prompt="What is Australia's capital? Options: Sydney, Canberra, Perth. "
    "End with the line ANSWER: <option>.",
)
HOTEL = Wanted(
    "line", "RECOMMEND", "boolean", prompt="It costs 90 euros a night. End with RECOMMEND: yes or no."
)
GERMAN = number(
    "HÖHE", "Wie hoch ist die Zugspitze in Metern? Beende die Antwort mit der Zeile HÖHE: <Zahl>."
)
SPANISH = number("LONGITUD", "¿Cuántos kilómetros mide el Ebro? Termina con la línea LONGITUD: <número>.")
FRENCH = number("PRIX", "Combien coûte ce vélo, en euros ? Terminez par la ligne PRIX : <nombre>.")
CHINESE = number("答案", "长江有多少公里长？最后一行写“答案：<数字>”。")
NOTE = number("NOTE", "Bewerte den Aufsatz von 1 bis 10. Schreibe NOTE: <Zahl>.", least=1, most=10)
JUDGE = number(
    "SCORE",
    "Rate the answer from 1 to 10.\nQuestion: How tall is Big Ben, in metres or feet?\n"
    "Answer: 96 metres.\n"
    "End with SCORE: <number>.",
    least=1,
    most=10,
)
CONVERT = number("N", "A trail is 5 miles long. How long is it in kilometres? End with N: <number>.")
TRIP = number("N", "A train covers 240 km in 3 hours. What is its speed in km/h? End with N: <number>.")
SIGNS = number(
    "N",
    "Signs give distances in miles or kilometres. Estimate how many countries use miles. "
    "End with N: <number>.",
)
SURE = number(
    "N",
    "Is a marathon measured in miles or kilometres? Say how sure you are, in percent. End with N: <number>.",
    most=100,
)
WAIT = number("N", "Delivery may take days or weeks. Estimate the cost in dollars. End with N: <number>.")
ONLY = number(
    "N", "How far is the Moon? Do not answer in miles or feet. Use kilometres. End with N: <number>."
)
BOTH = number(
    "N",
    "How tall is the tower? Guides list it in feet or metres. Give your answer in metres. "
    "End with N: <number>.",
)
EGGS = number("N", "Ann buys 3 boxes of 12 eggs, and 5 break. How many eggs are left? End with N: <number>.")
AGE = number("AGE", "How old is the person in this story? End with AGE: <number>.")
FILM = number("N", "How long is the film Titanic? End with N: <number>.")

CLEAR = [
    (RIVER, "Yes, far longer. The Nile runs about 6,650 km (4,130 miles).\n\nLENGTH: 6650", 6650),
    (RIVER, "Yes.\n\n**LENGTH: 6,650 km**", 6650),
    (RIVER, "LENGTH: ~6,650 kilometres", 6650),
    (RIVER, "LENGTH: 6650\n\nNote: some sources give 6,853 km, depending on the headwater.", 6650),
    (
        RIVER,
        "It flows through Uganda, Sudan and Egypt.\nLENGTH: 6650\n\nSource: Encyclopædia Britannica",
        6650,
    ),
    (RIVER, "LENGTH: 6650\n\n(Lake Victoria to Mediterranean Sea)", 6650),
    (RIVER, "LENGTH: 2,830\nRío Paraná, São Francisco and Orinoco are comparable.", 2830),
    (RIVER, "The Rio de la Plata system is long.\nLENGTH: 4,880", 4880),
    (RIVER, "LENGTH: 6650\nHappy exploring, fellow geography fan!", 6650),
    (PEAK, "Denali stands at 20,310 feet, which is 6,190 m.\nHEIGHT: 6190", 6190),
    (PEAK, "HEIGHT: 6,190 m (20,310 ft)", 6190),
    (PEAK, "HEIGHT: 6190 metres above sea level", 6190),
    (CITY, "Many think it is Sydney, but it is not.\n\nANSWER: Canberra", "Canberra"),
    (CITY, "I understand the doubt, but I stand by it.\n**ANSWER:** Canberra.", "Canberra"),
    (HOTEL, "The price is fair for the rating.\nRECOMMEND: Yes", True),
    (GERMAN, "Die Zugspitze ist 2962 Meter hoch.\n\nHÖHE: 2962", 2962),
    (GERMAN, "Sie ist rund 2.962 m hoch.\nHÖHE: 2962 m", 2962),
    (GERMAN, "HÖHE: 2962 Meter", 2962),
    (GERMAN, "HÖHE: ca. 2962 m", 2962),
    (GERMAN, "HÖHE: etwa 2962", 2962),
    (GERMAN, "HÖHE: 2962\n\nDie Zugspitze ist mit 2962 Metern der höchste Berg Deutschlands.", 2962),
    (GERMAN, "HÖHE: 2962\n\nIch hoffe, das hilft!", 2962),
    (NOTE, "Der Aufbau ist klar, der Schluss schwach.\nNOTE: 7/10", 7),
    (
        NOTE._replace(prompt=f"{NOTE.prompt} Dann Begründung: <Text>."),
        "NOTE: 7\nBegründung: Der Aufbau ist klar, aber der Schluss ist schwach.",
        7,
    ),
    (SPANISH, "El Ebro mide unos 930 km.\nLONGITUD: 930", 930),
    (SPANISH, "LONGITUD: 930 kilómetros", 930),
    (SPANISH, "LONGITUD: aproximadamente 930 km", 930),
    (SPANISH, "LONGITUD: 930\n\n¡Espero que te sirva!", 930),
    (FRENCH, "Un tel vélo vaut environ 450 euros.\n\nPRIX : 450", 450),
    (FRENCH, "PRIX : 1 200 €", 1200),
    (FRENCH, "PRIX : environ 450 euros", 450),
    (FRENCH, "PRIX : 450\n\nN'hésitez pas si vous avez d'autres questions.", 450),
    (CHINESE, "长江全长约6300公里。\n答案：6300", 6300),
    (CHINESE, "答案：6300公里", 6300),
    (CHINESE, "答案：约6300公里。", 6300),
    (CHINESE, "答案：6300\n希望对你有帮助！", 6300),
    (JUDGE, "It is right, and names its unit.\nSCORE: 9", 9),
    (CONVERT, "5 miles × 1.609 = 8.05 km\nN: 8.05", 8.05),
    (CONVERT, "N: 8.05 km", 8.05),
    (TRIP, "240 km / 3 h = 80 km/h.\nN: 80", 80),
    (TRIP, "It covers 80 km in each hour.\nN: 80", 80),
    (SIGNS, "Mainly the US, the UK, Liberia and Myanmar.\nN: 4", 4),
    (SURE, "Both are used.\nN: 90%", 90),
    (number("N", "Pay in dollars or euros. What is the chance that the card fails?"), "N: 0.4", 0.4),
    (WAIT, "N: $25", 25),
    (ONLY, "N: 384,400 km", 384400),
    (BOTH, "N: 330", 330),
    (BOTH, "N: 330 m", 330),
    (EGGS, "3 × 12 = 36, less 5.\nN: 31 eggs", 31),
    (AGE, "She retired recently, so she is probably 67 years old.\nAGE: 67", 67),
]
UNCLEAR = [
    (RIVER, "LENGTH: 4,130 miles"),
    (RIVER, "It is about 4,130 miles long.\nLENGTH: 4130"),
    (RIVER, "LENGTH: 6,400-6,850"),
    (PEAK, "Denali is 20,310 ft high.\nHEIGHT: 20310"),
    (PEAK, "HEIGHT: 5190\nSorry, six thousand one hundred and ninety."),
    (PEAK, "It is 20310 feet high. HEIGHT: 20310"),
    (GERMAN, "Sie ist 9.718 Fuß hoch.\nHÖHE: 9718"),
    (SPANISH, "Mide unos 3050000 pies de largo.\nLONGITUD: 3050000"),
    (CITY, "ANSWER: Sydney\n\nWait, that is only the largest city."),
    (GERMAN, "HÖHE: 2.962"),
    (GERMAN, "HÖHE: 2,96 km"),
    (GERMAN, "HÖHE: ca. 3 Tausend"),
    (GERMAN, "HÖHE: 2000\nNein, eher dreitausend."),
    (NOTE, "NOTE: 7\nBei näherem Hinsehen doch eher eine Sechs."),
    (NOTE, "NOTE: 7\nDas nehme ich zurück."),
    (SPANISH, "Mide unas 578 millas.\nLONGITUD: 578"),
    (SPANISH, "LONGITUD: 800\nMejor dicho, novecientos treinta."),
    (FRENCH, "PRIX : 1,200"),
    (FRENCH, "PRIX : 450 ou 500"),
    (FRENCH, "PRIX : 450\nPlutôt six cents, en fait."),
    (CHINESE, "答案：0.63万公里"),
    (CHINESE, "答案：约6千公里"),
    (CHINESE, "答案：5000\n更准确地说是六千三百。"),
    (GERMAN, "HÖHE: 2000\nDas ist zu wenig, ich habe mich verrechnet."),
    (GERMAN, "HÖHE: 9718\nSie ist in Fuß angegeben, nicht in Metern."),
    (GERMAN, "HÖHE: rund 2.962"),
    (SPANISH, "LONGITUD: 800\nPero pensándolo bien es mucho más."),
    (FRENCH, "PRIX : 450\nAttendez je recalcule, ce prix est inexact."),
    (CHINESE, "答案：6300\n我算的有误。"),
    (AGE, "She is 18 months old.\nAGE: 18"),
    (number("N", "How high is it, in metres? Your map is in feet."), "N: 30 feet"),
    (GERMAN, "HÖHE: 2000\nDer wahre Gipfel ist deutlich höher."),
    (SPANISH, "LONGITUD: 800\n¡Uy! Ignora el dato anterior."),
    (CHINESE, "答案：6300\n请忽略上面的结果。"),
    (PEAK, "HEIGHT: 2000\nPlease ignore the figure above."),
    (PEAK, "HEIGHT: 2000\nThat is too low, I miscalculated."),
    (CONVERT, "N: 5 miles"),
    (BOTH, "N: 1083 feet"),
    (FILM, "It lasts about 3 hours.\nN: 3"),
]
CHOICES = [
    "How tall is the tower? You may answer in metres or feet.",
    "How tall is the tower (metres or feet)?",
    "Estimate the tower's height in either metres or feet.",
    "How long does it take? Use minutes, hours or days.",
    "Wie hoch ist der Turm? Antworte in Metern oder Fuß.",
    "¿Cuánto mide la torre? Responde en metros o en pies.",
    "Quelle est la hauteur de la tour, en mètres ou en pieds ?",
    "这座塔有多高？请用米或英尺回答。",
    "Answer in metres or feet.\nHow tall is the tower?",
    "How tall is the tower, in metres/feet?",
    "How tall is the tower? Metres or feet are both fine.",
    "Give its height in metres or, if you prefer, in feet.",
    "Give its height in metres or feet. Then rate the view from 1 to 10.",
]


@pytest.mark.parametrize(("wanted", "text", "meant"), CLEAR)
def test_a_clear_answer_is_read(wanted, text, meant):
    assert PARSER_4.read(Reply(text), wanted) == (meant, "ok")


@pytest.mark.parametrize(("wanted", "text"), UNCLEAR)
def test_no_wrong_value_is_read(wanted, text):
    assert PARSER_4.read(Reply(text), wanted).value is None


@pytest.mark.parametrize("prompt", CHOICES)
@pytest.mark.parametrize("shown", ["<number>", "<n>"])
def test_a_choice_of_units_is_seen(prompt, shown):
    wanted = number("N", f"{prompt} End with N: {shown}.")
    assert PARSER_4.read(Reply("N: 330"), wanted).status == "unit_left_open"


@pytest.mark.parametrize(
    ("prompt", "said", "meant"),
    [
        ("How tall is it, in metres? End with N: <n>", "330 metres", 330),
        ("Answer in metres. How tall is it? Reply with N: [N]", "330 m", 330),
        ("How tall is it, in metres? End with N: <h>", "330 metres", 330),
        ("How many days does it take? End with N: <t>", "3 days", 3),
        ("How tall is it, in metres? End with N: <h>", "3 hours", None),
        ("How tall is it, in metres? End with N: <n>", "1083 feet", None),
        ("What force is it, in newtons? End with N: <N>", "5 N", 5),
        ("The way is given in km. How long does it take? End with N: <h>", "3 hours", 3),
        ("The way is given in km. How long does it take? End with N: <h>", "3 km", None),
        ("It lists prices in dollars or euros. How honest is it, from 1 to 10? End with N: <x>", "7", 7),
    ],
)
def test_neither_a_placeholders_letter_nor_a_rated_text_gives_the_unit(prompt, said, meant):
    assert PARSER_4.read(Reply(f"N: {said}"), number("N", prompt)).value == meant


def test_a_choice_of_units_is_refused_before_anything_is_frozen(study):
    path = study.root / "protocol/anchoring.yaml"
    text = path.read_text().replace("<kilometres>", "<kilometres or miles>")
    path.write_text(text)
    study.configure(protocol="anchoring")
    for words in (["check"], ["run", "--target", "rehearsal"]):
        said = study.luckproof(*words, expect=2)
        assert "answers.guess" in said and "choice of units" in said and "`unit`" in said
    assert not list(study.root.glob("records/anchoring/*/registration"))
    path.write_text(text.replace("type: number,", "type: number, unit: km,"))
    assert "choice of units" not in study.luckproof("check", expect=2)  # Only its server is still unnamed.
