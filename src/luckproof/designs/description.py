"""A declared design in words, for the registration and the report's methods."""

import json
import math
from collections.abc import Iterator, Mapping

from luckproof.designs.answers import Answer
from luckproof.designs.design_schema import ANSWER_SOURCES
from luckproof.designs.drawing import Draw
from luckproof.designs.measures import Measure
from luckproof.designs.script import Script
from luckproof.designs.stages import DeclaredStage
from luckproof.designs.steps import Step
from luckproof.designs.worlds import Factors, Worlds
from luckproof.protocol.assumed import level
from luckproof.protocol.templates import Expression


def describe(script: Script) -> dict[str, str]:
    stages = {f"Stage {stage.name}": _stage(stage) for stage in script.stages}
    return {"Worlds": _worlds(script.worlds), **stages, "Parsing": script.parser.description}


def _worlds(worlds: Worlds) -> str:
    text = "A world is one case on which every condition is tried. "
    if worlds.source:
        columns = ", ".join(column.name for column in worlds.columns)
        text += f"There are {worlds.count:,}: rows of {worlds.source}, with the columns {columns}."
    else:
        keys = worlds.settings
        better, worse, runs = (
            "{:g} to {:g}".format(*keys[name]) for name in ("better_rate", "worse_rate", "runs")
        )
        text += (
            f"There are {worlds.count:,}, generated from the seed. Each has a task and two tools with "
            f"made-up names, with {runs} logged runs each. The better tool's success rate is {better} and "
            f"the worse one's {worse}, at least {keys['least_gap']:g} apart."
        )
    if worlds.dealt:
        text += f" The seed deals out {_factors(worlds.dealt)} between the worlds, in balance."
    return text


def _factors(factors: Factors) -> str:
    return " × ".join(f"{name} ({', '.join(map(level, levels))})" for name, levels in factors.items())


def _stage(stage: DeclaredStage) -> str:
    who = "Each endpoint answers"
    if all(step.by_factor for step in stage.steps):
        who = "It is played for each endpoint, whose rows it makes,"
    elif stage.by:
        who = f"The judge {stage.by} answers for each endpoint, without being told which,"
    combinations = math.prod(map(len, stage.factors.values()))
    cells = "once in each world"
    if stage.factors:
        which = f"{len(stage.cells):,} of the" if len(stage.cells) < combinations else "all"
        cells = f"in each world in {which} {combinations:,} combinations of {_factors(stage.factors)}"
    sentences = [f"{who} {cells}."]
    if stage.samples > 1:
        sentences.append(
            f"Each is asked {stage.samples} times, and those samples are averaged within the world."
        )
    for use in stage.uses:
        other = f", at another level of {' and '.join(use.at)} where the protocol says so" if use.at else ""
        some = "Some prompts are" if use.when else "The prompt is"
        sentences.append(f"{some} given the answer {use.answer} of the stage {use.stage.name}{other}.")
    sentences += map(_draw, stage.draws.values())
    if stage.rounds:
        until = f", or until `{stage.until.text}`" if stage.until else ""
        sentences.append(f"Each cell is played for {stage.rounds:,} rounds{until}.")
    if stage.state:
        sentences.append(f"Its state begins as {_assignments(stage.state)}.")
    for step in stage.steps:
        sentences += _step(step, has_steps=len(stage.steps) > 1)
    sentences += map(_measure, stage.measures.values())
    return " ".join(sentences)


def _draw(draw: Draw) -> str:
    what = {
        "shuffle": "a random order of",
        "choice": "a random one of",
        "sample": f"a random {draw.count} of",
        "uniform": "a random number in the range",
    }[draw.kind]
    new = f"each {', '.join(['world', *draw.per])} and sample"
    return f"The draw {draw.name} is {what} `{draw.text}`, new for {new}, and otherwise the same."


def _assignments(expressions: Mapping[str, Expression]) -> str:
    return ", ".join(f"{name} = `{expression.text}`" for name, expression in expressions.items())


def _step(step: Step, has_steps: bool) -> Iterator[str]:
    guest = f"the endpoint that the cell's {step.by_factor} names" if step.by_factor else step.by
    if has_steps or guest or step.when:
        where = f" where `{step.when.text}`" if step.when else ""
        yield f"The step {step.name} is answered{f' by {guest}' if guest else ''}{where}."
    if step.command:
        yield step.command.description
    if step.continues:
        yield f"It goes on with the {'home' if step.command else 'conversation'} of {step.continues}."
    if step.tools.templates and step.command:
        yield "It is offered tools, whose results and failures the protocol sets."
    elif step.tools.templates:
        yield "Native tools are on offer, and none is executed."
    if step.params.given:
        yield f"It sets the parameters `{json.dumps(step.params.given, ensure_ascii=False)}`."
    if step.function:
        yield "Where the protocol names a function, it answers instead."
        yield (
            "Its modules in the study folder are frozen."
            if step.code_in
            else "Its code is not in the record."
        )
    if step.enforce_schema:
        yield "The provider is asked to enforce the answer's JSON schema."
    yield from map(_answer, step.answers.values())
    if step.writes and not step.command:
        yield f"A reply that is cut off is {'used as it stands' if step.use_cut_off else 'missing'}."
    if step.ask_again:
        yield "Where no answer can be read, the model gets one reminder, and its second reply counts."
    if step.update:
        yield f"The state then becomes {_assignments(step.update)}."


def _measure(measure: Measure) -> str:
    where = f", where `{measure.when.text}`" if measure.when else ""
    when = ", at the end" if measure.at_end else ""
    return f"The measure {measure.name} is `{measure.text}`{when}{where}."


def _source(source: str, label: str) -> str:
    return ANSWER_SOURCES[source].in_words.format(label=label)


def _answer(answer: Answer) -> str:
    sentence = f"The answer {answer.name} is {_source(answer.source, answer.label)}"
    if not answer.scored:
        sentence += _valid_values(answer)
    for _, source, label in answer.instead:
        sentence += f"; in some cells it is {_source(source, label)}"
    if answer.if_missing:
        sentence += f". Where it is missing, play goes on with `{answer.if_missing.given}`"
    return f"{sentence}."


def _valid_values(answer: Answer) -> str:
    valid = {"text": "", "number": ", a number", "boolean": ", yes or no", "list": ", a list"}[answer.type]
    some = "a ranking of" if answer.ranking else "a list from" if answer.type == "list" else "one of"
    if answer.computed_options:
        valid = f", {some} that cell's options"
    elif answer.options:
        valid = f", {some} {', '.join(map(level, answer.options))}"
    elif math.isfinite(answer.least) or math.isfinite(answer.most):
        valid += f" from {answer.least:g} to {answer.most:g}"
    if answer.unit:
        given = answer.unit.given
        valid += f", in `{' or '.join(given) if isinstance(given, list) else given}`"
    if answer.no_call:
        valid += f", or `{answer.no_call}` where there is none"
    return valid
