"""The jobs seam: work that outlasts the tool call that started it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Literal, NamedTuple

from dsh_agent import Agent
from dsh_kernel import Event, Service
from dsh_session import Record

__all__ = ["JOB_ENDED", "Ending", "Job", "JobRegistered", "JobSettled", "Jobs", "Status", "Work"]

Status = Literal["running", "stopping", "completed", "killed", "failed"]


class Ending(NamedTuple):
    status: Literal["completed", "killed", "failed"]
    """A command that exits with an error has `completed`."""
    detail: str = ""


class Work(ABC):
    """What a producer hands over. Output stays with it until someone asks, so nothing polls."""

    kind: str
    """Begins the job's id, as in `bash-1`."""
    label: str

    @abstractmethod
    async def run(self) -> Ending:
        """Do it all. An exception fails the job, and cancellation is how the job is killed."""

    @abstractmethod
    async def read(self) -> str:
        """A bounded amount of what is new since the last read, also after the end."""

    @property
    def final_output(self) -> str:
        """For a person, once it is over: a bounded amount of all that it said, if that is known."""
        return ""


class Job(ABC):
    id: str
    owner: Agent
    work: Work
    status: Status
    detail: str
    """Why it ended, or why it is stopping."""
    expected: bool
    """Whether its end is no news: it was killed, or someone was waiting for it."""

    @property
    def over(self) -> bool:
        return self.status not in ("running", "stopping")

    @property
    def summary(self) -> str:
        """Such as `completed, exit code: 0`."""
        return f"{self.status}, {self.detail}" if self.detail else self.status

    @abstractmethod
    async def wait(self) -> None:
        """Wait until it is over. Cancelling the wait leaves it alone."""

    @abstractmethod
    def kill(self, reason: str = "") -> None:
        """Begin to stop it. The first outcome wins, so repeats and late calls change nothing."""


class Jobs(Service):
    """Each job is private to its owner, which stops and awaits it when it is disposed."""

    @abstractmethod
    async def start(self, owner: Agent, work: Work) -> Job:
        """After `TOO_MANY_JOBS` or `OWNER_NOT_LIVE`, nothing has run and nothing is recorded."""

    @abstractmethod
    async def run(self, owner: Agent, work: Work, patience: float) -> Job | None:
        """Wait for `work`, and make it a job only if it takes more than `patience` seconds.

        Otherwise it leaves no record, and its exception is raised here. Cancellation stops it
        before it propagates, and so does `TOO_MANY_JOBS`.
        """

    @abstractmethod
    def get(self, owner: Agent, job_id: str) -> Job:
        """Raises `NO_JOB`, also for another agent's."""

    @abstractmethod
    def list(self, owner: Agent) -> Sequence[Job]:
        """Oldest first. Jobs that ended long ago may be forgotten."""


JOB_ENDED = Event[Job]("jobs/ended")
"""Dispatched once for each job, in its owner's scope."""


class JobRegistered(Record):
    """A background job has started."""

    type = "job/registered"
    id: str
    label: str


class JobSettled(Record):
    """A background job has ended."""

    type = "job/settled"
    id: str
    status: Status
    detail: str
