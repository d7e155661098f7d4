from dsh_llm import Usage


def test_a_sum_keeps_every_field():
    one = Usage(**dict.fromkeys(Usage.model_fields, 1))
    assert dict(Usage() + one + one) == dict.fromkeys(Usage.model_fields, 2)


def test_one_unpriced_part_makes_the_cost_unknown():
    assert (Usage(input_tokens=1, cost=1) + Usage(input_tokens=1)).cost is None
