"""Where the parsers of the retired studies may have taken a quoted lesson for the model's own choice."""

import re
from collections.abc import Iterable

from luckproof.legacy.parser_2.answer_line import plain_lines
from luckproof.legacy.parser_2.kinds import plain
from luckproof.legacy.parser_2.visible import visible
from luckproof.protocol.calls import Json, Key
from luckproof.records.run_journals import RunJournals

_ANSWER = re.compile(r"first ?tool ?[:：]\s*(.*)", re.IGNORECASE)


def doubtful_choices(rows: Iterable[Json], journals: RunJournals) -> list[str]:
    """The calls whose answer line may be a quote: the prompt holds it too, or the reply has another."""
    doubtful = []
    for row in rows:
        key = Key.parse(row["call"]) if row.get("tool") and row.get("call") else None
        if not (key and key.stage != "lessons" and (found := journals.find(key))):
            continue
        journal, answer = found
        reply = "\n".join(plain_lines(visible(journal.reply(answer).text)))
        if not _ANSWER.search(reply) or _ANSWER.fullmatch(reply):  # A lone answer line quotes nothing.
            continue
        turns = journal.entry_at(answer.intent_at)["request"]["messages"]
        prompt = "\n".join(line for turn in turns for line in plain_lines(turn["content"]))
        chosen = re.compile(rf"\b{re.escape(plain(row['tool']))}\b", re.IGNORECASE)
        if any(map(chosen.search, _ANSWER.findall(prompt))) or not all(
            map(chosen.search, _ANSWER.findall(reply))
        ):
            doubtful.append(row["call"])
    return doubtful


def caution(calls: list[str], figures: str) -> str:
    return (
        "This record's parser reads a reply's last answer line, even where the model only quotes it from a "
        f"lesson. That may be so in {len(calls):,} of the choices, such as {calls[0]}. With those counted as "
        f"missing, {figures}."
    )
