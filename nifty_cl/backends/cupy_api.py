"""The part of NumPy's and SciPy's interface that CuPy 14 has. A test holds it against CuPy."""


def _names(prefix: str, text: str) -> frozenset[str]:
    return frozenset(prefix + name for name in text.split())


UFUNCS = _names(
    "",
    """
    absolute add arccos arccosh arcsin arcsinh arctan arctan2 arctanh bitwise_and bitwise_count
    bitwise_or bitwise_xor cbrt ceil conjugate copysign cos cosh deg2rad degrees divide divmod equal
    exp exp2 expm1 fabs float_power floor floor_divide fmax fmin fmod frexp gcd greater
    greater_equal heaviside hypot invert isfinite isinf isnan lcm ldexp left_shift less less_equal
    log log10 log1p log2 logaddexp logaddexp2 logical_and logical_not logical_or logical_xor matmul
    maximum minimum modf multiply negative nextafter not_equal positive power rad2deg radians
    reciprocal remainder right_shift rint sign signbit sin sinh sqrt square subtract tan tanh trunc
    """,
)

FUNCTIONS = (
    _names(
        "",
        """
        all allclose amax amin angle any append apply_along_axis apply_over_axes arange argmax
        argmin argpartition argsort argwhere around array array_equal array_equiv array_split
        asanyarray asarray ascontiguousarray asfortranarray astype atleast_1d atleast_2d atleast_3d
        average bincount broadcast_arrays broadcast_to can_cast choose clip column_stack
        common_type compress concatenate convolve copy copyto corrcoef correlate count_nonzero cov
        cross cumprod cumsum cumulative_prod cumulative_sum delete diag diag_indices_from diagflat
        diagonal diff digitize dot dsplit dstack ediff1d einsum empty empty_like expand_dims extract
        eye fill_diagonal fix flatnonzero flip fliplr flipud frombuffer fromfile fromfunction
        fromiter fromstring full full_like genfromtxt gradient histogram histogram2d histogramdd
        hsplit hstack i0 identity imag inner interp intersect1d isclose iscomplex iscomplexobj isin
        isneginf isposinf isreal isrealobj ix_ kron lexsort lib.stride_tricks.sliding_window_view
        linspace loadtxt logspace matrix_transpose max may_share_memory mean median meshgrid min
        min_scalar_type moveaxis nan_to_num nanargmax nanargmin nancumprod nancumsum nanmax nanmean
        nanmedian nanmin nanprod nanstd nansum nanvar ndim nonzero ones ones_like outer packbits pad
        partition percentile piecewise place poly polyadd polyfit polymul polysub polyval prod ptp
        put put_along_axis putmask quantile ravel ravel_multi_index real real_if_close repeat
        require reshape resize result_type roll rollaxis rot90 round searchsorted select
        setdiff1d setxor1d shape shares_memory sinc size sort sort_complex split squeeze stack std
        sum swapaxes take take_along_axis tensordot tile trace transpose trapezoid tri tril
        tril_indices_from trim_zeros triu triu_indices_from union1d unique unique_all unique_counts
        unique_inverse unique_values unpackbits unravel_index unwrap vander var vdot vsplit vstack
        where zeros zeros_like
        """,
    )
    | _names(
        "fft.",
        """
        fft fft2 fftn fftshift hfft ifft ifft2 ifftn ifftshift ihfft irfft irfft2 irfftn rfft rfft2
        rfftn
        """,
    )
    | _names(
        "linalg.",
        """
        cholesky cond cross det eig eigh eigvals eigvalsh inv lstsq matmul matrix_power matrix_rank
        matrix_transpose norm pinv qr slogdet solve svd tensorinv tensorsolve
        """,
    )
)

SPECIAL = _names(
    "scipy.special.",
    """
    bdtr bdtrc bdtri beta betainc betaincinv betaln binom boxcox boxcox1p cbrt chdtr chdtrc chdtri
    cosdg cosm1 cotdg ellipeinc ellipj ellipk ellipkinc ellipkm1 entr erf erfc erfcinv erfcx erfinv
    exp1 exp10 exp2 expi expit expm1 expn exprel fdtr fdtrc fdtri gamma gammainc gammaincc
    gammainccinv gammaincinv gammaln gammasgn gdtr gdtrc huber i0 i0e i1 i1e inv_boxcox
    inv_boxcox1p j0 j1 k0 k0e k1 k1e kl_div log1p log_expit log_ndtr loggamma logit lpmv nbdtr
    nbdtrc nbdtri ndtr ndtri pdtr pdtrc pdtri poch pseudo_huber psi radian rel_entr rgamma round
    shichi sici sindg tandg wright_bessel xlog1py xlogy y0 y1 yn zetac
    """,
)

REAL_ONLY = _names("logical_", "and not or xor") | (
    SPECIAL
    - _names("scipy.special.", "expm1 gamma log1p loggamma psi rgamma shichi sici xlog1py xlogy")
)

ONE_DIMENSIONAL = _names("", "meshgrid polyadd polysub trim_zeros")

# NumPy returns a bool, and CuPy a 0-d array.
VERDICTS = _names("", "allclose array_equal array_equiv")

UFUNC_METHODS = _names("", "add.reduce add.accumulate multiply.reduce multiply.accumulate")

# The dtypes, by character code, for which a ufunc has an `at`.
AT_DTYPES = {
    "add.at": "ilqILQefd",
    "subtract.at": "iI",
    "maximum.at": "ilqILQfd",
    "minimum.at": "ilqILQfd",
    "bitwise_and.at": "ilqILQ",
    "bitwise_or.at": "ilqILQ",
    "bitwise_xor.at": "ilqILQ",
}

# No function takes these parameters, except that `copyto` has ``where``.
_NEVER_TAKEN = frozenset({"where", "initial", "device", "like", "stable", "correction", "mean"})

# Further parameters that NumPy has and CuPy lacks.
_MISSING_PARAMETERS = {
    "argpartition": {"kind", "order"},
    "argsort": {"order"},
    "array": {"ndmax"},
    "broadcast_arrays": {"subok"},
    "broadcast_to": {"subok"},
    "copy": {"subok"},
    "count_nonzero": {"keepdims"},
    "einsum": {"out"},
    "isin": {"kind"},
    "lexsort": {"axis"},
    "linalg.cholesky": {"upper"},
    "linalg.matrix_rank": {"hermitian", "rtol"},
    "linalg.pinv": {"hermitian", "rtol"},
    "linalg.svd": {"hermitian"},
    "partition": {"kind", "order"},
    "percentile": {"weights"},
    "quantile": {"weights"},
    "sort": {"order"},
    "take": {"mode"},
    "trim_zeros": {"axis"},
    "unique": {"sorted"},
    "unpackbits": {"count"},
    **{name: {"out"} for name in FUNCTIONS if name.startswith("fft.") and "shift" not in name},
}


def missing_parameters(name: str) -> frozenset[str]:
    """The keywords that CuPy's function of this name does not take."""
    missing = _NEVER_TAKEN.union(_MISSING_PARAMETERS.get(name, ()))
    return missing - {"where"} if name == "copyto" else missing


_QUANTILE_METHODS = ("linear", "lower", "higher", "midpoint", "nearest")


def check_quantile_method(method: str) -> None:
    """Refuse the methods of `numpy.quantile` that CuPy lacks."""
    if method not in _QUANTILE_METHODS:
        raise ValueError(f"method must be one of {_QUANTILE_METHODS} on a device, got {method!r}")


# CuPy has these, but no device offers them.
WITHHELD = {
    "roots": "CuPy's fails for nearly all polynomials",
    "add.reduceat": "CuPy's subtracts cumulative sums, and so loses small bins after large ones",
    **dict.fromkeys(
        ("array2string", "array_repr", "array_str", "save", "savetxt", "savez", "savez_compressed"),
        "it would copy the array to the host",
    ),
}
