"""The Matplotlib plots."""

from concurrent.futures import ThreadPoolExecutor
from io import BytesIO
from itertools import combinations

import matplotlib as mpl
import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.colors import same_color
from matplotlib.figure import Figure
from matplotlib.text import Text
from report_scenarios import HOSTILE_NAMES, LONG_NAMES, get_scenario

import bayeslift as bl


def get_result(scenario, metric_index=0):
    return list(get_scenario(scenario).values())[metric_index]


def get_linked_result():
    return get_result("one_blocked").with_prior(bl.LiftPrior.within("10%"))


PLOTS = {
    "lift": lambda **ax: bl.plots.lift(get_result("one_blocked"), **ax),
    "rest": lambda **ax: bl.plots.lift(get_result("one_blocked"), over="rest", **ax),
    "prior": lambda **ax: bl.plots.lift(get_linked_result(), "one page", prior=True, **ax),
    "priors": lambda **ax: bl.plots.priors(get_scenario("undecided").prior_comparison, **ax),
    "posteriors": lambda **ax: bl.plots.posteriors(get_result("ship"), **ax),
    "joint": lambda **ax: bl.plots.joint(get_result("ship"), **ax),
    "linked": lambda **ax: bl.plots.joint(get_linked_result(), "new checkout", "one page", **ax),
    "revenue": lambda **ax: bl.plots.revenue(get_result("ship", 1), **ax),
    "history": lambda **ax: bl.plots.history(get_scenario("ship"), **ax),
    "intervals": lambda **ax: bl.plots.intervals(get_scenario("ship"), **ax),
    "segments": lambda **ax: bl.plots.segments(get_result("harmed_segment"), **ax),
    "weeks": lambda **ax: bl.plots.weeks(get_result("faded"), **ax),
    "since_exposure": lambda **ax: bl.plots.since_exposure(get_result("funnel"), **ax),
    "funnel": lambda **ax: bl.plots.funnel(get_scenario("funnel"), **ax),
    "curves": lambda **ax: bl.plots.curves(get_result("funnel", 3), **ax),
    "plan": lambda **ax: bl.plots.plan(
        bl.plan(baseline="5%", lift="20%", daily=900, runs=200), **ax
    ),
    "learned": lambda **ax: bl.plots.learned_prior(
        bl.learn_prior(lifts=[0.1, -0.02, 0.03], standard_errors=0.02), **ax
    ),
}


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


@pytest.mark.parametrize("name", PLOTS)
def test_plot_uses_its_axes_and_no_global_state(name):
    figure, settings = Figure(figsize=(7, 8)), dict(mpl.rcParams)
    figure_numbers = pyplot.get_fignums()  # an earlier test may have left one open
    axes = np.atleast_1d(PLOTS[name](ax=figure.add_subplot()))
    figure.draw_without_rendering()
    assert (dict(mpl.rcParams), pyplot.get_fignums()) == (settings, figure_numbers)
    assert set(axes) == set(figure.axes)
    labels = axes[0].get_xticklabels() + axes[0].get_yticklabels()
    assert any(label.get_text().endswith("%") for label in labels)


def test_threads_draw_identically():
    result = get_result("ship")

    def draw_image(_):
        figure, image = Figure(figsize=(4, 2)), BytesIO()
        bl.plots.lift(result, ax=figure.add_subplot())
        figure.savefig(image, format="png")
        return image.getvalue()

    with ThreadPoolExecutor(4) as executor:
        assert set(executor.map(draw_image, range(4))) == {draw_image(None)}


def test_lift_plot_is_the_exact_density_with_its_hdi():
    lift = get_result("ship")["new checkout"].lift
    _, curve, hdi, zero = bl.plots.lift(get_result("ship")).lines
    xs, ys = curve.get_data()
    assert ys / ys.max() == pytest.approx(lift.pdf(xs) / lift.pdf(xs).max())
    assert tuple(hdi.get_xdata()) == pytest.approx(lift.hdi())
    assert tuple(zero.get_xdata()) == (0, 0)


def test_guardrail_plot_marks_the_tolerance():
    ax = bl.plots.lift(get_scenario("ship")["errors"])
    assert tuple(ax.lines[-1].get_xdata()) == (0.1, 0.1)
    assert ax.get_legend().get_texts()[0].get_text() == "tolerance +10%"


def test_variant_has_one_colour():
    colour = bl.plots.lift(get_result("one_blocked"), "one page").lines[1].get_color()
    lines = bl.plots.history(get_scenario("one_blocked"))[0].lines
    assert [same_color(colour, line.get_color()) for line in lines] == [False, False, True]


def test_history_takes_one_panel_by_name():
    (panel,) = bl.plots.history(get_scenario("ship"), show="observed")
    assert panel.get_title(loc="left") == "Observed so far: converted"


def test_joint_plot_of_a_past_day():
    analysis = get_scenario("ship")
    low, high = bl.plots.joint(analysis["converted"], day="2026-03-03")[0].get_xlim()
    control, treatment = (each.interval() for each in analysis.history["converted"].values())
    assert low < control.low[1] < treatment.high[1] < high
    assert high - low < 1.5 * (treatment.high[1] - control.low[1])
    with pytest.raises(bl.InputError, match="There is no day '2026-01-01'"):
        bl.plots.joint(analysis["converted"], day="2026-01-01")


@pytest.mark.filterwarnings("ignore:Glyph", "ignore:.*layout", "ignore:Matplotlib currently")
@pytest.mark.parametrize("plot", [bl.plots.lift, bl.plots.posteriors, bl.plots.intervals])
def test_plots_show_names_as_typed(plot):
    figure = plot(get_result("hostile_names")).figure
    figure.canvas.draw()  # as TeX, the name with a backslash would fail here
    texts = " ".join(text.get_text() for text in figure.findobj(Text))
    assert all(name in texts for name in HOSTILE_NAMES[1:6])


@pytest.mark.parametrize("plot", [bl.plots.lift, bl.plots.posteriors, bl.plots.intervals])
def test_long_names_are_whole_and_do_not_collide(plot):
    ax = plot(get_result("long_names"))
    ax.figure.canvas.draw()
    labels = [*ax.texts, *ax.get_yticklabels()]
    text = " ".join(" ".join(label.get_text().split()) for label in labels)
    assert all(name in text for name in LONG_NAMES[1:])
    boxes = [label.get_window_extent() for label in labels]
    assert not any(first.overlaps(second) for first, second in combinations(boxes, 2))


@pytest.mark.parametrize(
    ("plot", "message"),
    [
        (bl.plots.revenue, "not a revenue metric"),
        (bl.plots.history, "no history"),
        (bl.plots.segments, "no segments"),
        (bl.plots.weeks, "no lift by week"),
        (bl.plots.since_exposure, "no lift by time since exposure"),
        (bl.plots.funnel, "no funnel"),
        (bl.plots.curves, "no curves"),
    ],
)
def test_inapplicable_plot_is_refused(plot, message):
    with pytest.raises(bl.InputError, match=message):
        plot(bl.compare({"A": bl.BinomialData(90, 9), "B": bl.BinomialData(90, 19)}))
