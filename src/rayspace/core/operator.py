"""Linear operators with an exact adjoint, and their algebra."""

import math
import pkgutil
import warnings
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from rayspace.core.arrays import Array, Shape, as_shape
from rayspace.core.devices import HOST, device_of
from rayspace.core.errors import RayspaceError, RayspaceWarning

if TYPE_CHECKING:
    from scipy.sparse.linalg import LinearOperator


class Window(NamedTuple):
    """An operator on part of its input, and the rows and columns of the measurements which that part reaches."""

    operator: "Operator"
    rows: slice
    cols: slice

    @property
    def reach(self) -> tuple[slice, ...]:
        """The index of the reached measurements in the whole operator's output."""
        return (slice(None),) * self.operator.output_axis + (self.rows, self.cols)


class Operator:
    """A linear map from arrays of `input_shape` to arrays of `output_shape`, with its transpose.

    `forward` and `adjoint` each take one array and return one. A subclass passes none, and instead overrides
    `_forward` and `_adjoint`, which fill a contiguous `out` of the input's dtype, and `_window` if it can.
    """

    #: The axis of the pixel rows, which the columns follow: 2 in a ray space, 1 in a stack of shots.
    input_axis = 2
    output_axis = 1
    #: For arrays on a GPU: True if `_forward` and `_adjoint` take them too, or the "module:function" that launches
    #: its kernels, as function(operator, x, y, transpose). With neither, they are copied to the host and back.
    _cuda: bool | str = False

    def __init__(
        self,
        forward: Callable[[Array], ArrayLike] | None,
        adjoint: Callable[[Array], ArrayLike] | None,
        input_shape: Sequence[int],
        output_shape: Sequence[int],
    ) -> None:
        self.input_shape = as_shape(input_shape, "input_shape")
        self.output_shape = as_shape(output_shape, "output_shape")
        self._functions = {"forward": forward, "adjoint": adjoint}
        if forward is not None:
            self._cuda = True

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.input_shape} -> {self.output_shape}>"

    def forward(self, x: ArrayLike, out: Array | None = None) -> Array:
        """A·x. float64 stays float64, and all else becomes float32. An array on a GPU gives one of its kind there."""
        return self._checked(x, out, transpose=False)

    def adjoint(self, y: ArrayLike, out: Array | None = None) -> Array:
        """Aᵀ·y, the exact transpose under plain sums."""
        return self._checked(y, out, transpose=True)

    @property
    def has_window(self) -> bool:
        """Whether `window` works. An operator without it is solved whole."""
        return type(self)._window is not Operator._window

    def window(self, rows: slice, cols: slice) -> Window:
        """The operator on these pixel rows and columns of the input.

        With `x` zero elsewhere, `forward(x)[w.reach]` equals `w.operator.forward(x[:, :, rows, cols])`,
        and all other measurements are zero.
        """
        if self.has_window:
            height, width = self.input_shape[self.input_axis :][:2]
            rows, cols = _span(rows, height), _span(cols, width)
        return self._window(rows, cols)

    def as_scipy(self, dtype: DTypeLike = np.float32) -> "LinearOperator":
        """A view on flat vectors, for `scipy.sparse.linalg` and PyLops."""
        from scipy.sparse.linalg import LinearOperator

        return LinearOperator(
            (math.prod(self.output_shape), math.prod(self.input_shape)),
            matvec=lambda x: self.forward(x.reshape(self.input_shape)).ravel(),
            rmatvec=lambda y: self.adjoint(y.reshape(self.output_shape)).ravel(),
            dtype=np.dtype(dtype),
        )

    @property
    def T(self) -> "Operator":
        """The transpose, as an operator."""
        return _Transpose(self)

    def __matmul__(self, inner: "Operator") -> "Operator":
        if not isinstance(inner, Operator):
            raise RayspaceError("`@` composes two operators; apply one to an array with forward(x)")
        return _Product(self, inner)

    def _checked(self, values: ArrayLike, out: Array | None, transpose: bool) -> Array:
        name, device = "adjoint" if transpose else "forward", device_of(values)
        shape, to = (self.output_shape, self.input_shape) if transpose else (self.input_shape, self.output_shape)
        with device.current():
            array = device.floats(values, f"the input of {name}")
            if array.shape != shape:
                raise RayspaceError(f"{name} takes the shape {shape}, not {tuple(array.shape)}")
            if out is not None and not (device.is_writable(out) and (out.shape, out.dtype) == (to, array.dtype)):
                raise RayspaceError(f"out must be a writable {array.dtype} array of the shape {to}, where the input is")
            array = device.contiguous(array)
            result = out if out is not None and device.can_fill(out, array) else device.empty(to, array.dtype)
            self._dispatch(array, result, transpose)
            if out is None or out is result:
                return result
            out[...] = result
        return out

    def _dispatch(self, source: Array, out: Array, transpose: bool) -> None:
        """The one place that chooses between the CPU and a GPU."""
        if isinstance(source, np.ndarray) or self._cuda is True:
            (self._adjoint if transpose else self._forward)(source, out)
        elif self._cuda:
            pkgutil.resolve_name(self._cuda)(self, *((out, source) if transpose else (source, out)), transpose)
        else:
            warnings.warn(f"{self!r} has no CUDA kernel, so it runs on the CPU, on a copy", RayspaceWarning, 4)
            device = device_of(source)
            out[...] = device.upload(self._checked(device.download(source), None, transpose))

    def _forward(self, x: Array, out: Array) -> None:
        self._call("forward", x, out)

    def _adjoint(self, y: Array, out: Array) -> None:
        self._call("adjoint", y, out)

    def _window(self, rows: slice, cols: slice) -> Window:
        raise RayspaceError(f"{self!r} has no window; apply it to the whole input")

    def _call(self, name: str, array: Array, out: Array) -> None:
        function = self._functions[name]
        if not callable(function):
            raise RayspaceError(f"the operator's {name} must be a function of one array, not {function!r}")
        values, device = function(array), device_of(array)
        if device_of(values) != device:
            place = "on the host" if device is HOST else f"in {device.xp.__name__}, on GPU {device.index}"
            raise RayspaceError(f"the operator's {name} must return an array where its input is, {place}")
        result = device.floats(values, f"the result of the operator's {name}")
        if result.shape != out.shape:
            raise RayspaceError(f"the operator's {name} returned the shape {result.shape}, but declares {out.shape}")
        out[...] = result


def dot_test(operator: Operator, *, dtype: DTypeLike = np.float64, seed: int = 0) -> float:
    """The relative gap between ⟨A·x, y⟩ and ⟨x, Aᵀ·y⟩ for random x and y.

    An exact adjoint stays below 1e-12 in float64 and 1e-5 in float32. A wrong one gives a gap near 1.
    """
    rng = np.random.default_rng(seed)
    x = rng.standard_normal(operator.input_shape).astype(dtype, copy=False)
    y = rng.standard_normal(operator.output_shape).astype(dtype, copy=False)
    left, right = operator.forward(x).astype(np.float64, copy=False), operator.adjoint(y).astype(np.float64, copy=False)
    left *= y
    right *= x
    # Each sum is a random walk, which may end near zero by chance; its expected length is the steady yardstick.
    scale = max(np.linalg.norm(left), np.linalg.norm(right), np.finfo(np.float64).tiny)
    return float(abs(left.sum() - right.sum()) / scale)


def resized(shape: Shape, axis: int, rows: slice, cols: slice) -> Shape:
    """`shape` with its pixel axes cut to `rows` and `cols`."""
    return (*shape[:axis], rows.stop - rows.start, cols.stop - cols.start, *shape[axis + 2 :])


def reached(start: float, stop: float, length: int) -> slice:
    """The whole samples from `start` to `stop` among `length`. It holds at least one, as no operator is empty."""
    first = min(max(math.floor(start), 0), length - 1)
    return slice(first, min(max(math.ceil(stop), first + 1), length))


def _span(part: slice, length: int) -> slice:
    start, stop, step = part.indices(length)
    if step != 1 or stop <= start:
        raise RayspaceError(f"a window needs consecutive pixels among the {length} there are, not {part}")
    return slice(start, stop)


class _Transpose(Operator):
    _cuda = True

    def __init__(self, original: Operator) -> None:
        super().__init__(None, None, original.output_shape, original.input_shape)
        self.input_axis, self.output_axis = original.output_axis, original.input_axis
        self._original = original

    def _forward(self, x: Array, out: Array) -> None:
        self._original._dispatch(x, out, transpose=True)

    def _adjoint(self, y: Array, out: Array) -> None:
        self._original._dispatch(y, out, transpose=False)


class _Product(Operator):
    _cuda = True

    def __init__(self, outer: Operator, inner: Operator) -> None:
        if outer.input_shape != inner.output_shape:
            raise RayspaceError(f"cannot compose {outer!r} after {inner!r}: the shapes between them differ")
        super().__init__(None, None, inner.input_shape, outer.output_shape)
        self.input_axis, self.output_axis = inner.input_axis, outer.output_axis
        self.outer, self.inner = outer, inner

    def _forward(self, x: Array, out: Array) -> None:
        self.outer._dispatch(self.inner.forward(x), out, transpose=False)

    def _adjoint(self, y: Array, out: Array) -> None:
        self.inner._dispatch(self.outer.adjoint(y), out, transpose=True)

    @property
    def has_window(self) -> bool:
        return self.outer.has_window and self.inner.has_window

    def _window(self, rows: slice, cols: slice) -> Window:
        inner = self.inner.window(rows, cols)
        outer = self.outer.window(inner.rows, inner.cols)
        return outer._replace(operator=outer.operator @ inner.operator)
