import numpy as np
import pytest

from microrpc.tuning.expectation import Expectation

NAN, INF = float("nan"), float("inf")
PAIR = np.dtype([("n", "i8"), ("x", "f4")])


def problem(got, wanted, rtol=1e-5, atol=0):
    return Expectation({0: wanted}, [got], rtol, atol).problem([got], None)


@pytest.mark.parametrize(
    ("got", "wanted", "right"),
    [
        (np.int32([10**6]), [10**6 + 1], False),
        (np.int64([2**62 + 1]), np.int64([2**62]), False),
        (np.int64([2**62 + 1]), np.uint64([2**62]), False),
        (np.int64([2**62 + 1]), np.float64([2**62]), False),
        (np.uint64([1, 2**63 + 1]), [1, 2**63 + 1], True),
        (np.uint8([255]), np.int8([-1]), False),
        (np.int16([3]), [3.0], True),
        (np.int16([3]), [3.5], False),
        (np.float32([0.1]), [0.1], True),
        (np.float32([1.0001]), [1], False),
        (np.float32([NAN]), [1], False),
        (np.float32([1]), [NAN], False),
        (np.float32([NAN, INF]), [NAN, INF], True),
        (np.float32([3e38]), [INF], False),
        (np.float16([6e4]), np.float16([-6e4]), False),
        (np.complex64([1 + 1j]), [1], False),
        (np.array([(2**60, 0.1)], PAIR), np.array([(2**60, 0.1000001)], PAIR), True),
        (np.array([(2**60, 0.1)], PAIR), np.array([(2**60 + 1, 0.1)], PAIR), False),
        (bytearray(b"ab"), b"ab", True),
    ],
)
def test_integers_must_be_equal_and_floats_close(got, wanted, right):
    assert (problem(got, wanted) is None) == right


def test_tolerances_apply_to_floats_alone():
    assert problem(np.float32([1e-4, 101]), [0, 100], rtol=0.02, atol=1e-3) is None
    assert problem(np.int32([101]), [100], rtol=0.02, atol=5)


def test_a_mismatch_says_how_many_elements_and_shows_the_first():
    said = problem(np.int32([[1, 2], [3, 4]]), [[1, 2], [0, 0]])
    assert said == "argument 0 is wrong in 2 of 4 elements: [1, 0] is 3, not 0"
    returned = Expectation({"return": 2**64 - 1}, [], 1e-5, 0)
    assert returned.problem([], 2**64 - 1) is None
    assert returned.problem([], 2**64 - 2) == f"the result is {2**64 - 2}, not {2**64 - 1}"


@pytest.mark.parametrize(
    ("expect", "error", "says"),
    [
        ({2: [0]}, ValueError, "array in args: 1"),
        ({-1: [0, 0]}, ValueError, "key -1"),
        ({0: 5}, ValueError, "key 0"),
        ({"1": [0, 0]}, ValueError, "key '1'"),
        ({True: [0, 0]}, ValueError, "key True"),
        ({"result": 0}, ValueError, "'return'"),
        ({1: 0}, ValueError, r"shape \(2,\)"),
        ({1: [[0], [0]]}, ValueError, r"shape \(2,\)"),
        ({1: ["a", "b"]}, TypeError, "numbers"),
        ({1: np.zeros(2, PAIR)}, TypeError, "dtype"),
        ({"return": print}, TypeError, "must be a number"),
        ([0, 0], TypeError, "must be a dict"),
    ],
)
def test_what_no_variant_could_satisfy_is_refused(expect, error, says):
    with pytest.raises(error, match=says):
        Expectation(expect, [5, np.zeros(2)], 0, 0)


@pytest.mark.parametrize("tolerance", [-1, NAN, INF])
def test_a_tolerance_that_would_pass_all_or_nothing_is_refused(tolerance):
    with pytest.raises(ValueError, match="atol"):
        Expectation({}, [], 0, tolerance)
