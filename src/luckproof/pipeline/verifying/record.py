"""Check a record from its frozen files to its estimates. Nothing in it is run or changed."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from luckproof.analysis.plan.terms import Validation
from luckproof.designs.label_questions import Question
from luckproof.errors import InputError, RecordError
from luckproof.pipeline.amending.differences import amendments_of
from luckproof.pipeline.amending.registered import Analysis
from luckproof.pipeline.describing.run_facts import facts_of
from luckproof.pipeline.results import analyse, fit_as_registered, rows_to_store
from luckproof.pipeline.runs.record_files import AS_REGISTERED, REPORT
from luckproof.pipeline.runs.replay import Replay
from luckproof.pipeline.runs.run import Run, open_run
from luckproof.pipeline.runs.run_labels import questions_of, seal_hash
from luckproof.pipeline.verifying import stored_checks
from luckproof.pipeline.verifying.call_checks import Inspection, check_calls, check_seal
from luckproof.pipeline.verifying.registration_checks import (
    OutsideSources,
    against_first_call,
    check_registration,
    check_timestamp,
)
from luckproof.pipeline.verifying.strength import Claim, Strength, Tell
from luckproof.records.bundle import Opened, open_record
from luckproof.records.label_files import label_paths, read_sheets, require_linked
from luckproof.records.registration.bitcoin import Chain, Explorers
from luckproof.records.registration.gate import is_confirmatory
from luckproof.records.run_journals import RunJournals, journal_paths
from luckproof.report.findings import Findings


@dataclass(frozen=True)
class Verified:
    """A record in which nothing differs. Its folder lasts only while the record is open."""

    run: Run
    journals: RunJournals
    strength: Strength
    analysis: Analysis | None = None
    """The analysis as computed again. A registration alone has none, and no findings either."""
    findings: Findings | None = None

    def finished(self, path: Path) -> tuple[Analysis, Findings]:
        if self.analysis is None or self.findings is None:
            way_out = "Give a finished run's folder, or its bundle."
            raise InputError(f"{path} is a registration only.", way_out=way_out)
        return self.analysis, self.findings


def verify(path: Path, outside: OutsideSources | None = None) -> list[Claim]:
    """Checks a record, and returns the claims. Raises at the first thing that differs."""
    claims: list[Claim] = []
    with verified(path, outside, claims.append):
        return claims


@contextmanager
def verified(
    path: Path, outside: OutsideSources | None = None, tell: Tell = lambda claim: None
) -> Iterator[Verified]:
    if outside:
        Explorers(outside.explorers, Chain()).require_enough()
    with open_record(path) as record:
        yield check_record(record, outside, tell)


def check_record(
    record: Opened, outside: OutsideSources | None = None, tell: Tell = lambda claim: None
) -> Verified:
    bundled = record.bagged_files is not None
    if bundled:
        tell(Claim("ok", f"The bundle's {record.bagged_files} files match its checksums."))
    try:
        run = open_run(record.folder)
        strength = check_registration(run, outside, tell)
        has_results = any((run.folder / name).exists() for name in ("seals", "estimates.csv", REPORT))
        if bundled or has_results or journal_paths(run.folder):
            return _check_run(run, strength, outside, bundled, tell)
        tell(Claim("note", "This is a registration only. No call or result was checked."))
        stored_checks.unchecked_files(run, bundled=False, finished=False, tell=tell)
        journals = RunJournals(run.folder)
        return Verified(run, journals, replace(strength, amendments=amendments_of(run, journals)))
    except InputError as error:
        raise RecordError(f"The frozen files do not make a study: {error}") from None
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError, RecursionError) as error:
        # Whoever made the record chose every value in it.
        raise RecordError(
            f"The check stopped on a value that luckproof never writes ({error!r:.200})."
        ) from None


def _check_run(
    run: Run, strength: Strength, outside: OutsideSources | None, bundled: bool, tell: Tell
) -> Verified:
    inspection = Inspection(run)
    journals, tables = check_calls(run, inspection, tell)
    seal = check_seal(run, journals, outside, tell)
    stored_checks.check_tables(run, journals, tables, bundled, tell)
    analysis = analyse(run, journals, tables)
    del tables  # An amended run has up to three sets of tables, and two are enough to hold at once.
    _check_labels(run, analysis, outside, tell)
    rows = rows_to_store(run, analysis)
    stored_checks.check_estimates(run.folder, "", rows, tell)
    if len(run.manifests) > 1:
        stored_checks.check_estimates(run.folder, AS_REGISTERED, fit_as_registered(run, journals), tell)
    stored, registered = map(stored_checks.confirmatory_rows, (rows, analysis.results))
    if analysis.is_amended and stored != registered:
        text = (
            "estimates.csv calls the results as amended after the data confirmatory, and report.html may "
            "too. They are not: the registered results are below, and `luckproof report` draws them."
        )
        tell(Claim("note", text))
    stored_checks.require_figures_on_page(run.folder, analysis.results, rows)
    unchecked = stored_checks.unchecked_files(run, bundled, finished=True, tell=tell)
    facts = facts_of(run, analysis, journals)
    strength = replace(
        strength,
        deposit=against_first_call(strength.deposit, inspection.first_call, tell),
        seal=seal,
        amendments=facts.amendments,
        facts=facts,
        unchecked=unchecked,
        unchecked_calls=inspection.unchecked_calls,
    )
    findings = Findings(analysis.experiment.plan, facts, analysis.results)
    return Verified(run, journals, strength, analysis, findings)


def chosen_calls(run: Run, analysis: Analysis, wanted: Validation) -> dict[str, Question]:
    """The calls to label, for the study as registered and as amended. They differ where it gained worlds."""
    chosen = questions_of(analysis.replay, analysis.tables, wanted)
    if analysis.is_amended:
        latest = Replay.of(run, analysis.replay.journals)
        chosen |= questions_of(latest, latest.tables(), wanted)
    return chosen


def _check_labels(run: Run, analysis: Analysis, outside: OutsideSources | None, tell: Tell) -> None:
    """Checks the label sheets against the seal's choice of calls. An amendment can change that choice."""
    sheets = read_sheets(run.folder)
    for number, sheet in enumerate(sheets, 1):
        if sheet.amendments >= len(run.manifests) - 1:
            chosen = chosen_calls(run, analysis, Validation(sheet.measure, sheet.per_cell))
            if odd := sheet.labels.keys() ^ chosen.keys():
                raise RecordError(
                    f"labels/{number}.json differs from the seal's choice of calls at {min(odd)}."
                )
    require_linked(run.folder, seal_hash(run.folder))
    for path in label_paths(run.folder) if is_confirmatory(run.manifests) else []:
        check_timestamp(f"The sheet labels/{path.name}", path, run, outside, tell, minor=True)
    if sheets:
        tell(Claim("ok", "The labels that count are of the calls that the seal chooses."))
        tell(Claim("note", "No record can show who gave a label, or that they did so blind."))
