"""Expressions for `NumpyOperator`, and their check against NumPy and finite differences.

An expression names its inputs: the real vectors ``x`` and ``y``, the positive one ``p``, ``u`` in
(0, 1), the matrices ``m`` and ``n``, the cube ``t``, the number ``s``, and the complex vectors
``z`` and ``w`` and matrix ``c``. Capitals are constants.
"""

import re

import numpy as np
import scipy.sparse
from scipy import special

import nifty_cl as ift

_rng = np.random.default_rng(5)
SHAPES = {"m": (5, 6), "n": (6, 5), "c": (5, 6), "t": (3, 4, 5), "s": ()}
SHAPES |= dict.fromkeys("xypuzw", (6,))
CONSTANTS = {
    "A": _rng.normal(size=(7, 6)),
    "C": _rng.normal(size=(7, 6)) + 1j * _rng.normal(size=(7, 6)),
    "V": _rng.normal(size=6),
    "LONG": _rng.normal(size=41),
    "GRID": np.array([-1.5, -0.7, -0.1, 0.2, 0.9, 1.3]),
    "MASK": _rng.random((5, 6)) < 0.5,
    "I": np.array([4, 0, 0, -1, 2, 3]),
    "S": scipy.sparse.csr_array(_rng.normal(size=(4, 6)) * (_rng.random((4, 6)) < 0.5)),
}


def drawn(name, rng):
    values = rng.normal(size=SHAPES[name])
    if name in "zwc":
        return values + 1j * rng.normal(size=SHAPES[name])
    return np.asarray({"p": np.exp(values / 2), "u": special.expit(values)}.get(name, values))


def function_of(source, numpy=np, scipy_special=special):
    """A function of a dict, from statements that end in an expression; and the inputs' names."""
    *statements, last = source.replace("; ", "\n").split("\n")
    names = sorted({*re.findall(r"(?<![\w.'\">])[a-z](?![\w'\"=])", source)} & {*SHAPES})
    lines = [f"{name} = inputs['{name}']" for name in names] + statements + [f"return {last}"]
    space = {"np": numpy, "sp": scipy_special, **CONSTANTS}
    exec("def func(inputs):\n    " + "\n    ".join(lines), space)
    return space["func"], names


def domain_of(array):
    return ift.makeDomain(ift.UnstructuredDomain(np.shape(array)) if np.ndim(array) else ())


def field(arrays, device_id=-1, precision=np.float64):
    if isinstance(arrays, dict):
        return ift.MultiField.from_dict(
            {k: field(a, device_id, precision) for k, a in arrays.items()}
        )
    dtype = ift.to_complex(precision) if np.iscomplexobj(arrays) else precision
    return ift.makeField(domain_of(arrays), np.asarray(arrays, dtype)).at(device_id)


def like(array, rng):
    values = rng.normal(size=np.shape(array))
    return values + 1j * rng.normal(size=np.shape(array)) if np.iscomplexobj(array) else values


def assert_close(found, wanted, tolerance):
    scale = tolerance * max(np.max(abs(wanted)), 1)
    np.testing.assert_allclose(found, wanted, rtol=0, atol=scale, equal_nan=False)


def check(source, device_id=-1, precision=np.float64, compiled=False, seed=0):
    """Hold the value against NumPy, the Jacobian against differences, and then the adjoint."""
    rng, (func, names) = np.random.default_rng(seed), function_of(source)
    point = {name: drawn(name, rng) for name in names}
    change = {name: like(values, rng) for name, values in point.items()}

    def plain(step):
        with np.errstate(all="ignore"):
            return np.asarray(func({k: np.array(point[k] + step * change[k]) for k in names})) * 1.0

    wanted, x = plain(0), field(point, device_id, precision)
    op = ift.NumpyOperator(x.domain, domain_of(wanted), func)
    cotangent, is_single = like(wanted, rng), precision == np.float32
    with ift.config.override(compile_min_size=0):
        if compiled:
            report = (op := ift.compile(op)).report(x)
            assert report.startswith("Compiled") and "as it is" not in report, report
        result = op(ift.Linearization.make_var(x))
        forward = result.jac(field(change, device_id, precision))
        backward = result.jac.adjoint(weights := field(cotangent, device_id, precision))
    for own, model in ((result.val, weights), (forward, weights), (backward, x)):
        assert (own.dtype, own.device_id) == (model.dtype, model.device_id)
    assert_close(result.val.asnumpy(), wanted, 5e-5 if is_single else 1e-12)
    slope = (8 * (plain(1e-5) - plain(-1e-5)) - plain(2e-5) + plain(-2e-5)) / 12e-5
    scale = max(1, np.max(abs(wanted)) / max(np.max(abs(slope)), 1))
    assert_close(forward.asnumpy(), slope, scale * (5e-4 if is_single else 2e-8))
    terms = (cotangent.conj() * forward.asnumpy()).real
    back = sum(np.vdot(values, change[k]).real for k, values in backward.asnumpy().items())
    assert abs(terms.sum() - back) <= (1e-4 if is_single else 1e-11) * max(abs(terms).sum(), 1)
    return func, point, change, forward.asnumpy(), cotangent, backward.asnumpy()


def _each(template, names):
    return [template.replace("$", name) for name in names.split()]


def _lines(text):
    return [line.strip() for line in text.strip().splitlines()]


UFUNCS = [
    *_each("np.$(x)", "exp expm1 exp2 sin cos tan arctan sinh cosh tanh arcsinh cbrt square abs"),
    *_each("np.$(x)", "fabs negative positive reciprocal conj deg2rad rad2deg sinc angle i0"),
    *_each("np.$(3 * x) * x", "floor ceil rint trunc sign signbit round fix isfinite isnan isinf"),
    *_each("np.$(p)", "sqrt log log2 log10 log1p"),
    *_each("np.$(u)", "arcsin arccos arctanh"),
    *_each("np.$(m, x)", "add subtract multiply divide arctan2 hypot logaddexp logaddexp2 mod"),
    *_each("np.$(m, x)", "fmod floor_divide copysign maximum minimum fmax fmin heaviside less"),
    *_each("np.$(z)", "exp expm1 exp2 log log2 log10 log1p sqrt square abs angle sign conj sinc"),
    *_each("np.$(z)", "sin cos tan sinh cosh tanh arcsin arccos arctan arcsinh arccosh arctanh"),
    *_each("np.$(z)", "real imag negative reciprocal"),
    *_each("z $ w + (x $ w) + (z $ x) + (2j $ z) + (p $ 1j)", "+ - * / **"),
    *_each("x ** $ + z ** $", "0 1 2 3 -1 -2 7 11"),
    *_lines("""
    np.arccosh(1 + p) + p**x + 2**x + p**0.5 + p**-1.5 + p**V + np.float_power(p, 2.5) + z**0.5
    abs(z) ** 2 + np.exp(1j * x) + np.sqrt(x + 0j) + np.log(x + 0j) + np.angle(z, deg=True)
    divmod(x, p)[1] + np.modf(3 * x)[0] + np.ldexp(x, I) + np.round(x, 1) + np.sinc(x / 100)
    np.where((x > 0) & ~(y > 0) | (x < -1) ^ (y < 0), x, z) + (x > 0) * y + np.logical_not(x > y)
    np.clip(m, -0.5, p) + m.clip(max=0.2) + np.clip(V, x, None) + np.clip(m, None, s)
    np.select([x > 0.5, x > -0.5], [y, 2.0], x) + np.nan_to_num(np.log(x), nan=2.0)
    np.piecewise(x, [x < 0, x > 0.3], [np.sin, lambda a: a**2, 3.0])
    np.divide(x, y, out=np.ones_like(x), where=y > 0) + np.subtract.outer(x, y)
    np.polyval(V, x) + np.polyval(y, V) + np.polyval(y, z) + np.polyval([2.0], x)
    (3 * x).astype(int) * x + x.astype(np.float32).astype(complex).imag + (x > 0).astype(float)
    np.isclose(x, y, atol=1) * x + (z == w) + np.isfinite(z)
    np.float32(2) * x + x * [1, 2, 3, 4, 5, 6]
    """),
]
SPECIAL = [
    *_each("sp.$(2 * x)", "erf erfc erfcx erfi dawsn ndtr log_ndtr expit log_expit exprel exp10"),
    *_each("sp.$(2 * x)", "gamma gammaln rgamma digamma j0 j1 i0 i1 i0e i1e expi cbrt cosm1 sinc"),
    *_each("sp.$(p)", "y0 y1 k0 k1 k0e k1e exp1 entr loggamma log1p expm1 exp2 sindg cosdg"),
    *_each("sp.$(u)", "erfinv erfcinv ndtri logit"),
    *_each("sp.$(u, p)", "xlogy xlog1py rel_entr kl_div beta betaln boxcox boxcox1p huber"),
    *_each("sp.$(2.5, u)", "gammainc gammaincc gammaincinv gammainccinv pseudo_huber"),
    *_each("sp.$(0, p) + sp.$(1, p)", "jv iv ive"),
    *_each("sp.$(3, p) + sp.$(0, p)", "yv kv kve eval_legendre eval_chebyt eval_chebyu"),
    *_each("sp.$(4, x)", "eval_hermite eval_hermitenorm eval_laguerre"),
    *_lines("""
    sp.jn(5, 2 * m * p) + sp.eval_genlaguerre(3, s * s, p) + sp.betainc(2.0, 0.7, u)
    sp.wofz(np.append(z, 30 * x + 1j * p))
    sp.erf(np.append(z, z / 9))
    sp.voigt_profile(3 * m, p * [0, 1, 1, 1, 1, 1], u * [1, 0, 1, 1, 1, 1])
    sp.log_ndtr(-30 * p) + sp.erfcx(20 * p) + sp.expit(800 * x) + sp.exprel(x / 100)
    """),
]
FOURIER = [
    *_each("np.fft.$(m)", "fft ifft rfft irfft hfft ihfft fft2 ifft2 rfft2 irfft2 fftshift"),
    *_each("np.fft.$(c, 9, 0, 'ortho')", "fft ifft irfft hfft"),
    *_each("np.fft.$(m, n=4, norm='forward')", "fft ifft rfft irfft hfft ihfft"),
    *_each("np.fft.$(t, (4, 5), (2, 0))", "fftn ifftn rfftn irfftn"),
    *_each("np.fft.$(t[:, :2] * z[:5])", "fftn ifftn irfftn ifftshift"),
    *_each("np.fft.$(t * z[:5], axes=(0, 1)).real", "fftn ifftn"),
    *_lines("""
    np.fft.ifft2(np.fft.fft2(m) * np.exp(-s * s * np.fft.fftfreq(6) ** 2)).real
    np.fft.ifft2(np.fft.fft2(m) * np.exp(2j * s * np.fft.fftfreq(5))[:, None]).real
    np.fft.ifft2(np.fft.fft2(m) * np.fft.fft2(n.T).conj() / (1 + abs(np.fft.fft2(n.T)) ** 2)).real
    np.fft.fftshift(np.fft.ifft(np.where(MASK, np.fft.fft(m), c) * C[0] + x)).real
    np.fft.ifft(np.fft.fft(m, axis=0) * np.hypot(m, s), axis=1).real + np.fft.ifft(c).imag
    np.fft.irfft2(np.fft.rfft2(m) * np.exp(-s * np.fft.rfftfreq(6)), s=m.shape)
    abs(np.fft.ifft(np.fft.fft(x, 11) * s)) + np.fft.fft(x[:2]).real[1] + np.fft.ifft(z[:1]).real
    """),
]
PRODUCTS = _lines("""
    A @ x + x @ A.T + C @ x + A @ z + np.dot(C, z) + np.matmul(A, y)
    m @ n + (c @ n) + c @ c.conj().T + m @ m.T + np.linalg.matrix_power(m @ n, 3)
    m @ x + x @ n + x @ y + z @ w + np.vdot(z, w) + np.vdot(m, c)
    np.inner(m, x) + np.dot(s, x[:5])
    t @ m + t[..., :2] @ m[:2] + np.dot(t, m) + np.tensordot(t, m, 1)
    t @ np.swapaxes(t, 1, 2) + np.dot(t, t.mT)[:, :, 0] + np.tensordot(t, t, ([0, 2], [0, 2]))
    np.outer(x, z) + np.kron(x[:2], m[:3]).reshape(6, 6) + np.kron(A[:2, :3], m[:3, :2])
    np.einsum('ij,ik->jk', m, m) + np.einsum('ij,ki', m, n) + np.einsum('ji,jk,kl->il', m, m, A[:6])
    np.einsum('ii', m @ n) + np.einsum('ii->i', m @ n) + np.einsum('ijk->k', t) + np.trace(m, 1)
    np.einsum('...k,kl->...l', t, c) + np.einsum('ijk,ijk,l->ijl', t, t[:1], x, optimize=True)
    np.einsum(m, [0, 1], x, [1], [0]) + np.einsum('i,i,i', x, y, V) + np.einsum(',i', s, x[:5])
    np.cross(x[:3], m[:, 3:]) + np.linalg.multi_dot([m, A.T, A[:, :3]]) + np.vecdot(c, z)[:, None]
    S @ x + S.dot(n)[:, 0] + x @ S.T + S @ z + (1j * S) @ x + (m @ S.T)[0]
    """)
REDUCTIONS = [
    *_each(
        "np.$(t, 1) + t.$() + t.$((0, 2), keepdims=True)[0, 0]", "sum mean prod min max var std"
    ),
    *_each("np.$(c, axis=0) + c.$()", "sum mean prod var std"),
    *_each("np.$(np.where(MASK, m, np.nan))", "nansum nanmean nanmax nanmin nanstd nanprod"),
    *_each("np.linalg.norm(c, $, 1) + np.linalg.norm(x, $)", "None 1 2 3 np.inf -np.inf 0"),
    *_each("np.linalg.norm(m, $)", "None 'fro' 1 np.inf -1"),
    *_each("np.$(m, 1) + c.$().reshape(5, 6)", "cumsum cumprod"),
    *_each("np.$.reduce(m) + np.$.accumulate(m, 1)", "add multiply maximum logaddexp hypot"),
    *_lines("""
    np.var(m, 0, ddof=1) + np.ptp(m, 0) + np.average(m, 0, p[:5]) + np.average(V, weights=p)
    m.sum(where=MASK) + m.mean(where=m > 0) + m.max(initial=0.0, where=m < 1) + x[:0].sum()
    np.prod(x * [1, 0, 1, 1, 1, 1] + [0, 0, 0, 0, 0, 0]) + np.sum(s) + s.mean() + np.sum(x, ())
    x[np.argmax(y)] + m.argmin(0) + np.count_nonzero(x > 0) + np.any(m > 1, 0) + (m > -1).all()
    np.add.reduceat(m, [0, 2, 5], 1) + sum(x) + (x > 0).sum()
    """),
]
SIGNALS = [
    *_each("np.convolve(x, y[:4], '$') + np.convolve(V[:4], z, '$')", "full same valid"),
    *_each("np.correlate(z, w[:4], '$') + np.correlate(z[:4], w, '$')", "full same valid"),
    *_each("np.convolve(LONG * s, m.ravel(), '$') + np.convolve(LONG, c.ravel(), '$')", "same"),
    *_each("np.pad(m, ((1, 7), (2, 0)), '$')", "constant edge wrap reflect symmetric mean maximum"),
    *_lines("""
    np.pad(c, 2, constant_values=(1, 2j)) + np.pad(m, 2, 'reflect', reflect_type='odd')
    np.pad(m, 2, 'linear_ramp', end_values=(1, 2)) + np.pad(m, 2, 'minimum', stat_length=2)
    np.diff(m, 2, 0)[:, 1:] + np.diff(x) + np.diff(x, prepend=s)[1:] + np.ediff1d(y)
    np.gradient(m)[0] + np.gradient(m, 0.3, axis=1) + np.gradient(m, 2, GRID, edge_order=2)[1]
    np.gradient(x, np.cumsum(p)) + np.gradient(z, s, edge_order=2) + np.unwrap(4 * x)
    np.trapezoid(m) + np.trapezoid(m, GRID) + np.trapezoid(V, x) + np.trapezoid(n, dx=s, axis=0)
    np.interp(m, GRID, V) + np.interp(x, GRID, y, -1.0, s) + np.interp(V, GRID, z)
    np.interp(V, GRID + s, y) + np.interp(s, GRID, V) + np.interp(x, [0, 1], [2, 5])
    np.interp(3 * x, GRID, y, period=3.0) + np.interp(0.3, GRID, x) + np.interp(x, [0], [2])
    np.apply_along_axis(np.convolve, 0, m, V[:3], 'same') + np.linspace(s, x, 5)
    """),
]
LAYOUT = [
    *_each("t[$]", "1 -1,2,3 ...,::-2 None,1:,None,-1 [0,2,2] :,I[1:] 0,:,I I[1:3],:,I[3:5] True"),
    *_each(
        "m[$]", "MASK MASK[:,0] :,MASK[0] np.ix_([0,3],I) I,I[::-1] I.reshape(2,3),1:4 [[1],[1]]"
    ),
    *_each("t[$]", "(u*3).astype(int) 1,:,(u*5).astype(int) :,(u*4).astype(int),I"),
    *_each("t[$]", "...,(-u*5).astype(int) None,(u*3).astype(int),None,1 x[:4].argmax()%3,...,I"),
    *_each("np.$([m, c, A[:5]])", "stack concatenate vstack hstack dstack column_stack block"),
    *_each(
        "np.$(m)", "flip flipud fliplr rot90 triu tril diag diagonal atleast_3d ravel transpose"
    ),
    *_lines("""
    t.reshape(4, -1, order='F') + t.T.ravel().reshape(4, 15) + np.moveaxis(t, 0, 2).flatten()[:15]
    np.expand_dims(x, (0, 2)).squeeze(0) + np.broadcast_to(y, (6, 6)) + np.diag(x) + t.shape[0]
    np.tile(x, (2, 2)) + np.repeat(y, 2) + m[:2].repeat([1, 2, 3, 0, 5, 1], 1) + np.resize(x, 12)
    np.roll(m, 2) + np.roll(m, (1, -2), (0, 1)) + np.take(m, I) + np.take(x, 3 * I, mode='wrap')
    np.split(m, 3, 1)[1] + np.array_split(x, 4)[0] + np.hsplit(m, [4, 9])[1] + np.delete(y, I)[:1]
    np.append(x, s) + np.insert(y, 2, s) + np.concatenate([x[:0], [1.0], y]) + np.hstack([s, x])
    np.take_along_axis(m, m.argmax(1, keepdims=True), 1) + np.bincount(I % 6, x) [:1]
    np.meshgrid(x, V[:5])[0] + np.meshgrid(y[:5], x, indexing='ij')[0]
    np.array([x[0], 1], like=x)
    np.lib.stride_tricks.sliding_window_view(x, 3) @ y[:3] + np.stack(list(m.ravel()))[:4]
    np.asarray(V, like=x)[np.searchsorted(GRID[1:], x)] * y + np.zeros(6, like=x)
    np.histogram(V, GRID, weights=x)[0] * np.digitize(y, GRID)[1:] + np.digitize(s, -GRID)
    [x[0], 2.0, s]
    """),
]
WRITES = _lines("""
    o = np.zeros_like(x, shape=(4, 6)); o[0] = x; o[1:3, 2:] = m[:2, :4]; o[-1, 1] += s; o
    o = np.zeros_like(x); for i in range(6): o[i] = x[i] * o[i - 1] + y[i]; o
    o = np.zeros_like(m, shape=40); for i in range(35): o[i : i + 6] += x * LONG[i]; o
    o = np.ones_like(x, dtype=complex); o[::2] = z[:3]; o[::-1] *= y; o.imag = x; o.real[1] = s; o
    o = np.empty_like(x); o[:] = 1; o[I] = x; o[I] += y; np.add.at(o, I, y**2); o
    o = np.zeros_like(m); np.add.at(o, (I, I[::-1]), x); np.subtract.at(o, I, 1.0); o
    o = np.zeros_like(c); np.add.at(o, ((5 * u).astype(int), 2), z); o[1, x.argmax()] = s; o
    o = np.full_like(m, s); o[MASK] = m[MASK] ** 2; o[m < 0] = 0; o[MASK[:, 0]] = x; o
    a = x; x += y; x *= x; x /= p; x **= 2; np.sin(a, out=a); x[1:] += x[:-1]; a + x
    a = m[1:3]; b = a.T[::2]; b += 1; b[0] *= x[:2]; m[2] = y; m + a.sum() + b.sum(1)[1]
    a = m.reshape(3, 10); a[1] = s; b = m.ravel(); b[::7] = 0; m[0] += x; m + a[0, :6] + b[:6]
    a = m.copy(); b = m[I[1:]]; d = m + 0; e = m.T.flatten(); m[0] = 0; a + b + d + m + e[:6]
    a = x.sum(); b = a; a += 1; d = x[0]; x[0] = 5; d *= 2; a * b + d + x
    o = np.zeros_like(s); a = o; o += s; o[()] *= 2; b = x[1, ...]; b += o; a + x
    for a in m: a *= x; a, b = np.split(x, 2); a += b; np.flip(y)[0] = s; m + x + y
    a = m.T.reshape(-1); a[0] = s; b = np.broadcast_to(x, (5, 6)); x[0] = s; a + b.ravel()
    k = np.zeros_like(x, dtype=bool); k[1:4] = True; x[k] = y[k]; x
    np.copyto(y, x, where=y > 0); y
    o = np.zeros_like(m); np.fill_diagonal(o, x[:5]); np.cumsum(o, 0, out=m); y.fill(s); m + y
    m.T.flat[I] = x; np.put(m, [7, 9], s); m + m.flat[3]
    k = np.ones(6); a = x * k; k[0] = 3; a + y * k
    """)
ALL = UFUNCS + SPECIAL + FOURIER + PRODUCTS + REDUCTIONS + SIGNALS + LAYOUT + WRITES
