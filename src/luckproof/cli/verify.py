"""`luckproof verify`: check a record, then print its results as computed again, and its strength."""

import argparse
import json
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from luckproof.cli import Command
from luckproof.errors import InputError, LuckproofError
from luckproof.pipeline.verifying.strength import NEVER_PROVED, Claim, Strength, Tell
from luckproof.protocol.calls import Json
from luckproof.protocol.protocols import POOLED
from luckproof.protocol.settings import load_settings
from luckproof.protocol.text import one_line
from luckproof.tasks.importing.import_folder import is_import

if TYPE_CHECKING:
    from luckproof.pipeline.verifying.record import Verified
    from luckproof.report.findings import Findings

REQUIREMENTS = {
    "results": "it is a finished run, not only a registration",
    "registered": "it is a confirmatory run, not a pilot, rehearsal or audit",
    "bitcoin": "its registration is timestamped in a Bitcoin block",
    "beacon": "its prompts depend on a Bitcoin block mined after its registration",
    "seal": "its seal is timestamped in a Bitcoin block",
    "deposit": "Zenodo confirms that its registration is public, which needs --online",
    "real": "its pooled results come from models, not from simulated agents or Python functions",
    "provider": "every call behind its pooled results went to the named provider's own address",
    "unamended": "no amendment was made after the first reply",
}
_JSON_KEYS = """\
keys of --json:
  verified, failure   whether nothing differs, or else the first thing that does
  unmet               the names in --require that are not met
  strength            mode, manifest, simulated, went_to (each endpoint's URLs), other_runs, amendments,
                      unchecked (files), unchecked_calls, meets (requirements), doi; and
    timestamp, beacon, seal   none, test_chain, pending, bitcoin, or confirmed (by outside sources)
    deposit                   none, other_server, late, claimed or confirmed
  results             pooled rows of estimates.csv: the confirmatory contrasts, and those beside them
  amended_results     their amended forms
  claims              every line, with its status (ok, note or detail) and text
"""


class _Checked(NamedTuple):
    strength: Strength | None = None
    """Imported results have none."""
    found: "Findings | None" = None
    """A registration alone has none."""
    audit_verdicts: Sequence[list[str]] = ()


def add_arguments(parser: Command) -> None:
    parser.reference(_JSON_KEYS)
    parser.path("path", "PATH", "a run's folder, a registration, a bundle or its archive")
    parser.flag(
        "--online", "check block headers against two public explorers, or those in LUCKPROOF_EXPLORERS"
    )
    parser.flag("--verbose", "also print details, such as failed attempts")
    parser.flag("--json", "print one JSON object instead")
    meaning = "exit 1 unless: " + "; ".join(f"{name}: {text}" for name, text in REQUIREMENTS.items())
    parser.value("--require", "NAME,...", meaning, action="extend", type=_requirements, default=[])


def _requirements(text: str) -> list[str]:
    names = [name.strip() for name in text.split(",")]
    if unknown := [name for name in names if name not in REQUIREMENTS]:
        raise argparse.ArgumentTypeError(f"{unknown[0]!r} is not one of {', '.join(REQUIREMENTS)}")
    return names


def run(arguments: argparse.Namespace) -> int:
    claims: list[Claim] = []

    def tell(claim: Claim) -> None:
        claims.append(claim)
        if not arguments.json and (arguments.verbose or claim.status != "detail"):
            status = "note" if claim.status == "detail" else claim.status
            print(f"{status:<6}{one_line(claim.text)}", flush=True)

    checked, failure = _Checked(), None
    try:
        checked = _check(arguments, tell)
    except InputError as error:
        raise InputError(one_line(str(error))) from None
    except LuckproofError as error:
        failure = one_line(str(error))
    strength, found, _ = checked
    meets = strength.meets() if strength else {"results": bool(found)}
    unmet = [name for name in dict.fromkeys(arguments.require) if not meets.get(name)]
    if arguments.json:
        verdict = {"verified": failure is None, "failure": failure, "unmet": unmet}
        told = {"claims": [claim._asdict() for claim in claims]}
        print(json.dumps(verdict | _as_json(strength, found) | told, indent=1))
    elif failure:
        print(f"FAIL  {failure}")
    else:
        _show(checked)
        for name in unmet:
            print(f"FAIL  --require {name} is not met. It asks that {REQUIREMENTS[name]}.")
    return 1 if failure or unmet else 0


def _check(arguments: argparse.Namespace, tell: Tell) -> _Checked:
    from luckproof.pipeline.verifying.record import verified
    from luckproof.pipeline.verifying.registration_checks import OutsideSources

    if is_import(arguments.path):
        from luckproof.tasks.importing.import_findings import checked_import

        return _Checked(found=checked_import(arguments.path, tell)[1])
    outside = None
    if arguments.online:
        # No folder's config is read: it may have come with the record, and name the author's own servers.
        settings = load_settings(None)
        outside = OutsideSources(settings.calendars, settings.explorers)
    with verified(arguments.path, outside, tell) as record:
        return _Checked(record.strength, record.findings, _audit_verdicts(record))


def _audit_verdicts(record: "Verified") -> list[list[str]]:
    from luckproof.pipeline.experiment import EXPLORATORY

    if record.run.mode != EXPLORATORY or not record.analysis:
        return []
    from luckproof.cli.audit_text import verdicts
    from luckproof.tasks.auditing.audit_page import recorded_result

    result = recorded_result(record.run, record.analysis, record.journals)
    return verdicts(result) if result else []


def _show(checked: _Checked) -> None:
    from luckproof.report.summary import summary_lines

    strength, found, verdicts = checked
    if found:
        print("\nThe results, computed again:")
        # The amendments are listed once, below.
        found = replace(found, facts=replace(found.facts, amendments=[]))
        for line in summary_lines(found, not strength, verdicts):
            print(f"  {one_line(line)}".rstrip())
    if not strength:
        print("\nNothing differs.")
        return
    print("\nNothing differs. How much this record shows:")
    for heading, text in strength.aspects():
        print(f"  {heading:<18}{one_line(text)}")
    print(NEVER_PROVED)


def _as_json(strength: Strength | None, found: "Findings | None") -> Json:
    from luckproof.pipeline.results import AMENDED

    if not found:
        return {"strength": strength and strength.as_json(), "results": [], "amended_results": []}
    rows = [found.results.row(contrast.name, POOLED) for contrast in found.plan.headline]
    amended = found.facts.amended.rows if found.facts.amended else []
    return {
        "strength": strength.as_json() if strength else {"mode": found.facts.mode, "meets": ["results"]},
        "results": [row | {"tier": found.tier(row["tier"])} for row in rows],
        "amended_results": [row | {"tier": AMENDED} for row in amended],
    }
