"""Expressions that an AnyArray must evaluate as an ndarray does, and those a device refuses."""

import copy
import pickle

import numpy as np
import scipy.special

from nifty_cl.arrays import AnyArray

_rng = np.random.default_rng(7)
_square = _rng.normal(size=(4, 4))
OPERANDS = {
    "a": _rng.normal(size=(3, 4)),
    "b": _rng.normal(size=(3, 4)),
    "p": _rng.uniform(0.1, 0.9, (3, 4)),
    "v": _rng.normal(size=4),
    "t": _rng.normal(size=(2, 3, 4)),
    "f": _rng.normal(size=(3, 4)).astype(np.float32),
    "z": _rng.normal(size=(3, 4)) + 1j * _rng.normal(size=(3, 4)),
    "m": _square @ _square.T + np.eye(4),
    "i": np.array([2, 0, 2, 1]),
    "k": _rng.normal(size=(3, 4)) > 0,
    "s": np.array(1.5),
}


def evaluate(text, device_id=None):
    """Run `text` on ndarrays, or on AnyArrays on a device. `h`, `hi` and `hk` stay ndarrays."""
    return run(text, operands(device_id))


def operands(device_id=None):
    names = {name: values.copy() for name, values in OPERANDS.items()}
    if device_id is not None:
        names = {name: AnyArray(values).at(device_id) for name, values in names.items()}
    on_host = {"h": OPERANDS["b"].copy(), "hi": OPERANDS["i"].copy(), "hk": OPERANDS["k"].copy()}
    return {"np": np, "sp": scipy.special, "copy": copy, "pickle": pickle, **names, **on_host}


def run(text, names):
    *statements, result = text.split("; ")
    exec("\n".join(statements), names)
    return eval(result, names)


def _split(text):
    return [part.strip() for line in text.strip().splitlines() for part in line.split(" ¦ ")]


EXPRESSIONS = _split("""
    a + b ¦ a - v ¦ a * z ¦ a / p ¦ a // p ¦ a % p ¦ p ** a ¦ a @ v ¦ a @ m ¦ -a ¦ +a ¦ abs(z)
    2 + a ¦ 2 - a ¦ 2.5 * f ¦ 1 / p ¦ 7 // p ¦ 7 % p ¦ 2 ** a ¦ f ** 2 ¦ f * 1j ¦ i / 2 ¦ s * s
    divmod(a, p) ¦ divmod(3, p) ¦ f * np.float32(2) ¦ np.float64(2) * f ¦ f * np.array(2.0)
    a + h ¦ h - a ¦ h @ v ¦ a @ h.T ¦ a * [1, 2, 3, 4] ¦ (1, 2, 3, 4) - a ¦ v + range(4)
    a < b ¦ a <= 0 ¦ 0 > a ¦ h >= a ¦ a == a ¦ i != 2 ¦ k & hk ¦ k | (a > 0) ¦ k ^ True ¦ ~k
    i << 2 ¦ 64 >> i ¦ i & 1
    a += b; a ¦ a -= 1; a ¦ a *= h; a ¦ a /= p; a ¦ i //= 2; i ¦ i %= 2; i ¦ p **= 2; p
    a @= m; a ¦ k &= hk; k ¦ f += a; f ¦ c = a; a += 1; c is a ¦ a[1] += v; a ¦ a.T[0] *= 2; a
    v[1:] += v[:-1]; v ¦ v[1:] = v[:-1]; v ¦ c = v[0]; c += 1; v ¦ v[0], v[1] = v[1], v[0]; v
    np.add(a, b, out=p) is p ¦ np.exp(a, out=b); b ¦ np.multiply(a, 2, a); a
    np.modf(a, out=(b, p)); (b, p) ¦ a.sum(0, out=v); v ¦ np.sum(a, 0, None, v) is v
    np.clip(a, 0, 1, out=b); b ¦ np.add(a, 1, dtype="f4", casting="unsafe") ¦ a.argmax(0, i); i
    a[1] ¦ a[1, 2] ¦ a[-1, ::-2] ¦ a[..., None] ¦ t[:, 1:, ::2] ¦ a[[0, 2]] ¦ a[hi] ¦ a[i] ¦ a[[]]
    a[i, i] ¦ a[:, (1, 3)] ¦ a[k] ¦ a[hk] ¦ a[k[:, 0], 1] ¦ v[i[0]] ¦ v[i[3]:] ¦ s[()] ¦ s[...]
    a[np.ix_([0, 1], [1, 3])] ¦ [1, 2, 3][i[0]] ¦ list(v) ¦ [row.sum() for row in a]
    a[0] = 1; a ¦ a[0] = [1, 2, 3, 4]; a ¦ a[:] = h; a ¦ a[k] = 0; a ¦ a[hk] = b[k]; a
    a[[0, 2]] = v; a ¦ a[1, 2] = s; a ¦ a[..., 0] = (1, 2, 3); a ¦ z.real = a; z ¦ z.imag = 0; z
    a.shape, a.ndim, a.size, a.itemsize, a.nbytes, a.strides, len(a) ¦ a.dtype == float
    a.flags.c_contiguous, a.T.flags["F_CONTIGUOUS"], a.flags.writeable
    a.T ¦ t.mT ¦ z.real ¦ z.imag ¦ a.real ¦ a.imag ¦ z.conj() ¦ a.conjugate()
    float(s) ¦ int(s) ¦ complex(z[0, 0]) ¦ bool(s) ¦ s.item() ¦ a.item(5) ¦ a.item(1, 2)
    a.item((1, 2)) ¦ f"{v[0]:.3f}" ¦ str(v[0]) ¦ round(v[0], 2) ¦ 2 in i ¦ 5 in i ¦ a.tolist()
    a.tobytes() ¦ copy.copy(a) ¦ copy.deepcopy(z) ¦ pickle.loads(pickle.dumps(a.T))
    c = a.copy(); c[0] = 0; a ¦ a.copy("F").strides ¦ a.T.astype(float, "C", copy=False).strides
    a.astype("f4") ¦ (a * 3).astype(int) ¦ a.astype(complex, casting="safe") ¦ z.view(float)
    a.view() ¦ a.reshape(2, 6) ¦ a.reshape((-1,)) ¦ a.reshape(4, 3, order="F") ¦ a.ravel()
    a.T.flatten() ¦ a.flatten("F") ¦ t.transpose(1, 0, 2) ¦ t.transpose((2, 0, 1)) ¦ t.transpose()
    t.swapaxes(0, 2) ¦ a[:1].squeeze() ¦ m.diagonal(1) ¦ m.trace() ¦ a.dot(v) ¦ a.take([1, 5])
    a.take(i, axis=1) ¦ v.repeat(2) ¦ v.repeat(i) ¦ v.repeat([1, 0, 2, 1]) ¦ k.nonzero()
    a.round(1) ¦ a.clip(0) ¦ a.clip(max=0.5) ¦ a.clip(-p, p) ¦ a.fill(2); a ¦ a.sort(0); a
    v.partition(1); v[1] ¦ v[v.argpartition(2)[2]] ¦ a.argsort() ¦ v.put([0, 2], [7, 8]); v
    i.choose([v, -v, 2 * v]) ¦ a.compress([True, False, True], axis=0) ¦ np.sort(v).searchsorted(0)
    a.sum() ¦ a.sum(1) ¦ t.sum((0, 2), keepdims=True) ¦ f.sum(dtype=float) ¦ k.sum() ¦ a.prod(0)
    a.mean() ¦ z.mean(0) ¦ a.std(ddof=1) ¦ a.var(1) ¦ a.max() ¦ a.min(0) ¦ a.argmax() ¦ a.argmin(1)
    k.any() ¦ k.all(0) ¦ a.cumsum(1) ¦ p.cumprod()
    np.add.reduce(a) ¦ np.add.reduce(a, axis=None) ¦ np.multiply.reduce(a, 1, keepdims=True)
    np.maximum.reduce(a) ¦ np.minimum.reduce(a, 1) ¦ np.logical_or.reduce(k)
    np.logical_and.reduce(k, axis=1) ¦ np.add.accumulate(a, 1) ¦ np.multiply.accumulate(v)
    np.subtract.outer(v, a) ¦ np.multiply.outer([1, 2], v) ¦ np.add.at(v, i, 1.0); v
    np.add.at(v, hi, h[0]); v ¦ np.maximum.at(v, [0, 0], [5, 6]); v ¦ np.add.reduce(a, out=v) is v
    np.exp(z) ¦ np.log(p) ¦ np.sqrt(f * f) ¦ np.arctan2(a, b) ¦ np.hypot(a, h) ¦ np.sign(a)
    np.floor(a) ¦ np.isfinite(a) ¦ np.maximum(f, 0) ¦ np.logaddexp(a, b) ¦ np.frexp(a) ¦ np.angle(z)
    np.where(k, a, b) ¦ np.where(k, 1, f) ¦ np.where(hk, a, [1, 2, 3, 4]) ¦ np.where(k)
    np.where(True, a, b) ¦ np.clip(a, None, 0) ¦ np.clip(a, a_min=h, a_max=9) ¦ np.sinc(a)
    np.concatenate([a, h], axis=1) ¦ np.concatenate([v, [1.0]]) ¦ np.concatenate([v, -v] * 40)
    np.stack([a, b], -1) ¦ np.stack([v, -v] * 6, 1) ¦ np.hstack([v, 1.0]) ¦ np.vstack((a, v))
    np.column_stack([v, v]) ¦ np.append(v, [1, 2]) ¦ np.split(v, np.array([1, 3])) ¦ np.tile(v, 2)
    np.array_split(v, 3) ¦ np.roll(a, np.array([1, 2]), (0, 1)) ¦ np.flip(a, 1) ¦ np.rot90(a)
    np.transpose(t, np.argsort([2, 0, 1])) ¦ np.moveaxis(t, [0, 1], [2, 0]) ¦ np.expand_dims(v, 0)
    np.reshape(a, np.array([6, 2])) ¦ np.broadcast_to(v, [2, 4]) ¦ np.broadcast_arrays(a, v)
    np.atleast_2d(v) ¦ np.pad(a, [(1, 0), (0, 2)]) ¦ np.pad(v, 2, "wrap") ¦ np.diff(a, axis=0)
    np.gradient(v) ¦ np.trapezoid(a, dx=0.5) ¦ np.convolve(v, [1.0, 2.0]) ¦ np.meshgrid(v, v)
    np.zeros_like(f) ¦ np.ones_like(a, dtype=int) ¦ np.full_like(a, 3, shape=(2,)) ¦ np.copy(a)
    np.empty_like(a).shape ¦ np.zeros(3, like=a) ¦ np.array([1, 2], like=a) ¦ np.diag(v)
    np.triu(m) ¦ np.copyto(a, h); a ¦ np.copyto(a, 0, where=k); a ¦ np.fill_diagonal(m, 0); m
    np.putmask(a, k, 0); a ¦ np.take_along_axis(a, np.argsort(a), 1) ¦ np.argwhere(k)
    np.flatnonzero(k) ¦ np.count_nonzero(k) ¦ np.extract(k, a) ¦ np.unique(i) ¦ np.bincount(i)
    np.bincount(i, v, minlength=5) ¦ np.bincount(hi, weights=v) ¦ np.histogram(a, 3)
    np.interp(v[::2], [-3, 0, 3], [0.0, 1.0, 4.0]) ¦ np.interp(0.1, np.sort(v), v) ¦ np.median(a)
    np.nansum(a) ¦ np.nanmean(a, 0) ¦ np.nan_to_num(a) ¦ np.ptp(a) ¦ np.isclose(a, h)
    np.allclose(b, h) is True ¦ np.array_equal(a, b) is False ¦ np.select([k, ~k], [a, b])
    np.shape(a), np.ndim(a), np.size(a), np.iscomplexobj(z) ¦ np.result_type(f, 1.0) == "f4"
    np.take_along_axis(v, i, -1) ¦ np.isin(i, 2) ¦ np.array_equal(s, 1.5) ¦ np.nanmax(a)
    np.nanmin(a, 0) ¦ np.delete(v, 2) ¦ np.place(a, k, v); a ¦ np.union1d(i, [7]) ¦ np.trim_zeros(i)
    np.intersect1d(i, [0, 1]) ¦ np.setdiff1d(i, 2) ¦ np.setxor1d(i, [1, 9]) ¦ np.linalg.pinv(a)
    np.unique_counts(i) ¦ np.tril_indices_from(m) ¦ np.linalg.lstsq(m, v)[0] ¦ np.linalg.cond(m)
    np.fft.fft(z, out=None) ¦ np.take(v, i, None, None, "raise") ¦ np.average(a, 1, [1, 2, 3, 4])
    np.vdot(z, z) ¦ np.dot(a, 2.0) ¦ np.inner(v, v) ¦ np.outer(v, [1, 2]) ¦ np.kron(v, v)
    np.tensordot(t, a, ([1, 2], [0, 1])) ¦ np.matmul(t, m) ¦ np.cross(a[:, :3], b[:, :3])
    np.einsum("ij,j->i", a, v) ¦ np.einsum("ij,kj", a, h) ¦ np.einsum("ii", m)
    np.einsum(a, [0, 1], v, [1], [0]) ¦ np.einsum("ij,jk,k", a, m, v, optimize=True)
    np.fft.fft(z) ¦ np.fft.ifft(z, axis=0) ¦ np.fft.fft2(a) ¦ np.fft.fftn(t, axes=[0, 2])
    np.fft.ifftn(z, norm="ortho") ¦ np.fft.rfft(f) ¦ np.fft.irfft(np.fft.rfft(a, axis=0), 3, 0)
    np.fft.rfftn(t) ¦ np.fft.fftshift(a) ¦ np.fft.ifftshift(a, 0) ¦ np.fft.fft(v, 6)
    np.linalg.norm(a) ¦ np.linalg.norm(z, 1, axis=0) ¦ np.linalg.solve(m, v) ¦ np.linalg.inv(m)
    np.linalg.det(m) ¦ np.linalg.slogdet(m) ¦ np.linalg.cholesky(m) ¦ np.linalg.eigvalsh(m)
    np.linalg.eigh(m)[0] ¦ np.linalg.svd(a, compute_uv=False) ¦ abs(np.linalg.qr(m)[1])
    np.linalg.matrix_power(m, 3) ¦ np.linalg.solve(m, h[0])
    sp.erf(a) ¦ sp.ndtr(f) ¦ sp.ndtri(p) ¦ sp.log_ndtr(a) ¦ sp.gammaln(p) ¦ sp.expit(a)
    sp.gammaincinv(2.0, p) ¦ sp.betaincinv(2.0, 3.0, p) ¦ sp.xlogy(h, p) ¦ sp.digamma(p)
    sp.logit(p, out=a); a
""")

if np.lib.NumpyVersion(np.__version__) >= "2.1.0":
    EXPRESSIONS.append("a.clip()")

# Each works on ndarrays, and fails in CuPy.
REFUSED = _split("""
    np.add(a, b, out=p, where=k) ¦ np.exp(a, order="F") ¦ a.sum(initial=1) ¦ a.max(initial=0)
    a.mean(where=k) ¦ np.take(v, i, mode="clip") ¦ np.einsum("ij->j", a, out=v)
    np.insert(v, 0, 1) ¦ np.block([a, b]) ¦ np.vecdot(a, b) ¦ np.spacing(a) ¦ np.polyder(v)
    np.linalg.multi_dot([m, m, m]) ¦ np.linalg.vector_norm(v) ¦ np.nanquantile(a, 0.5)
    np.add.at(z[0], i, 1); z ¦ np.multiply.at(v, i, 2); v ¦ np.subtract.at(v, i, 2); v
    np.maximum.accumulate(v) ¦ np.subtract.reduce(v) ¦ np.fft.fft(z, out=z) ¦ sp.erf(z)
    sp.jv(1.0, p) ¦ sp.stdtr(3.0, a) ¦ np.sort(v, stable=True) ¦ np.count_nonzero(k, keepdims=True)
    np.linalg.cholesky(m, upper=True) ¦ np.logical_not(z) ¦ np.add(v, [s, s, s, s])
    np.meshgrid(m, m) ¦ np.roots(v)
""")

# CuPy would run these, but give wrong numbers or copy behind the gate.
MISLEADING = _split("""
    np.add.reduceat(v, [0, 2]) ¦ np.array2string(a) ¦ np.array_repr(a)
""")
