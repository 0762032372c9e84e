"""What each lesson says is what its picture shows, and what the mathematics gives."""

import itertools
import re

import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from sklearn.linear_model import lars_path
from teaching import NAMES, load


def scene(number, **moved):
    lesson = load(NAMES[number - 1])
    return lesson.scene(**{key: control.start for key, control in lesson.CONTROLS.items()} | moved)


def values(number, control):
    return load(NAMES[number - 1]).CONTROLS[control].values


def failing(shown):
    return [condition.name for condition in shown.conditions if not condition.holds]


def drawn(ax, label):
    (artist,) = [artist for artist in ax.get_children() if str(artist.get_label()).startswith(label)]
    return artist


def test_none_is_missing():
    assert len(NAMES) == 8


@pytest.mark.parametrize("name", NAMES)
def test_a_page_has_both_ends_of_its_controls(name):
    controls = [control for control in load(name).CONTROLS.values() if control.on_page]
    assert controls
    for control in controls:
        assert {control.values[0], control.start, control.values[-1]} <= set(control.on_page)
        assert set(control.on_page) <= set(control.values)


@pytest.mark.parametrize("number", range(1, 9))
def test_nothing_is_cropped_or_covered_at_the_ends_of_the_controls(number):
    controls = load(NAMES[number - 1]).CONTROLS
    ends = {key: (each.values[0], each.values[-1]) for key, each in controls.items() if each.values}
    for corner in itertools.product(*ends.values()):
        shown = scene(number, **dict(zip(ends, corner, strict=True)))
        shown.pictures(str)
        for ax in shown.panels:
            renderer = FigureCanvasAgg(ax.figure).get_renderer()
            labelled = ax.get_tightbbox(renderer)
            legend = ax.figure.legends[0].get_window_extent(renderer)
            assert not legend.overlaps(labelled)
            for box in (labelled, legend):
                assert ax.figure.bbox.count_contains(box.corners()) == 4
            for artist in (*ax.lines, *ax.patches):
                points = artist.get_transform().transform(artist.get_path().vertices)
                assert ax.bbox.padded(1).count_contains(points) == len(points), (corner, artist.get_label())


def test_lesson_1_names_the_next_event_of_the_exact_path():
    lesson = load(NAMES[0])
    knots, _, coefs = lars_path(lesson.X, lesson.y - lesson.y.mean(), method="lasso")
    between = abs(coefs[:, 1:] + coefs[:, :-1]) > 1e-9
    selected = np.column_stack([np.zeros(10, dtype=bool), between])  # just above each knot
    seen = set()
    for lam in values(1, "lam"):
        shown = scene(1, lam=lam)
        assert not failing(shown)
        k = min(np.sum(knots > lam), len(knots) - 1)
        assert f"**{selected[:, k].sum()} of 10" in shown.text
        if knots[k] == 0:
            assert "No event is left" in shown.text
            continue
        (j,) = np.flatnonzero(selected[:, k] != selected[:, k + 1])
        if selected[j, k]:
            event = "leaves**, because its coefficient reaches 0"
        else:
            edge = "upper" if coefs[j, k + 1] > 0 else "lower"
            event = f"enters**, because its correlation meets the {edge} edge"
        assert f"= {knots[k]:.3g}$: **{lesson.names[j]} {event}" in shown.text
        assert drawn(shown.panels[0], "next").get_xdata() == [j]
        seen.add(k)
    assert len(seen) == len(knots) - 1 == 12
    assert "s3 leaves" in scene(1, lam=0.15).text
    assert "s3 enters" in scene(1, lam=0.08).text
    assert "10 of 10" in scene(1, lam=0.03).text


@pytest.mark.parametrize(
    ("number", "panel", "label"), [(1, 0, "the band"), (4, 0, "disc"), (5, 1, "the tube")]
)
def test_a_band_widens_on_the_screen(number, panel, label):
    lams = load(NAMES[number - 1]).CONTROLS["lam"].on_page
    heights = [drawn(scene(number, lam=lam).panels[panel], label).get_window_extent().height for lam in lams]
    assert heights[0] == 0
    assert np.diff(heights).min() > 1


@pytest.mark.parametrize("penalty", values(2, "penalty"))
def test_lesson_2_goes_from_a_point_to_a_slack_bound(penalty):
    point, tight, slack = (scene(2, t=t, penalty=penalty) for t in (0, 0.7, 3))
    assert r"b = ({0},\ {0},\ {0})" in point.text
    assert ("No multiplier exists" in point.text) == (penalty == "ridge")
    assert "is tight" in tight.text
    assert r"\lambda = 0$. **The bound is slack" in slack.text
    assert not failing(point) + failing(tight) + failing(slack)


def test_lesson_3_converges_when_it_says():
    assert failing(scene(3, count=1, correlation=0))
    assert not failing(scene(3, count=2, correlation=0))
    assert failing(scene(3, count=100, correlation=0.98))
    for correlation in (-0.98, 0.8, 0.98):
        shown = scene(3, count=1000, correlation=correlation)
        assert not failing(shown)
        gap, excess = (drawn(shown.panels[1], label).get_ydata() for label in ("duality gap", "excess"))
        assert (gap >= excess).all()


@pytest.mark.parametrize(
    ("number", "first", "last"),
    [(4, "3 of 3", "0 of 3"), (5, "100 segments", "1 segment."), (6, "of the 60", "60 of the 60")],
)
def test_lam_spans_its_range_and_the_conditions_hold(number, first, last):
    shown = [scene(number, lam=lam) for lam in load(NAMES[number - 1]).CONTROLS["lam"].on_page]
    assert first in shown[0].text
    assert last in shown[-1].text
    assert not any(map(failing, shown))


def test_lesson_6_loses_support_vectors_until_the_line_stops():
    shown = [scene(6, lam=lam) for lam in values(6, "lam")]
    counts = [len(drawn(each.panels[0], "support vector").get_xdata()) for each in shown]
    assert counts == sorted(counts)
    assert all(f"**{count} of" in each.text for count, each in zip(counts, shown, strict=True))
    assert shown[0].text == shown[1].text


def test_lesson_7_counts_its_stationary_points():
    for z in values(7, "z"):
        shown = scene(7, z=z)
        # 0 is stationary up to z = 1 / c, z itself from gamma on, and a maximum lies between them.
        expected = int(z <= 1 / 0.15) + int(z >= 3) + int(3 < z < 1 / 0.15)
        assert ["One", "Two", "Three"][expected - 1] in shown.text
        assert len(drawn(shown.panels[0], "stationary").get_xdata()) == len(shown.conditions) == expected
        assert ("a local maximum" in shown.markdown()) == (expected == 3)
        assert drawn(shown.panels[0], "optimal").get_xdata() == [z if z >= 4.5 else 0]
        assert not failing(shown)
    assert "Every point from 0 to 4" in scene(7, z=4, c=0.25, gamma=4).text


def test_lesson_8_fails_each_condition_alone():
    assert failing(scene(8, b1=2, b2=1, mu=0)) == ["Primal feasibility"]
    assert failing(scene(8, b1=0, b2=0, mu=0)) == ["Stationarity"]
    assert failing(scene(8, b1=0, b2=0, mu=2)) == ["Complementary slackness"]
    assert failing(scene(8, b1=3, b2=2, mu=-1, constraint="cp.sum(b) <= 5")) == ["Dual feasibility"]
    assert "is the solution" in scene(8, b1=1, b2=0, mu=1).text


@pytest.mark.parametrize(
    ("penalty", "constraint"),
    [
        ("cp.norm_inf(b)", "cp.sum_squares(b) <= 1"),
        ("cp.abs(b[0] - b[1])", "b[1] >= 2"),
        ("b[0] ** 2 / 2 + cp.norm(b, 2)", "cp.max(b) <= 3"),
    ],
)
def test_lesson_8_passes_riatas_answer_to_a_students_model(penalty, constraint):
    declared = {"penalty": penalty, "constraint": constraint}
    b1, b2, mu = map(float, re.findall(r"= (-?\d+(?:\.\d+)?)", scene(8, **declared).text))
    assert not failing(scene(8, b1=b1, b2=b2, mu=mu, **declared))
    assert "Stationarity" in failing(scene(8, b1=b1 + 0.1, b2=b2, mu=mu, **declared))


@pytest.mark.parametrize(
    ("typed", "reason"),
    [
        ({"penalty": "-cp.norm1(b)"}, "convex"),
        ({"penalty": "cp.norm1(b"}, "never closed"),
        ({"penalty": "print(b)"}, "cannot read print(b)"),
        ({"penalty": "b.value"}, "cannot read b.value"),
        ({"penalty": "b + " * 60 + "b"}, "at most 200"),
        ({"constraint": "b >= 0"}, "one inequality"),
    ],
)
def test_lesson_8_says_what_is_wrong_with_a_declaration(typed, reason):
    assert reason in scene(8, **typed).text
