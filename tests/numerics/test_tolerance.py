"""Comparing results within a tolerance."""

import numpy as np

from graphscope.numerics.tolerance import Tolerance, compare, compare_detections


def test_a_difference_is_judged_by_the_typical_size_and_not_the_largest():
    expected = np.array([-1e9, 1, 2, 3], "f")
    assert compare("y", expected + np.float32(1e-5), expected, Tolerance(1e-4)) is None
    assert compare("y", expected + np.float32(0.01), expected, Tolerance(1e-4)).symptom == "values"
    tiny = np.array([1e-9, 2e-9], "f")
    assert compare("y", tiny[::-1], tiny, Tolerance(1e-4)).symptom == "values"
    assert compare("y", expected[None, None], expected, Tolerance(1)).symptom == "shape"


def test_detections_are_compared_in_any_order_and_without_padding():
    a, b, c = [0, 1, 0.9, 0, 0, 0.5, 0.5], [0, 2, 0.6, 0.5, 0.5, 1, 1], [0, 1, 0.3, 0, 0.5, 0.5, 1]
    end, junk = [-1, 0, 0, 0, 0, 0, 0], [7] * 7

    def differs(*rows):
        actual, expected = (np.array([[r]], "f") for r in (rows, [a, b, c, end, end]))
        return compare_detections("y", actual, expected, Tolerance(1e-4), 0.2) is not None

    assert not differs(c, a, b, end, junk) and not differs(a, b, c, [0, 2, 0.2001, 0, 0, 1, 1], end)
    assert differs(a, c, end, end, end) and differs(a, b, [*c[:6], 0.6], end, end)
    assert differs(end, end, end, end, end)
