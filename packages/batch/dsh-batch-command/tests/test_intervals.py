import random

import pytest

from dsh_batch_command._intervals import paired_difference, pass_rate


def test_one_attempt_at_each_task_gives_the_known_intervals():
    # From `Wald_CI_BonettPrice_paired_2x2` of R's contingencytables, and scipy's `binomtest`.
    change = paired_difference([1] * 6 + [-1] * 16 + [0] * 139)
    assert [round(each, 4) for _, each in change] == [-0.0621, -0.1195, -0.0032]
    assert [round(each, 4) for _, each in pass_rate([1] * 28 + [0] * 6)] == [0.8235, 0.6649, 0.9165]


def test_a_few_tasks_that_agree_prove_nothing():
    for changes in ([1], [1, 1, 1], [0] * 5):
        assert paired_difference(changes).low < 0 < paired_difference(changes).high


@pytest.mark.parametrize(("tasks", "attempts"), [(3, 1), (5, 10), (12, 3), (34, 1), (34, 5)])
@pytest.mark.parametrize("spread", [0.1, pytest.param(2, marks=pytest.mark.slow)])
def test_the_intervals_hold_the_truth_as_often_as_they_claim(tasks, attempts, spread):
    """With a small `spread`, a model nearly always passes a task, or nearly never."""
    chance, trials = random.Random(tasks), 300
    world = [[chance.betavariate(spread * k, spread) for k in (1, 2)] for _ in range(200)]
    before, after = (sum(column) / len(world) for column in zip(*world, strict=True))
    held = [0, 0]
    for _ in range(trials):
        shares = [
            [sum(chance.random() < p for _ in range(attempts)) / attempts for p in task]
            for task in chance.choices(world, k=tasks)
        ]
        rate, change = (
            pass_rate([a for a, _ in shares]),
            paired_difference([b - a for a, b in shares]),
        )
        held[0] += rate.low <= before <= rate.high
        held[1] += change.low <= after - before <= change.high
    assert min(held) / trials >= 0.92
