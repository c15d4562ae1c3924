"""A run's calls are made in jobs: one for each stage, endpoint and shard of the worlds."""

from dataclasses import dataclass

from luckproof.pipeline.experiment import Experiment
from luckproof.protocol.protocols import Endpoint


@dataclass(frozen=True)
class Job:
    stage: str
    endpoint: str
    shard: int = 0
    threads: int = 1
    cancels: bool = False
    """Whether it only cancels its open batches and collects what is finished of them, making no call."""


def jobs_of(experiment: Experiment, stage: str, shards: int) -> list[Job]:
    """A stage's jobs. With guests, a shard has only one, under the first's id: a journal has one writer."""
    ids = experiment.stage(stage).guests[:1] or [endpoint.id for endpoint in experiment.protocol.endpoints]
    return [Job(stage, id_, shard) for id_ in ids for shard in range(shards)]


def endpoints_of(experiment: Experiment, job: Job) -> list[Endpoint]:
    """The endpoints whose calls the job makes."""
    if experiment.stage(job.stage).guests:
        return list(experiment.protocol.endpoints)
    return [experiment.protocol.endpoint(job.endpoint)]


def jobs_before(experiment: Experiment, job: Job, shards: int) -> list[Job]:
    """The jobs whose replies this one may ask for again."""
    stage = experiment.stage(job.stage)
    if stage.needs_every_endpoint:
        return [earlier for name in stage.needs for earlier in jobs_of(experiment, name, shards)]
    return [Job(name, job.endpoint, job.shard) for name in stage.needs]
