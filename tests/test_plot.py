import io
import tracemalloc

import matplotlib as mpl
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage, sparse

from harmonium import RBM, plot

pytestmark = pytest.mark.filterwarnings("error")


def make_model(components, intercept_hidden=0.0, **attributes):
    n_hidden, n_visible = components.shape
    model = RBM.from_parameters(
        components, np.zeros(n_visible), np.zeros(n_hidden) + intercept_hidden
    )
    vars(model).update(attributes)
    return model


@pytest.fixture(autouse=True)
def headless_figures():
    plt.switch_backend("agg")
    yield
    plt.close("all")


def random(*shape):
    return np.random.default_rng(0).random(shape)


def cells(ax):
    return ax.images[0].get_array().filled(np.nan)


def tiles(ax, image_shape):
    """Cut the picture at its borders, in reading order, and undo any enlargement."""
    picture = cells(ax)
    found = [picture[box] for box in ndimage.find_objects(ndimage.label(~np.isnan(picture))[0])]
    zoom = len(found[0]) // image_shape[0]
    return np.array(found)[:, ::zoom, ::zoom]


def column_labels(ax):
    return [label.get_text() for label in ax.get_xticklabels()]


def render(figure):
    figure.savefig(io.BytesIO(), format="raw", dpi=30)


def test_only_the_listed_functions_are_public():
    public = [name for name in dir(plot) if not name.startswith("_")]
    assert public == plot.__all__


@pytest.mark.parametrize("n_columns", [None, 1, 3, 100])
def test_oblong_tiles_are_in_reading_order(n_columns):
    X = random(7, 60)
    with mpl.rc_context({"image.origin": "lower"}):
        ax = plot.images(X, image_shape=(6, 10), n_columns=n_columns)
    assert_array_equal(tiles(ax, (6, 10)), X.reshape(7, 6, 10))
    assert ax.yaxis_inverted()


def test_n_columns_is_the_number_of_tiles_on_a_line():
    picture = cells(plot.images(random(7, 16), n_columns=5))
    assert ndimage.label(~np.isnan(picture[1]))[1] == 5


def test_a_square_width_is_drawn_as_squares_and_any_other_as_a_heat_map():
    assert_array_equal(tiles(plot.images(random(3, 25)), (5, 5)), random(3, 5, 5))
    assert_array_equal(cells(plot.images(random(3, 24))), random(3, 24))


def test_a_few_named_columns_are_a_table_even_if_their_number_is_a_square():
    table, digits = (pd.DataFrame(random(3, width)).add_prefix("x") for width in (49, 64))
    model = make_model(random(3, 49), feature_names_in_=table.columns.to_numpy())
    assert_array_equal(cells(plot.images(table)), table)
    assert_array_equal(cells(plot.weights(model)), model.components_)
    assert_array_equal(tiles(plot.images(table, image_shape=(7, 7)), (7, 7)), random(3, 7, 7))
    assert_array_equal(tiles(plot.images(digits), (8, 8)), random(3, 8, 8))


@pytest.mark.parametrize(
    ("values", "limits"), [([0.1, 0.2], (0, 1)), ([3, 16], (3, 16)), ([-1, np.nan, 1], (-1, 1))]
)
def test_the_grey_scale_spans_the_data_or_the_unit_interval(values, limits):
    assert plot.images([values]).images[0].get_clim() == limits


def test_borders_have_a_colour_that_no_value_has():
    for ax in plot.images(random(4, 9)), plot.weights(make_model(random(4, 9))):
        colormap = ax.images[0].cmap
        distances = np.abs(colormap(np.linspace(0, 1, 256)) - colormap.get_bad()).max(axis=1)
        assert np.isnan(cells(ax)[0]).all()
        assert distances.min() > 0.1


def test_rendering_blends_no_pixels():
    figure = plot.images(random(4, 784) > 0.5).figure
    figure.axes[0].set_title("")
    figure.canvas.draw()
    colours = np.asarray(figure.canvas.buffer_rgba()).view(np.uint32)
    assert len(np.unique(colours)) == 3  # black, white and the border


@pytest.mark.parametrize("size", [0.05, 3])
def test_weights_are_centred_on_zero_at_their_own_size(size):
    components = np.linspace(-size / 4, size, 120).reshape(2, 60)
    ax = plot.weights(make_model(components), image_shape=(6, 10))
    assert_allclose(tiles(ax, (6, 10)), components.reshape(2, 6, 10), rtol=1e-6)
    assert ax.images[0].get_clim() == pytest.approx((-size, size))
    assert ax.images[0].colorbar.extend == "neither"


def test_weights_take_a_colour_map():
    assert plot.weights(make_model(random(2, 16)), cmap="gray").images[0].cmap.name == "gray"


def test_an_outlying_weight_does_not_wash_out_the_rest():
    components = random(10, 400)
    components[0, 0] = 100
    image = plot.weights(make_model(components)).images[0]
    assert image.get_clim() == pytest.approx((-1, 1), abs=0.01)
    assert image.colorbar.extend == "both"


def test_zero_weights_are_in_the_middle_of_the_scale():
    assert plot.weights(make_model(np.zeros((1, 1)))).images[0].norm(0) == 0.5


def test_each_reconstruction_is_right_of_its_original():
    model, X = make_model(random(3, 16) - 0.5), random(5, 16)
    drawn = tiles(plot.reconstructions(model, X), (4, 4)).reshape(5, 2, 16)
    assert_array_equal(drawn[:, 0], X)
    assert_allclose(drawn[:, 1], model.reconstruct(X))


def test_samples_are_the_models_own_on_its_input_range():
    model = make_model(random(3, 16), input_range_=(0, 255))
    ax = plot.samples(model, 5, random_state=1)
    assert_array_equal(tiles(ax, (4, 4)).reshape(5, 16), model.sample(5, random_state=1))
    assert ax.images[0].get_clim() == (0, 255)


@pytest.mark.parametrize(
    "container",
    [
        np.ndarray.tolist,
        np.asfortranarray,
        sparse.csr_matrix,
        sparse.coo_array,
        lambda X: X.astype(bool),
        lambda X: pd.DataFrame(X, index=[2, 0, 1]).convert_dtypes(),
    ],
)
def test_the_container_does_not_matter(container):
    X = random(3, 6).round()
    assert_array_equal(cells(plot.images(container(X))), X)


@pytest.mark.parametrize("kind", ["memmap", "sparse"])
def test_huge_data_is_not_read_whole(tmp_path, kind):
    shape = (1_000_000, 64)
    if kind == "memmap":
        X = np.memmap(tmp_path / "X", np.uint8, "w+", shape=shape)
    else:
        X = sparse.csr_array(shape, dtype=np.uint8)
    model = make_model(random(2, 64))

    tracemalloc.start()
    try:
        assert "first 500 of 1,000,000 rows" in plot.images(X).get_title()
        assert "first 250 of 1,000,000 rows" in plot.reconstructions(model, X).get_title()
        plot.diagnostics(model, X)
        assert tracemalloc.get_traced_memory()[1] < np.prod(shape)
    finally:
        tracemalloc.stop()


@pytest.mark.slow
def test_the_title_says_what_was_left_out():
    model = make_model(random(600, 2))
    assert "first 500 of 600 hidden units" in plot.weights(model).get_title()
    assert "first 500 of 700 samples" in plot.samples(model, 700).get_title()
    assert "first 500 of 800 columns" in plot.images(random(2, 800)).get_title()
    assert "first" not in plot.images(random(2, 2)).get_title()


def test_feature_names_label_a_heat_map_as_plain_text():
    names = ["age", r"$\nonsense$", "a_b^c"]
    X = pd.DataFrame(random(4, 3), columns=names)
    model = make_model(random(2, 3), feature_names_in_=np.array(names, object))
    for ax, expected in [
        (plot.images(X), names),
        (plot.weights(model), names),
        (plot.reconstructions(model, X), names * 2),
    ]:
        render(ax.figure)
        assert column_labels(ax) == expected


def test_many_feature_names_give_way_to_numbers():
    ax = plot.images(pd.DataFrame(random(2, 60)).add_prefix("word"))
    assert column_labels(ax) == ["0", "10", "20", "30", "40", "50"]


def test_learning_curve_draws_the_validation_twin_at_its_measured_epochs():
    history = {"reconstruction_error": [4, 3, 2], "val_reconstruction_error": [5, np.nan, 4]}
    training, validation = plot.learning_curve(make_model(random(2, 3), history_=history)).lines
    assert training.get_xydata().tolist() == [[1, 4], [2, 3], [3, 2]]
    assert validation.get_xydata().tolist() == [[1, 5], [3, 4]]
    assert (training.get_label(), validation.get_label()) == ("Training", "Validation")


@pytest.mark.parametrize(("ratio", "scale"), [(0.01, "log"), (0, "linear"), (np.nan, "linear")])
def test_one_epoch_shows_and_update_ratios_are_on_a_log_scale(ratio, scale):
    model = make_model(random(2, 3), history_={"update_ratio": [ratio]})
    ax = plot.learning_curve(model, "update_ratio")
    render(ax.figure)
    assert ax.lines[0].get_marker() == "."
    assert ax.get_yscale() == scale


def test_diagnostics_draws_every_metric_once_and_every_weight():
    metrics = ["reconstruction_error", "val_reconstruction_error", "swap_rate", "val_new"]
    history = {metric: [index] for index, metric in enumerate(metrics)}
    *curves, histogram = plot.diagnostics(make_model(random(2, 3), history_=history)).axes
    assert [[line.get_ydata()[0] for line in ax.lines] for ax in curves] == [[0, 1], [2], [3]]
    assert sum(bar.get_height() for bar in histogram.patches) == 6


def test_diagnostics_marks_erased_dead_and_saturated_units():
    weights = np.outer([2, 0, 2, 2, 0.02], [1, -1, 1])
    model = make_model(weights, intercept_hidden=np.array([0, -20, 20, -20, 1]))
    _, activity = plot.diagnostics(model, random(20, 3)).axes
    units = {line.get_label(): line.get_xdata().tolist() for line in activity.lines}
    assert units == {"1 working": [0], "1 erased": [4], "2 dead": [1, 3], "1 saturated": [2]}


@pytest.mark.parametrize(("shape", "size"), [((16, 64), 0.6), ((4, 64), 0.001), ((30, 7), 1000)])
def test_the_colour_bars_labels_are_inside_the_picture(shape, size):
    figure = plot.weights(make_model(np.random.default_rng(0).normal(0, size, shape))).figure
    figure.canvas.draw()
    assert all(figure.bbox_inches.contains(*corner) for corner in figure.get_tightbbox().corners())


def test_activity_is_not_misled_by_sorted_rows():
    model = make_model(np.array([[40.0]]), intercept_hidden=np.array([-20]))
    working = plot.diagnostics(model, np.repeat([[0], [1]], 10_000, axis=0)).axes[-1].lines[0]
    assert working.get_ydata() == pytest.approx([0.5], abs=0.03)


def test_given_axes_are_used_and_matplotlib_is_left_alone():
    model = make_model(random(2, 4), history_={"reconstruction_error": [1.0]})
    settings = dict(mpl.rcParams)
    for draw, arguments in [
        (plot.images, [random(2, 4)]),
        (plot.reconstructions, [model, random(2, 4)]),
        (plot.weights, [model]),
        (plot.samples, [model]),
        (plot.learning_curve, [model]),
    ]:
        ax = Figure().subplots()
        assert draw(*arguments, ax=ax) is ax
        assert ax.has_data()
    assert not plt.get_fignums()
    assert dict(mpl.rcParams) == settings


@pytest.mark.parametrize(
    ("X", "options", "message"),
    [
        (random(4), {}, r"reshape\(1, -1\)"),
        (random(0, 4), {}, "at least one row"),
        (pd.DataFrame({"colour": ["red"]}), {}, "Only numbers.*red"),
        (random(2, 60), {"image_shape": (6, 9)}, "54 pixels, but a row has 60"),
        (random(2, 60), {"image_shape": (-6, -10)}, r"\(height, width\)"),
        (random(2, 60), {"image_shape": 60}, r"\(height, width\)"),
        (random(2, 4), {"n_columns": 0}, "n_columns must be"),
    ],
)
def test_bad_data_and_options_are_explained_and_leave_no_figure(X, options, message):
    with pytest.raises(ValueError, match=message):
        plot.images(X, **options)
    assert not plt.get_fignums()


def test_bad_requests_of_a_model_are_explained():
    with pytest.raises(ValueError, match="call fit first"):
        plot.weights(object())
    with pytest.raises(ValueError, match="n_samples must be"):
        plot.samples(make_model(random(2, 3)), 0)
    with pytest.raises(ValueError, match="RBM takes no label"):
        plot.samples(make_model(random(2, 3)), label=1)
    with pytest.raises(ValueError, match="no training history"):
        plot.learning_curve(make_model(random(2, 3)))
    with pytest.raises(ValueError, match=r"'loss' was not recorded.*swap_rate"):
        plot.learning_curve(make_model(random(2, 3), history_={"swap_rate": [0.5]}), "loss")


def test_codes_are_drawn_where_the_model_puts_them_with_labels_as_text():
    model, X, y = make_model(random(2, 5)), random(30, 5), np.array(["$x^$", "_a", "b"] * 10)
    ax = plot.codes(model, X, y)
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["$x^$", "_a", "b"]
    assert_allclose(ax.collections[2].get_offsets(), model.transform(X[y == "b"]))
    render(ax.figure)
    assert_array_equal(plot.codes(model, X, X[:, 0]).collections[0].get_array(), X[:, 0])
    with pytest.raises(ValueError, match="3 units, not 2"):
        plot.codes(make_model(random(3, 5)), X)
