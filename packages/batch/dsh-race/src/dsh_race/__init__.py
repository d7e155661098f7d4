"""Best of N: one turn is tried in several copies of the workspace, and the winner is applied."""

from dsh_race._folders import forget_races
from dsh_race._records import (
    LAST_RACE,
    AttemptApplied,
    AttemptEnded,
    RaceStarted,
    Results,
    last_race,
)
from dsh_race._rules import MOST_ATTEMPTS, Race
from dsh_race._slash import run_command
from dsh_race._turns import Choose, applying, racing
from dsh_race._winner import diff_of

__all__ = [
    "LAST_RACE",
    "MOST_ATTEMPTS",
    "AttemptApplied",
    "AttemptEnded",
    "Choose",
    "Race",
    "RaceStarted",
    "Results",
    "applying",
    "diff_of",
    "forget_races",
    "last_race",
    "racing",
    "run_command",
]
