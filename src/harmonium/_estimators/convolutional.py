"""The convolutional RBM, for images."""

import math
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags

from harmonium._backends.device import Device
from harmonium._common.keys import fold
from harmonium._common.limits import check_columns
from harmonium._data.images import check_stack, image_encoding, image_shape, stack_shape
from harmonium._data.table import Table
from harmonium._data.validation import rows_to_infer, rows_to_learn, weighted
from harmonium._estimators import constraints as allow
from harmonium._estimators.base import FilePath, key_from
from harmonium._estimators.columns import ColumnEstimator
from harmonium._io.model_file import Record
from harmonium._models.convolutional.fitted import FittedConvolutional
from harmonium._training.dataset import Dataset, data_digests
from harmonium._tuning.convolutional import ConvolutionalSettings, fit_convolutional

_SHAPE = allow.Allowed(
    "(height, width) or (height, width, channels)",
    lambda x: np.shape(x) in ((2,), (3,)) and all(map(allow.whole(1).accepts, x)),
)
_NO_MISSING = "A ConvolutionalRBM needs whole images: fill it in, or drop the row."


@dataclass(repr=False, eq=False)
class ConvolutionalRBM(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ColumnEstimator[Any]):
    """An RBM of images whose filters are shared between places, with probabilistic max pooling.

    It needs the extra ``harmonium[torch]``. `X` is a stack of grey or colour images, with any
    channels last, or the same as flat rows. Each "auto" can be read after `fit` with a trailing
    underscore.

    Parameters
    ----------
    n_filters : int, default=40
    filter_size : int or "auto", default="auto"
        The side of a filter. "auto" is 1.3 times the root of the images' shorter side.
    pool_size : int, default=2
        The side of the squares of hidden units in which at most one is on.
    image_shape : (height, width), (height, width, channels) or "auto", default="auto"
        "auto" is that of a stack. For flat rows it is the shape in which neighbours are
        alike, which also finds the maps of another `ConvolutionalRBM`.
    visible : {"auto", "bernoulli", "gaussian"}, default="auto"
        "auto" is Gaussian for photographs, in which over 30% of the pixels are neither black nor
        white. Such units see whitened images of even contrast, and results keep each image's own
        mean colour and local contrast.
    input_range : (low, high) or "auto", default="auto"
        As in `RBM`.
    sparsity_target : float or "auto", default="auto"
        How often a pool is on. "auto" is 0.05.
    n_iter : int or "auto", default="auto"
        Epochs of CD-1.
    learning_rate : float or "auto", default="auto"
        Adam's. It warms up, then falls to zero at the end of the run.
    weight_decay, batch_size : number or "auto", default="auto"
    device, n_threads, random_state, verbose
        As in `RBM`.

    Attributes
    ----------
    filters_ : ndarray of shape (n_filters, filter_size, filter_size, channels)
    image_shape_, pooled_shape_ : (height, width, channels)
        Of a row that goes into `transform`, and of one that comes out.
    n_iter_ : int
    history_ : dict of str to list of float
        After each epoch, the "loss": the share of the variance that reconstructions leave.
    """

    _allowed: ClassVar = {
        "n_filters": allow.whole(1),
        "filter_size": allow.AUTO | allow.whole(1),
        "pool_size": allow.whole(1),
        "image_shape": allow.AUTO | _SHAPE,
        "visible": allow.one_of("auto", "bernoulli", "gaussian"),
        "sparsity_target": allow.AUTO | allow.SHARE,
    }

    n_filters: int = 40
    _: KW_ONLY
    filter_size: int | str = "auto"
    pool_size: int = 2
    image_shape: tuple[int, ...] | str = "auto"
    visible: str = "auto"
    input_range: tuple[float, float] | str = "auto"
    sparsity_target: float | str = "auto"
    n_iter: int | str = "auto"
    learning_rate: float | str = "auto"
    weight_decay: float | str = "auto"
    batch_size: int | str = "auto"
    device: str = "cpu"
    n_threads: int | None = None
    random_state: Any = None
    verbose: int = 0

    def fit(
        self,
        X: ArrayLike,
        y: object = None,
        *,
        sample_weight: ArrayLike | None = None,
        X_val: ArrayLike | None = None,
        callback: Callable[[Self], Any] | None = None,
        checkpoint: FilePath | None = None,
    ) -> Self:
        """Train the model. The arguments are those of `RBM.fit`."""
        with self._fitting(X_val=X_val, callback=callback, checkpoint=checkpoint) as group:
            table, validation = self._read(X, {}, "X", group, reset=True), None
            check_columns(table.values.shape[1])
            table.refuse_missing(_NO_MISSING)
            shape = image_shape(self.image_shape, stack_shape(X), table, self._image_format)
            self._set_encoding(image_encoding(table, shape, self.visible, self.input_range))
            self._follow(self._checkpointed(checkpoint, group), table)
            data = weighted(rows_to_learn(table, self._encoding), sample_weight, group)
            if X_val is not None:
                check_stack(stack_shape(X_val), shape)
                table = self._read(X_val, {}, "X_val", group)
                table.refuse_missing(_NO_MISSING)
                validation = Dataset(rows_to_infer(table, self._encoding), group=group)
            settings = self._settings(ConvolutionalSettings, image_shape=shape)

            def digests() -> dict[str, str]:
                return data_digests(data, validation) | {"image_shape": str(shape)}

            with self._run(group, callback, checkpoint, digests) as run:
                fit_convolutional(settings, data, validation, run)
        return self

    def transform(self, X: ArrayLike) -> np.ndarray:
        """Give the probability that each pool is on, as flat rows of the shape `pooled_shape_`.

        Returns
        -------
        ndarray of shape (n_samples, prod(pooled_shape_))
        """
        rows = self._rows(X)
        return self._fitted.map(self._device, rows, lambda model, images, _: model.pooled(images))

    def reconstruct(self, X: ArrayLike) -> np.ndarray:
        """Give the means of the pixels, given the means that each image gives the hidden units.

        Returns
        -------
        ndarray of the shape of `X`
        """
        return self._images(X, lambda model, images, _: model.reconstruct(images))

    def reconstruction_error(self, X: ArrayLike) -> float:
        """Give the squared error of `reconstruct`, summed in each image and averaged over them."""
        images = self._table(X).dense(slice(None))
        return float(np.square(self.reconstruct(X).reshape(images.shape) - images).sum(1).mean())

    def gibbs(self, X: ArrayLike, n_steps: int = 1, *, random_state: Any = None) -> np.ndarray:
        """Run a Gibbs chain from each image, and give its last visible state.

        Returns
        -------
        ndarray of the shape of `X`
        """
        allow.check("n_steps", n_steps, allow.whole(1))
        key = key_from(random_state)
        return self._images(X, lambda model, x, first: model.gibbs(x, n_steps, fold(key, first)))

    def _images(self, X: Any, compute: Callable[..., np.ndarray]) -> np.ndarray:
        units = self._fitted.map(self._device, self._rows(X), compute, gives_images=True)
        return self._encoding.decode(units).reshape(len(units), *stack_shape(X) or [-1])

    def _table(self, X: Any, name: str = "X") -> Table:
        check_stack(stack_shape(X), self._fitted.image_shape)
        table = super()._table(X, name)
        table.refuse_missing(_NO_MISSING)
        return table

    @property
    def _device(self) -> Device:
        return super()._device.without_kernels()

    @property
    def _n_features_out(self) -> int:
        return math.prod(self.pooled_shape_)

    def _set_fitted(self, fitted: FittedConvolutional) -> None:
        super()._set_fitted(fitted)
        self.filters_ = fitted.parameters.weights
        self.image_shape_, self.pooled_shape_ = fitted.image_shape, fitted.pooled_shape

    def _set_state(self, state: Record) -> None:
        self._set_fitted(FittedConvolutional.from_record(state))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan, tags.input_tags.three_d_array = False, True
        return tags
