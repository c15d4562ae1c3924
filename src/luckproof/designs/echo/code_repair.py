"""The code-repair environment. Its items are built once, and read as data from then on."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

from luckproof.designs.echo.code_problems import (
    Failure,
    Mutant,
    Problem,
    is_mbpp,
    mutants,
    read_problems,
    tidied,
)
from luckproof.designs.echo.items import Distractor, Environment, Item, items_text, read_items
from luckproof.errors import InputError
from luckproof.protocol.calls import system, user
from luckproof.protocol.draws import Draws
from luckproof.protocol.materials import Materials, TemplateFolder
from luckproof.protocol.protocols import Protocol

PROBLEMS = "worlds/echo/problems.yaml"
MBPP_CREDIT = (
    " That file has the format of MBPP (Austin et al., 2021, “Program Synthesis with Large Language "
    "Models”), which is published under CC BY 4.0. The mutants are altered copies of its solutions."
)
MUTANTS_NEEDED = 3
"""The failing mutants that a problem needs: two become an item each, and the third is their placebo."""
_MOST_TRIES = 24

Failed = tuple[Mutant, Failure]


class Prompts:
    def __init__(self, protocol: Protocol, materials: Materials) -> None:
        folder = f"{protocol.keys['prompts']}/code"
        template = TemplateFolder(materials, folder, protocol.document.where("prompts"))
        self.texts = template.texts
        self.system = template("system")
        self.task = template("task", ("task", "tests"), ("task",))
        self.action = template("action", ("code",), ("code",))
        self.error = template("error", ("traceback",), ("traceback",))
        self.abstract = template("abstract", ("exception", "in_solution"))
        self.neutral = template("neutral")
        self.success = template("success", ("tests",))


def build_items(
    problems: Sequence[Problem], count: int, prompts: Prompts, draws: Draws, skip_broken: bool
) -> list[Item]:
    """The items of `count` problems, or of all that can be used if those are fewer."""
    tasks: list[list[Item]] = []
    used = Counter[str]()
    for problem in sorted(problems, key=lambda problem: draws.digest("order", problem.id)):
        if len(tasks) == count:
            break
        try:
            problem = _working(problem)
        except InputError:
            if skip_broken:
                continue
            raise
        failed = list(islice(failing_mutants(problem, used, draws), MUTANTS_NEEDED))
        if len(failed) == MUTANTS_NEEDED:
            first, second, placebo = failed
            pairs = enumerate([(first, second), (second, first)], 1)
            tasks.append([_item(problem, number, *pair, placebo, prompts) for number, pair in pairs])
            used.update([first[0].kind, second[0].kind])
    return [item for items in tasks for item in items]


def failing_mutants(problem: Problem, used: Counter[str], draws: Draws) -> Iterator[Failed]:
    """The mutants that fail the tests: one of each kind before a second, the least `used` kinds first."""
    seen = Counter[str]()
    ranks = {}
    for mutant in sorted(mutants(problem.solution), key=lambda one: draws.digest("mutant", one.source)):
        ranks[mutant] = (seen[mutant.kind], used[mutant.kind])
        seen[mutant.kind] += 1
    for mutant in sorted(ranks, key=ranks.__getitem__)[:_MOST_TRIES]:
        if isinstance(result := run_tests(mutant.source, problem.test_program), Failure):
            yield mutant, result


def run_tests(solution: str, tests: str) -> Failure | str:
    # Not at the top: `verify` must never load what runs code, and Windows could not.
    from luckproof.designs.echo import code_running

    return code_running.run_tests(solution, tests)


def _working(problem: Problem) -> Problem:
    """The problem with its solution tidied, once that has passed the tests."""
    try:
        solution = tidied(problem.solution)
    except (SyntaxError, ValueError, RecursionError) as error:
        way_out = "Correct it, and write it under `solution: |`."
        raise InputError(f"the solution is not Python: {error}.", problem.where, way_out) from None
    result = run_tests(solution, problem.test_program)
    if result == "stopped":
        cause = "the solution exits, writes a file, or needs too much time or memory."
        raise InputError(cause, problem.where, "Make it a pure function, and its tests small.")
    if isinstance(result, Failure):
        way_out = f"Correct it, or them.\n{result.traceback}"
        raise InputError("the solution fails its tests.", problem.where, way_out)
    return replace(problem, solution=solution)


def _item(
    problem: Problem, number: int, failed: Failed, other: Failed, placebo: Failed, prompts: Prompts
) -> Item:
    mutant, failure = failed
    return Item(
        id=f"{problem.id}/{number}",
        task=problem.id,
        messages=(system(prompts.system()), user(prompts.task(task=problem.task, tests=problem.tests))),
        failed_action=prompts.action(code=mutant.source),
        error=prompts.error(traceback=failure.traceback),
        neutral=prompts.neutral(),
        success=prompts.success(tests=problem.tests),
        abstract=prompts.abstract(exception=failure.exception, in_solution=failure.in_solution),
        correct_action=prompts.action(code=problem.solution),
        distractors=(
            Distractor(prompts.action(code=placebo[0].source), prompts.error(traceback=placebo[1].traceback)),
            Distractor(prompts.action(code=other[0].source)),
        ),
        kind=mutant.kind,
    )


def load(protocol: Protocol, materials: Materials, draws: Draws) -> Environment:
    """Loads the code-repair items. They follow the protocol's own seed, so `draws` is not used."""
    source = protocol.keys.get("ingredients", PROBLEMS)
    problems = materials.text(source, protocol.document.where("ingredients"))
    count, seed = protocol.keys["worlds"]["count"], protocol.seed
    prompts = Prompts(protocol, materials)

    def build() -> str:
        if not protocol.keys.get("replicates", {}).get("trusted", True):
            raise InputError(
                f"building items would run the code in {source}, which comes from a record. Nothing was run.",
                protocol.document.where("replicates", "trusted"),
                "Read it, and if you trust it, set this key to true.",
            )
        if is_mbpp(source) and not protocol.keys.get("trust_ingredients"):
            raise InputError(
                f"building items would run the code in {source}, and not in a sandbox. Nothing was run.",
                protocol.document.where("ingredients"),
                "If you trust where that file came from, add `trust_ingredients: true`.",
            )
        given = read_problems(problems, source)
        items = build_items(given, count, prompts, Draws(seed), skip_broken=is_mbpp(source))
        if (usable := len({item.task for item in items})) < count:
            raise InputError(
                f"{source} gives at most {usable} tasks. It has {len(given)} problems, and each must pass "
                f"its tests and have {MUTANTS_NEEDED} mutants that fail.",
                protocol.document.where("worlds", "count"),
                "Lower the count, or add problems.",
            )
        return items_text(items)

    # The recipe names the file in every record, so it holds nothing that a later release could change.
    recipe = {"seed": seed, "count": count, "problems": problems, "prompts": prompts.texts}
    path, text = materials.built("code", recipe, build)
    items = read_items(text, path)
    description = (
        f"Code repair, on problems from {source}. The right action is a "
        "solution that passes its tests. A wrong action differs from it by one edit, and was run: its error "
        "is the interpreter's. Mutants that pass, exit, or meet a limit of time or memory are left out. No "
        f"code that a model writes is run. The items were built before freezing, and are frozen in {path}."
    )
    return Environment(items, description + (MBPP_CREDIT if is_mbpp(source) else ""), fixed=True)
