from collections import Counter

import numpy as np
import pytest

from microrpc.tuning.space import Space

HUGE = {f"M{i}": list(range(10)) for i in range(20)}


def points(space, max_trials=None, seed=0):
    return [tuple(sorted(config.items())) for config in Space(space, max_trials, seed)]


def test_every_point_comes_once_with_the_last_macro_changing_fastest():
    assert list(Space({"B": np.array([1, 2]), "A": ("x", "y")}, 9, 0)) == [
        {"B": b, "A": a} for b in (1, 2) for a in "xy"
    ]
    assert list(Space({}, None, 0)) == [{}]


def test_values_that_the_compiler_cannot_tell_apart_are_one():
    assert points({"A": [1, True, "1", None, 1.0]}) == [(("A", 1),), (("A", 1.0),)]


def test_a_sample_of_a_huge_space_repeats_and_a_larger_one_extends_it():
    few, many = points(HUGE, 5, seed=7), points(HUGE, 500, seed=7)
    assert few == many[:5] == points(dict(reversed(HUGE.items())), 5, seed=7)
    assert len(set(many)) == 500
    assert few != points(HUGE, 5, seed=8)
    assert len(points({"A": range(10**18), "B": range(10**18)}, 3)) == 3


def test_a_sample_is_the_same_in_every_release():
    assert [config["A"] for config in Space({"A": range(1000)}, 4, 0)] == [852, 837, 68, 210]


def test_a_sample_has_no_repeats_and_favours_no_point():
    samples = [points({"A": range(3), "B": range(2)}, 5, seed) for seed in range(600)]
    assert all(len(set(sample)) == 5 for sample in samples)
    counts = Counter(point for sample in samples for point in sample[:2])
    assert all(150 < count < 250 for count in counts.values())


@pytest.mark.parametrize(
    ("space", "options", "error", "says"),
    [
        ([("A", [1])], {}, TypeError, "must be a dict"),
        ({"A": "12"}, {}, TypeError, "list or a range"),
        ({"A": {1, 2}}, {}, TypeError, "list or a range"),
        ({"A": 4}, {}, TypeError, "list or a range"),
        ({"A": [[1]]}, {}, TypeError, "numbers or strings"),
        ({"A": []}, {}, ValueError, "no values"),
        ({"A": [float("nan")]}, {}, ValueError, "NAN"),
        ({"A": ["1\n2"]}, {}, ValueError, "one line"),
        ({"A B": range(2)}, {}, ValueError, "C name"),
        ({"A": range(10**30)}, {"max_trials": 1}, ValueError, "more than"),
        (HUGE, {}, ValueError, "max_trials"),
        ({"A": [1]}, {"max_trials": 0}, ValueError, "at least 1"),
        ({"A": [1]}, {"seed": None}, TypeError, "seed"),
    ],
)
def test_a_bad_space_is_refused(space, options, error, says):
    with pytest.raises(error, match=says):
        points(space, **options)
