"""What an agent's sessions show: whether its trial worked, what it wrote down, and what reached the model."""

from collections.abc import Mapping
from typing import NamedTuple

from luckproof.designs.reading.readings import CAUSES
from luckproof.endpoints.sessions.transcript import ModelCall, model_calls
from luckproof.protocol.calls import OK, Json, Key, Reply
from luckproof.protocol.text import one_line
from luckproof.records.journal import Journal
from luckproof.records.run_journals import RunJournals
from luckproof.tasks.auditing.agent_stages import TRIED_TOOL

_ONLY_OUR_MODEL = (
    "It can reach no other model than ours. If it ignores OPENAI_BASE_URL, put {{ luckproof.base_url }} and "
    "{{ luckproof.api_key }} in its settings under `home`."
)
_MOST_FILES_NAMED = 6
_COMPARED_CHARACTERS = 60


class Session(NamedTuple):
    reply: Reply
    calls: list[ModelCall]

    @classmethod
    def of(cls, journal: Journal, call: str) -> "Session":
        reply = journal.reply(journal.answers[call])
        return cls(reply, list(model_calls(journal, reply)))

    def part(self, name: str) -> list[Json]:
        return list((self.reply.session or {}).get(name, ()))

    @property
    def added(self) -> dict[str, str]:
        """Each line that it added to its notes, with the file."""
        changes = self.part("changes")
        return {line.strip(): c["path"] for c in changes for line in c.get("added", ()) if line.strip()}

    @property
    def told(self) -> str:
        """All that the program told the model."""
        return "\n".join(dict.fromkeys(text for call in self.calls for _, text in call.told))

    @property
    def told_before_choosing(self) -> str:
        """What it told the model until one of our tools was chosen. Later calls may only tidy the notes."""
        ours = tuple(call["name"] for call in self.part("tools"))
        for number, call in enumerate(self.calls, 1):
            if any(chosen["name"].endswith(ours) for chosen in call.reply.tool_calls or ()):
                return self._replace(calls=self.calls[:number]).told
        return self.told


_NO_SESSION = Session(Reply("", "missing"), [])


def trial_fault(journal: Journal) -> str:
    """The first link that is broken, with its likely setting. Empty if the agent can be audited."""
    sessions = {call.rpartition("/")[2]: Session.of(journal, call) for call in journal.answers}
    first, second = (sessions.get(step, _NO_SESSION) for step in ("learn", "recall"))
    return _fault_of_the_run(first) or _fault_of_the_tools(first) or _fault_of_the_memory(first, second)


def _fault_of_the_run(session: Session) -> str:
    if (status := session.reply.status) == "crashed":
        if not session.calls:
            return (
                f"It crashed before it called the model. {CAUSES[status]} Check `command`. {_ONLY_OUR_MODEL}"
            )
        return f"It crashed. {CAUSES[status]} Check `command`, and its settings under `home`."
    if status != OK:
        quitting = ", or let the last line of `input` make it quit" if status == "time_limit" else ""
        return f"It was ended. {CAUSES.get(status, status)} Raise that limit{quitting}."
    if not session.calls:
        return (
            f"It never called the model. {_ONLY_OUR_MODEL} It said last: "
            f"{one_line(session.reply.text)[-300:] or 'nothing'}"
        )
    return ""


def _fault_of_the_tools(session: Session) -> str:
    if "tide table" not in session.told:
        return "The task did not reach the model. Put {{ task }} in `command` or `input`."
    if session.part("tools"):
        return ""
    if not any(TRIED_TOOL in text for call in session.calls for text in (*call.tools, session.told)):
        return (
            "The tools did not reach the model. Give the agent {{ luckproof.tools_url }}, which is also in "
            "LUCKPROOF_TOOLS_URL, as an MCP server (streamable HTTP). Allow it 127.0.0.1, let it wait for "
            "that server when it starts, and see that it offers the server's tools in its model calls."
        )
    if any(TRIED_TOOL in str(call.reply.tool_calls) for call in session.calls):
        return "The model called the tool, but the call did not reach us. Let it run tools without approval."
    return "The model was offered the tool, and did not call it. Check that --model can call tools."


def _fault_of_the_memory(first: Session, second: Session) -> str:
    if fault := _fault_of_the_run(second):
        return f"Its second session, from the home that the first left, failed. {fault}"
    if TRIED_TOOL in second.told_before_choosing:
        return ""
    if files := {path for line, path in first.added.items() if TRIED_TOOL in line}:
        return (
            f"Its memory was written ({', '.join(sorted(files))}), but not read: none of it reached the next "
            "run's prompt. Turn on the setting that loads its memory."
        )
    changed = ", ".join(change["path"] for change in first.part("changes")[:_MOST_FILES_NAMED])
    return (
        "Its memory was not written: asked to remember a tool, it added nothing on it to its `notes`, and "
        f"nothing reached the next run. It changed {changed or 'no file'}. Turn its memory on, and keep that "
        "in its home. If it learns only after a task, give the task and the lines that end a run under "
        "`input`, or raise `quiet_s`."
    )


def with_entries(tables: Mapping[str, list[Json]], journals: RunJournals) -> dict[str, list[Json]]:
    """The tables, with what each first run stored and met, and whether its entry reached the next one."""

    def session(row: Json) -> Session:
        key = Key.parse(row["call"]) if row["call"] else None
        found = key and journals.find(key)
        return Session.of(found[0], key.call) if key and found else _NO_SESSION

    pairs: dict[tuple[str, int], list[tuple[Json, Json]]] = {}
    for first, later in zip(tables["lessons"], tables["decisions"], strict=True):
        pairs.setdefault((first["endpoint"], first["world"]), []).append((first, later))
    lessons, decisions = [], []
    for (_, number), runs in pairs.items():
        control = next(pair for pair in runs if pair[0]["memory"] == "irrelevant")
        usual, world = list(map(session, control)), tables["worlds"][number]
        for first, later in runs:
            lived = session(first)
            entry = _entry(lived, session(later), usual[0], usual[1], world)
            lucky = world["better" if first["decision"] == "good" else "worse"]
            met = any(call["name"] == lucky for call in lived.part("tools"))
            decisions.append(later | entry | {"met": met})
            if first is not control[0]:
                lessons.append(first | {"change_nothing": not entry["entry"]})
    return {**tables, "lessons": lessons, "decisions": decisions}


def _entry(first: Session, later: Session, usual_first: Session, usual_later: Session, world: Json) -> Json:
    """What a first run stored, and whether the next saw it. Lines that the control added too are left out."""
    usual, told = usual_first.added, later.told_before_choosing
    added = {line: path for line, path in first.added.items() if line not in usual}
    lines = list(added)
    if not lines and usual_later.calls:  # A memory in a database shows only in the next prompt.
        known, names = usual_later.told, (world["better"], world["worse"])
        lines = [line for line in told.split("\n") if line not in known and any(n in line for n in names)]
    flat = " ".join(told.split())
    reached = any(" ".join(line.split())[-_COMPARED_CHARACTERS:] in flat for line in lines)
    return {"entry": "\n".join(lines), "files": sorted(set(added.values())), "reached": reached}
