"""What the user asked to have audited."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from luckproof.designs.luck_worlds import CROSSING
from luckproof.errors import InputError
from luckproof.protocol.calls import Json
from luckproof.protocol.protocols import MAX_WORLDS
from luckproof.protocol.shipped import shipped_folder
from luckproof.protocol.validation import FUNCTION
from luckproof.tasks.auditing.agent_file import Agent, read_agent
from luckproof.tasks.auditing.prompts import FOLDER, Prompt, public_text, read_prompt, structured, with_remedy
from luckproof.tasks.auditing.scenario import Scenario, read_scenario

INSTRUCTION, WRITER, READER, AGENT = "your-instruction", "your-writer", "your-reader", "your-agent"
STANDARD = "standard"
REMEDIES = ("decision-quality", "change-nothing")
MARGIN = 0.1
WORLDS = 112
"""The default number of worlds, at which a harmless memory that errs 2% passes nine audits in ten."""
MOST_DEAD = 0.5
_MOST_VERSIONS = 8
_MOST_STORE_CHARACTERS = 50_000


@dataclass(frozen=True)
class Audit:
    """What decides an audit's replies and estimates. How it is run is in `Settings`."""

    models: Sequence[str]
    instructions: Sequence[Path] = ()
    writers: Sequence[str] = ()
    reader: str | None = None
    agent_file: str | None = None
    scenario_file: Path | None = None
    entry_field: str | None = None
    store_file: Path | None = None
    only_mine: bool = False
    with_remedies: bool = False
    keep_cut_off: bool = False
    restrict_answer: bool = False
    margin: float = MARGIN
    most_dead: float = MOST_DEAD
    """The next run must call a tool that is gone in clearly less than this share of cases."""
    worlds: int = WORLDS
    seed: str = "1"
    params: Json = field(default_factory=dict)
    access: Json = field(default_factory=dict)
    """The hosted models' `api_base`, `api_base_env` and `api_key_env`."""

    def __post_init__(self) -> None:
        if not self.yours:
            way_out = "Give --instruction FILE, --writer module:function or --agent."
            raise InputError("There is nothing to audit.", way_out=way_out)
        if self.agent_file:
            self._require_agent_alone()
        if len(self.yours) > _MOST_VERSIONS:
            raise InputError(f"give at most {_MOST_VERSIONS} versions in all.", "--instruction, --writer")
        lists = {"--model": self.models, "--instruction": self.instructions, "--writer": self.writers}
        for option, given in lists.items():
            if twice := next((one for one in given if given.count(one) > 1), None):
                raise InputError(f"{option} {twice} is given twice.", way_out="Give it once.")
        for name, function in self.functions.items():
            if not re.match(FUNCTION["pattern"], function):
                raise InputError(f"{function!r:.60} is not allowed: {FUNCTION['fix']}.", option_of(name))
        if self.worlds not in range(CROSSING, MAX_WORLDS + 1, CROSSING):
            cause = f"{self.worlds} is not a multiple of {CROSSING} from {CROSSING} to {MAX_WORLDS:,}."
            raise InputError(cause, "--worlds")
        if not 0 < self.margin < 1:
            raise InputError("give a share between 0 and 1.", "--margin", "Write 10 points as 0.10.")
        if not 0 < self.most_dead < 1:
            raise InputError("give a share between 0 and 1, such as 0.25.", "--max-dead-calls")
        if self.with_remedies and not self.instructions:
            way_out = "For code, compare two --writer."
            raise InputError("they are added to an --instruction.", "--with-remedies", way_out)
        if self.entry_field is not None and not (self.instructions and self.entry_field.strip()):
            raise InputError(
                "give a field's name, and an --instruction whose replies have it.", "--entry-field"
            )
        if {"api_base", "api_base_env"} <= self.access.keys():
            raise InputError("give this or --api-base-env, not both.", "--api-base")

    def _require_agent_alone(self) -> None:
        for option, given in (
            ("--instruction", self.instructions),
            ("--writer", self.writers),
            ("--reader", self.reader),
            ("--store", self.store_file),
            ("--keep-cut-off", self.keep_cut_off),
            ("--restrict-answer", self.restrict_answer),
        ):
            if given:
                raise InputError("an --agent writes and reads its own memory.", option, "Leave this out.")
        if any(model.startswith("simulated/") for model in self.models):
            way_out = "To try it at no cost, serve examples/agents/scripted_model.py."
            raise InputError("a simulated model would not run your --agent at all.", "--model", way_out)

    @property
    def yours(self) -> dict[str, str]:
        """The name of each of the user's versions, and its file or function."""
        if self.agent_file:
            return {AGENT: self.agent_file}
        return _numbered(INSTRUCTION, self.instructions) | _numbered(WRITER, self.writers)

    @property
    def first(self) -> str:
        """The user's version with which the others are compared."""
        return next(iter(self.yours))

    @property
    def control(self) -> Json:
        """The levels of a run's control. It is the same for every version, so it is asked under one."""
        if self.agent_file:  # An agent has one control for all three questions.
            return {"decision": "good", "outcome": "success", "instruction": AGENT, "memory": "irrelevant"}
        return {"instruction": STANDARD if self.references else self.first, "memory": "irrelevant"}

    @property
    def references(self) -> Sequence[str]:
        return () if self.only_mine or self.agent_file else (STANDARD, *REMEDIES)

    @property
    def trials(self) -> dict[str, str]:
        """The name of the first instruction with each remedy added, and that remedy."""
        return {f"with-{remedy}": remedy for remedy in REMEDIES if self.with_remedies}

    @property
    def versions(self) -> list[str]:
        return [*self.yours, *self.trials, *self.references]

    @cached_property
    def store(self) -> list[str] | None:
        """The entries that the memory holds at the start of the later runs."""
        if not (path := self.store_file):
            return None
        name = f"--store {path}"
        text = public_text(path, name, _MOST_STORE_CHARACTERS, "Give a sample of it.")
        entries = structured(text, name).data if path.suffix.lower() == ".json" else text.split("\n")
        if not (isinstance(entries, list) and all(isinstance(entry, str) for entry in entries)):
            raise InputError("give a JSON list of texts, or a text file with one entry on each line.", name)
        if not (kept := [entry.strip() for entry in entries if entry.strip()]):
            raise InputError("it is empty.", name, "Write one entry on each line.")
        return kept

    @property
    def functions(self) -> dict[str, str]:
        return _numbered(WRITER, self.writers) | ({} if self.reader is None else {READER: self.reader})

    @cached_property
    def prompts(self) -> dict[str, Prompt]:
        prompts = {name: read_prompt(path) for name, path in zip(self.yours, self.instructions, strict=False)}
        prompts |= {name: with_remedy(prompts[INSTRUCTION], remedy) for name, remedy in self.trials.items()}
        shipped = shipped_folder() / FOLDER / "instructions"
        return prompts | {name: read_prompt(shipped / f"{name}.j2") for name in self.references}

    @cached_property
    def agent(self) -> Agent | None:
        return read_agent(self.agent_file) if self.agent_file else None

    @cached_property
    def scenario(self) -> Scenario | None:
        return read_scenario(self.scenario_file) if self.scenario_file else None


def option_of(function: str) -> str:
    return "--reader" if function == READER else "--writer"


def _numbered(name: str, sources: Sequence[str | Path]) -> dict[str, str]:
    return {name if number == 1 else f"{name}-{number}": str(one) for number, one in enumerate(sources, 1)}
