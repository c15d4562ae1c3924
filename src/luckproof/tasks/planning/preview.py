"""A design's cells and their exact messages, with no call."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from luckproof.designs.study import Stage, requests_of
from luckproof.errors import InputError
from luckproof.pipeline.describing.reply_text import request_parts
from luckproof.pipeline.experiment import Experiment
from luckproof.protocol.calls import Request
from luckproof.protocol.validation import did_you_mean


@dataclass(frozen=True)
class Cell:
    stage: Stage
    levels: Mapping[str, str]
    request: Request

    @property
    def name(self) -> str:
        return "/".join(self.levels.values())

    @property
    def episode(self) -> str:
        """The name without the round and the step."""
        return "/".join(level for name, level in self.levels.items() if name not in self.moments)

    @property
    def moments(self) -> Sequence[str]:
        names = self.stage.place_names
        return names[names.index("sample") + 1 :] if "sample" in names else []

    @property
    def words(self) -> set[str]:
        """The words by which --cell can pick this cell."""
        return {self.stage.name, *self.levels.values(), *map("=".join, self.levels.items())}


def cells_of(experiment: Experiment, world: int) -> list[Cell]:
    design = experiment.design
    cells: dict[tuple[object, ...], Cell] = {}
    able = [endpoint for endpoint in experiment.protocol.endpoints if world in design.worlds_of(endpoint)]
    if not able:
        most = max(len(design.worlds_of(endpoint)) for endpoint in experiment.protocol.endpoints)
        raise InputError(f"the worlds are numbered from 0 to {most - 1}.", f"--world {world}")
    subject = next((endpoint for endpoint in able if not endpoint.only_judges), able[0])
    judges = [experiment.protocol.endpoint(stage.by) for stage in design.stages if stage.by]
    for endpoint in (subject, *judges):
        asked = requests_of(design, endpoint, [world], lambda key: f"[the reply to {key.stage}: {key.place}]")
        for key, request in asked.items():
            stage, parts = experiment.stage(key.stage), key.place.split("/")
            names = stage.place_names or [f"part {number}" for number in range(1, len(parts) + 1)]
            # Samples, and the endpoints under a judge, repeat a cell.
            levels = {
                n: part for n, part in zip(names, parts, strict=True) if n not in ("sample", "endpoint")
            }
            cell = Cell(stage, levels, request)
            cells.setdefault((design.stages.index(stage), cell.episode, cell.name), cell)
    # An episode's calls stay in the order in which they were asked.
    return [cells[place] for place in sorted(cells, key=lambda place: place[:2])]


def picked(cells: list[Cell], wanted: str) -> list[Cell]:
    """The cells that `wanted` picks: stages, levels or FACTOR=LEVEL, between commas or slashes."""
    words = {word.strip() for word in re.split("[,/]", wanted) if word.strip()}
    known = set().union(*(cell.words for cell in cells))
    words = {wanted} if wanted in known else words
    if unknown := min(words - known, default=None):
        raise InputError(f"`{unknown}` is no stage or level.", "--cell", did_you_mean(unknown, known))
    if not (found := [cell for cell in cells if words <= cell.words]):
        raise InputError(f"no cell that is run has all of {', '.join(sorted(words))}.", "--cell")
    return found


def message_lines(cell: Cell) -> Iterator[str]:
    yield f"=== {cell.stage.name}: {', '.join(map('='.join, cell.levels.items())) or 'its one cell'}"
    for heading, text in request_parts(cell.request.as_json()):
        yield from (f"--- {heading}", text)
