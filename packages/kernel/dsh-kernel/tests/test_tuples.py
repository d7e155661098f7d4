import copy
import pickle
from typing import NamedTuple

from dsh_kernel import unpacks_first


@unpacks_first(2)
class Grown(NamedTuple):
    first: int
    second: int
    later: int = 0


def test_it_unpacks_as_released():
    first, second = Grown(1, 2, 3)
    assert (first, second) == (1, 2)


def test_every_kind_of_copy_keeps_the_later_fields():
    grown = Grown(1, 2, 3)
    assert copy.deepcopy(grown) == pickle.loads(pickle.dumps(grown)) == grown
    assert grown._replace(first=5) == Grown(5, 2, 3)
    assert grown._replace(later=5)._asdict() == {"first": 1, "second": 2, "later": 5}
