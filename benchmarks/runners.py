"""What a run costs besides its calls, against release 2, which is taken from this clone's history.

python benchmarks/runners.py [small] [fixed] [calls]
"""

import os
import sys
import tempfile
from functools import partial
from pathlib import Path

from harness import CHECKOUT, Provider, measure, released, write_anchoring

RELEASE_2 = "d400c32"
LIBRARIES = "import litellm, matplotlib.figure, pandas, pyarrow.parquet, snakemake.cli, statsmodels.api"
SNAKEMAKE = "snakemake --cores 8 {target} --config protocol={name}"
RUNNER = "luckproof run {name} --target {target}"


def cpu(source, command, name, target, prepare=lambda folder: None):
    os.environ["PYTHONPATH"] = str(source / "src")
    with tempfile.TemporaryDirectory() as folder:
        measure([sys.executable, "-m", "luckproof", "init", folder])
        prepare(Path(folder))
        return measure(
            [sys.executable, "-m", *command.format(name=name, target=target).split()], folder
        ).cpu_s


def small(old, name="anchoring"):
    before = cpu(old, SNAKEMAKE, name, "rehearsal")
    print(f"{name}, release 2 through snakemake: {before:.1f} CPU s", flush=True)
    for command in (SNAKEMAKE, RUNNER):
        now = cpu(CHECKOUT, command, name, "rehearsal")
        print(f"{name}, {command.split()[0]}: {now:.1f} CPU s, {now / before:.2f} of that", flush=True)


def fixed(old):
    """The anchoring study's 256 calls, on a loopback server."""
    with Provider() as provider:
        prepare = partial(write_anchoring, provider=provider, worlds=32)
        os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"
        imports = min(measure([sys.executable, "-c", LIBRARIES]).cpu_s for _ in range(2))
        print(f"importing the libraries: {imports:.1f} CPU s", flush=True)
        for label, source, command in (
            ("release 2 through snakemake", old, SNAKEMAKE),
            ("snakemake", CHECKOUT, SNAKEMAKE),
            ("luckproof run", CHECKOUT, RUNNER),
        ):
            spent = cpu(source, command, "mine", "confirmatory", prepare)
            print(f"256 calls, {label}: {spent:.1f} CPU s, {spent / imports:.2f} times that", flush=True)


def calls(old, rounds=3):
    """All that a further call of a plain design costs, from its request to the report.

    The releases take turns, and each keeps its least, since other work on the machine only adds CPU time.
    """
    sources, sizes = {"release 2": old, "now": CHECKOUT}, (32, 2532)
    spent = {(label, worlds): [] for worlds in sizes for label in sources}
    with Provider() as provider:
        for _ in range(rounds):
            for (label, worlds), times in spent.items():
                prepare = partial(write_anchoring, provider=provider, worlds=worlds)
                times.append(cpu(sources[label], SNAKEMAKE, "mine", "confirmatory", prepare))
                print(f"{label}, {worlds} worlds: {times[-1]:.1f} CPU s", flush=True)
    few, many = sizes
    further_calls = 8 * (many - few)
    each = {label: (min(spent[label, many]) - min(spent[label, few])) / further_calls for label in sources}
    for label, seconds in each.items():
        print(f"{label}: {1000 * seconds:.2f} ms a call, {seconds / each['release 2']:.2f} of release 2")


PARTS = {
    "small": small,
    "fixed": fixed,
    "calls": calls,
}

if __name__ == "__main__":
    with released(RELEASE_2) as release:
        for part in sys.argv[1:] or PARTS:
            PARTS[part](release)
