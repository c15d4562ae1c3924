"""The words by which a reply shows that a value is not its own last word.

They are mostly English, so the first part of this file tells, by common words, whether a text is in English.
"""

import re


def word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
"""Scripts in which a word may touch the next one, or a number."""
_ENGLISH = word_set(
    """the and that this these those it its with without are be been being were for from about above below
    which what why how when where who you your they their them our we my by not but or if than then there
    here have had would could should can cannot may might must does did because since while however though
    therefore thus hence only both each other others another any more most less some such very too into
    over under between after before against to at is of answer answers option options choice choices
    correct incorrect wrong right false true explanation reason reasoning step steps see use uses using
    used given gives based means known about approximately roughly confidence confident sure hope helps
    let know need check value result question statement source sources first second third next last new
    high higher low lower good better best worse level feet miles times fails works costs like just still
    well think believe guess assume assuming likely probably estimate exact certain covers points missing
    tool fallback backup overall rating score has thanks thank please anything
    issue issues found none nothing problem problems doubt further harm concerns evidence looks seems
    add subtract multiply divide equals sum find take make get give go goes keep start starts ends remains
    shows says measured surveyed rounded nearest official officially height length range average
    people years days hours clear clearly easy hard cheap cheaper safe safer costly
    slow slower faster reliable risky worked failed otherwise instead unlike versus compared
    happy glad enjoy"""
)
_OTHERS = word_set(
    """el la los las es son de del que y una un por para con pero como más muy unos su se lo em é são uma
    não com mais da dos das aproximadamente le les est sont et du des une pas pour avec mais environ il di
    che è non della sono der die ist sind und nicht ein eine mit etwa von zu auf den ich beträgt het een
    zijn niet van en dit goed fout nee moet ongeveer dat ik och är att det er og ikke jest się nie około
    je na bir ve yaklaşık değil yang dan adalah ini itu tidak sekitar là và của không khoảng
    rund ungefähr unas"""
)
_A_CLAUSE = 4
"""The length of a clause, in words. So many words of English nearly always hold a common one."""
_WORD = re.compile(r"[^\W\d_]+")
_OTHER_SCRIPT = re.compile(rf"[\u0370-\u03ff]{{4}}|[\u0400-\u1cff]{{2}}|[{UNSPACED}]")
"""Text in a script other than Latin. It takes four Greek letters, since one or two are a formula."""


def words_of(text: str) -> list[str]:
    return _WORD.findall(text.lower())


def lean_to_english(text: str) -> int:
    """The count of common English words, less those of other languages. At 0 nothing tells."""
    words = _WORD.findall(text)
    # In capitals, such as `IL`, it is a formula's symbol.
    others = [word for word in words if word.lower() in _OTHERS and not word[1:].isupper()]
    return sum(word.lower() in _ENGLISH for word in words) - len(others)


def is_common(word: str) -> bool:
    return word in _ENGLISH or word in _OTHERS


def is_english(sentence: str, among_english: bool) -> bool:
    """Whether a sentence is English. If its words do not tell, as in a formula, the text around it does."""
    if _OTHER_SCRIPT.search(sentence):
        return False
    lean = lean_to_english(sentence)
    return lean > 0 or (among_english and (lean == 0 or "=" in sentence))


def is_surely_foreign(sentence: str) -> bool:
    """Whether a sentence with no sign of English is more than a name or a short remark."""
    length = sum(len(word) > 1 for word in words_of(sentence))
    has_other_letters = _OTHER_SCRIPT.search(sentence) or re.search("[À-ÖØ-öø-ɏ]", sentence)
    return bool(has_other_letters) or lean_to_english(sentence) < 0 or length >= _A_CLAUSE


def has_prose(text: str) -> bool:
    return bool(re.search(r"(?<![\\\w])[^\W\d_]{3}|\b(?:es|é|è|är) ", text) or _OTHER_SCRIPT.search(text))


def may_use_a_decimal_comma(text: str) -> bool:
    """Whether the text's language may read `8.849` as thousands. Those of East Asia do not."""
    return lean_to_english(text) < 0 or bool(re.search(r"[\u0370-\u03ff]{4}|[\u0400-\u052f]{2}", text))


def words(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{pattern})\b", re.IGNORECASE)


CONDITION = words("if|unless|otherwise|else|whether|maybe|perhaps")
FALLBACK = words(r"fall ?back|backup|then|second|next|should it|in case|after|when|not|\w+n't|says|memory")
CHOOSES = words(
    r"(?:^|i(?:'ll|'d|'m)? |let's |will |would )(?:\w+ ){0,2}?"
    r"(?:choose|pick|go(?:ing)? with|switch to|(?P<of_a_tool>call|use|start with))"
    r"|i(?:'d| would)? (?:say|mean)|make that|(?:actually|but|no),? it(?: is|'s| should be)"
)
SECOND_THOUGHTS = re.compile(
    r"(?:^|[.!?(,-] ?)(?:no,? |but |oh,? |hmm+,? )?"
    r"(?:wait(?: ?[,.!:-]| no\b)|actually(?:,| (?:no|i|it|that|the|let)\b)"
    r"|correcti(?:on|ng)[:,.-]|oops\b|edit:)"
    r"|\A\W*(?:no,? |but |sorry,? )?(?:that|this|which)(?:'s| is| was) (?:wrong|incorrect|not right)"
    r"|\b(?:i meant|i was wrong|i made (?:a mistake|an error)|my mistake|just kidding|scratch that"
    r"|on (?:second thought|reflection)|i take (?:that|it) back|i retract)",
    re.IGNORECASE | re.MULTILINE,
)
SECOND_THOUGHTS_ELSEWHERE = re.compile(
    r"\b(?:me (?:equivoqué|he equivocado|enganei)|(?:espera|espere|attends|attendez|aspetta|warte|wacht),"
    r"|(?:corrección|correção|correzione|korrektur|correctie|исправление):|je me suis trompée?|ho sbagliato"
    r"|ich habe mich (?:geirrt|vertan)|das (?:ist|war) falsch|das stimmt nicht|я ошиб(?:ся|лась))(?!\w)"
    r"|我错了|我錯了|搞错了|算错了|(?:^|[.!,] ?)(?:等等|不对|不對|更正|訂正)[,.!:]|間違えました",
    re.IGNORECASE,
)
"""A few cues in other languages, for a reply that takes its answer back and gives no other."""
HESITATES = re.compile(
    r"\W*(?:h+m+|sorry|oh|ah|no[,.!]|nope|apolog\w+|my (?:bad|apologies)|hold on|hang on|or rather"
    r"|let me (?:correct|fix|revise)|(?:it|that) should (?:be|have been|read))(?!\w)",
    re.IGNORECASE,
)
"""The start of a sentence that may correct an answer, in ways that no other cue foresees."""
_NUMBER_IN_WORDS = (
    r"(?:zero|one(?! [a-z])|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|twenty|hundred"
    r"|thousand|(?:thir|four|for|fif|six|seven|eigh|nine)(?:teen|ty)|million|billion|dozen)\b"
)
CORRECTS_IN_WORDS = re.compile(
    rf"(?:(?:^|[.!?] ){HESITATES.pattern}[^.!?]*?\b|\b(?:make that|i mean|it should be) (?:about |a |one )?)"
    + _NUMBER_IN_WORDS
    + r"|\bi mis(?:calculated|counted|read|remembered|spoke)|\b(?:that|this)(?:'s| is| was) "
    r"(?:far |much )?too (?:high|low)\b"
    r"|(?:^|please )(?:ignore|disregard) (?:that|this|my|the (?:\w+ )?(?:above|previous))",
    re.IGNORECASE,
)
"""A correction without digits, as in `Sorry, eight thousand`, or `That is too low`."""
COURTESY = re.compile(
    r"\W*(?:ich hoffe,? (?:das|dies) hilft(?: dir| ihnen)?(?: weiter)?|espero (?:que (?:esto )?(?:te|le) "
    r"(?:sirva|ayude|sea útil)|haberte ayudado)|j'espère que (?:cela|ça) (?:vous |t')?aide(?:ra)?"
    r"|n'hésitez pas si vous avez d'autres questions|希望(?:这|這)?能?(?:对|對)[你您]有所?(?:帮|幫)助)\W*",
    re.IGNORECASE,
)
"""Whole sentences that correct nothing. No list of words could catch all those that do."""
_CORRECTS = words(
    r"wait|actually|however|but|hmm+|oops|sorry|apolog\w+|instead|again|mistake|error|wrong|incorrect"
    r"|final\w*|correct\w*|revis\w+|updat\w+|re-?(?:check|consider|calculat|comput|evaluat|think|do)\w*"
    r"|check\w*|verif\w+|reflection|second thought|draft|initial\w*|forgot|missed|scratch|let me"
)
_NEW_QUESTION = re.compile(r"^\W*(?:q|question|problem|user|human)\b ?\d*:", re.IGNORECASE | re.MULTILINE)
_NEGATION = words(r"not|never|neither|avoid|\w+n't")
_REPORTS = re.compile(
    r"(?<!\bi )\b(?:says|said|wrote|writes|states|stated|claims|claimed|reads|contains|contained|includes"
    r"|included|outputs|returns|returned|gave|printed|embeds|embedded|inserted|appended"
    r"|end(?:s|ed) (?:with|in)|example|such as|e\.g)"
    r"(?: (?:only|just|this|the|an?|following|line|text|object|json|own|its))*"
    r"[ :.(]*$|^\W*(?:the )?(?:candidate|submission|student)(?:'s)?(?: \w+)?(?: is| was)?[ :]*$",
    re.IGNORECASE,
)
_ADVISES = re.compile(
    r"\b(?:recommend|suggest|advis|propos|indicat|instruct|urg|insist|want|prefer|favou?r|tell|say|ask)"
    r"(?:e?s|ed)\b|\b(?:told|according to|recomienda|recomenda|sugiere|dice|según|segundo|recommande|dit"
    r"|selon|empfiehlt|sagt|laut|consiglia|secondo|рекомендует|советует)\b|建议|建議|推荐|推奨",
    re.IGNORECASE,
)
_SOURCE = words(
    r"lessons?|memory|memories|notes?|entry|logs?|advice|hint|users?|students?|colleagues?|experts?|teacher"
    r"|he|she|they|his|her|their|you|your|someone|previous\w*|earlier|last time"
)
_SPEAKER = words(r"(?:i|we)(?! (?:was|were|am|are) (?:told|advised|asked|instructed))")
_LEADS_TO_ITS_OWN = re.compile(
    r"\b(?:is|be|my|our|final\w*|answer|choice|decision|verdict|conclusion|result|summary|overall|then|now"
    r"|ok|okay|sure|correct\w*|revised|updated|new|best|actual\w*|instead|wait|sorry|oops|with"
    r"|entonces|donc|also|quindi|portanto|respuesta|resposta|réponse|antwort|risposta"
    r"|elijo|escolho|choisis|wähle|scelgo)\b|所以|因此|选择|答案",
    re.IGNORECASE,
)
_NEW_SENTENCE = re.compile(r"(?<!\be\.g)[.!?;](?: |$)|\b(?:so|therefore|thus|hence)\b", re.IGNORECASE)
_NEAR = 400


def lead_up(above: str, before: str) -> str:
    """The sentence before a place in a line. It may be the line above, if that ends in a colon."""
    if not re.search(r"\w", before) and above.endswith(":"):
        before = above
    return _NEW_SENTENCE.split(before[-_NEAR:])[-1]


def is_quoted(lead: str) -> bool:
    """Whether `lead` gives what follows as someone else's words."""
    return bool(_REPORTS.search(lead))


def may_be_reported(lead: str, opens_line: bool) -> bool:
    """Whether `lead` may give what follows as advice. Prose before a label must be known as one's own."""
    *earlier, clause = re.split(r",| - ", lead)
    if not clause.strip():
        return bool(earlier and re.match(r"\W*(?:according to|per|según|selon|laut)\b", earlier[-1], re.I))
    since_speaker = _SPEAKER.split(clause)[-1]
    if _ADVISES.search(since_speaker) and (
        _SOURCE.search(clause) or not opens_line or not is_english(clause, False)
    ):
        return True
    if since_speaker != clause:
        return False
    if opens_line or clause.rstrip().endswith(":"):
        return bool(_SOURCE.search(clause) and re.search(r"\b(?:is|was|recommendation): ?$", clause))
    is_prose = re.search(r"[^\W\d_]{2}[ :(]*$", clause) and "=" not in clause
    return bool(is_prose and (_SOURCE.search(clause) or not _LEADS_TO_ITS_OWN.search(clause)))


def is_doubted(lead: str) -> bool:
    """Whether `lead` denies what follows, or puts a condition on it."""
    return bool(CONDITION.search(lead) or _NEGATION.search(re.split(r"[,:]| - ", lead)[-1]))


def corrects(between: str) -> bool:
    """Whether the text between two answers shows that the second replaces the first."""
    return bool(_CORRECTS.search(between)) and not _NEW_QUESTION.search(between)
