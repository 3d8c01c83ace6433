import copy
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from quantum.systems import noise, precisions

from nifty_cl.arrays import AnyArray, track_transfers
from nifty_cl.base import config
from nifty_cl.quantum import mesolve

qutip = pytest.importorskip("qutip")
layer = pytest.importorskip("nifty_cl.quantum.qutip")
AnyDense = layer.AnyDense
data = qutip.core.data

TOLERANCE = {np.complex64: 3e-5, np.complex128: 1e-12}


def placed(qobj, dtype, device_id):
    return qutip.Qobj(AnyDense(qobj.data, dtype=dtype, device_id=device_id), dims=qobj.dims)


def operands(rng):
    operators = [qutip.Qobj(noise(rng, 6, 6), dims=[[2, 3], [2, 3]]) for _ in range(2)]
    return operators + [qutip.Qobj(noise(rng, 6, 1), dims=[[2, 3], [1, 1]]) for _ in range(2)]


ALGEBRA = """
A + B; A - B; -A; A + 2; 1.5 - A; A - 1j; A + 0; A & qutip.qeye(2, dtype=type(A.data))
np.float64(2) * A; A * np.complex128(1j); A / 3; A @ B; A * u
u.dag() * A; u * v.dag(); u.dag() * v; A & B; qutip.tensor(u, v); A.conj(); A.trans(); A.dag()
A.copy(); A.tr(); A.ptrace(0); A.ptrace(1); A.ptrace([0, 1]); u.proj().ptrace(1)
u.overlap(v); u.dag().overlap(v); A.overlap(B); A.matrix_element(u, v); u.proj(); u.dag().proj()
qutip.expect(A, u); qutip.expect(A, B); qutip.expect(A + A.dag(), u); qutip.variance(A, u)
u.norm(); u.norm("max"); A.norm(); A.norm("fro"); A.norm("one"); A.norm("max"); u.unit(); A.unit()
A**0; A**1; A**2; A**3; A.expm(); (A * 0).expm(); (3j * (A + A.dag())).expm(); A.permute([1, 0])
(A & B).ptrace([3, 0]); qutip.tensor(A, B).permute([2, 0, 3, 1])
u.permute([1, 0]); u.dag().permute([1, 0]); qutip.commutator(A, B); qutip.ket2dm(u).purity()
qutip.operator_to_vector(A); qutip.vector_to_operator(qutip.operator_to_vector(A)); qutip.spre(A)
qutip.spost(A); qutip.sprepost(A, B); qutip.liouvillian(A, [B]); qutip.spre(A)(B); A(u)
-(2 * qutip.qeye_like(A)) + A; qutip.qzero_like(A) - A; data.identity_like(A.data)
data.zeros_like(u.data); A.copy().tidyup(0.3); A == B; A == A.copy(); A.isherm
(A @ B) @ A == A @ (B @ A); A == A * 1.001; (A @ B @ B.dag() @ A.dag()).isherm
(A @ B @ B.dag() @ A.dag()).unit().isherm
data.iszero(A.data); data.iszero((A - A).data); data.isdiag(A.data); data.isdiag((A**0).data)
data.multiply(A.data, B.data); data.add(A.data, B.data, 2j); data.matmul(A.data, B.data, 2j)
data.reshape(A.data, 4, 9); data.split_columns(A.data)[2]; data.isequal(A.data, u.data)
data.inner(u.data, v.data); data.isherm(u.data); data.trace_oper_ket(data.column_stack(A.data))
data.expect_super(qutip.spre(A).data, data.column_stack(B.data)); data.kron(u.data, A.data)
copy.deepcopy(A); data.ode.wrmn_error(A.data, B.data, 0.1, 0.2); qutip.lindblad_dissipator(A, B)
ptrace(u, 0); ptrace(u.dag(), 1); ptrace(u & v, [3, 0]); ptrace(u, []); ptrace(A, [1])
(one(A) & 2j * one(A)) + (A & B); one(A) + one(A) - 3j + A; (1j * one(A)).dag() * A
(2j * one(A)).trans().conj() * A; (2 * one(A)) ** 3 * A; (1j * one(A)).expm() * A
one(A) * (2 * one(A)) * A; (one(A) * (1 + 0.1j)).tidyup(0.3) + A; zero(u).dag() + u.dag()
copy.deepcopy(one(A)) * A; pickle.loads(pickle.dumps(2 * one(A))) * A; one(A).unit() * A
qutip.liouvillian(zero(A), [B]); qutip.spost(one(A)) + qutip.spre(A); one(A).full()
((qutip.QobjEvo([A, np.cos]) + 1) * (qutip.QobjEvo([B, np.sin]) + 2))(0.3)
"""


@precisions
def test_algebra_matches_qutip_and_keeps_device_and_precision(rng, dtype, device_id):
    modules = {"np": np, "qutip": qutip, "data": data, "copy": copy, "pickle": pickle}
    modules |= {"one": qutip.qeye_like, "zero": qutip.qzero_like, "ptrace": layer.ptrace}
    host = dict(zip("ABuv", operands(rng)))
    ours = {name: placed(qobj, dtype, device_id) for name, qobj in host.items()}
    for expression in ALGEBRA.strip().replace("\n", "; ").split("; "):
        expected = eval(expression, modules, host)
        with config.override(fail_on_device_copy=True):
            found = eval(expression, modules, ours)
        if isinstance(expected, qutip.Qobj):
            assert found.dims == expected.dims, expression
            expected, found = expected.data, found.data
        if isinstance(expected, data.Data):
            assert not isinstance(expected, AnyDense), expression
            assert isinstance(found, AnyDense), expression
            assert (found.dtype, found.device_id) == (dtype, device_id), expression
            expected, found = expected.to_array(), found.to_array()
        atol = TOLERANCE[dtype] * max(1, np.abs(expected).max())
        np.testing.assert_allclose(found, expected, rtol=0, atol=atol, err_msg=expression)
    for name, qobj in ours.items():
        np.testing.assert_array_equal(qobj.full(), host[name].full().astype(dtype))


@pytest.mark.parametrize("kind", ["dense", "csr", "dia"])
def test_host_operands_follow_the_device_operand(rng, kind, device_id):
    A, B, u, _ = operands(rng)
    single, B = placed(A, np.complex64, device_id), B.to(kind)
    for found, expected in [(single + B, A + B), (B @ single, B @ A), (B & single, B & A)]:
        assert (found.data.dtype, found.data.device_id) == (np.complex64, device_id)
        np.testing.assert_allclose(found.full(), expected.full(), atol=1e-5)
    assert qutip.expect(single, u.to(kind)) == pytest.approx(qutip.expect(A, u), abs=1e-5)


@pytest.mark.parametrize(
    "expression",
    [
        "(one & qutip.sigmax()) * (A & qutip.sigmaz())",
        "qutip.operator_to_vector(one).dag().copy() + qutip.operator_to_vector(A).dag()",
        "copy.deepcopy(one.ptrace(0)) * A.ptrace(0)",
        "qutip.Qobj(data.split_columns(one.data)[1]) & A",
        "qutip.qzero_like(u) * np.nan + u",
    ],
)
def test_what_is_made_from_constants_follows_its_partner(rng, expression, device_id):
    def run(A, u):
        names = {"np": np, "qutip": qutip, "data": data, "copy": copy}
        return eval(expression, names, {"A": A, "u": u, "one": qutip.qeye_like(A)})

    host = operands(rng)[::2]
    found = run(*(placed(qobj, np.complex64, device_id) for qobj in host))
    assert (found.data.dtype, found.data.device_id) == (np.complex64, device_id)
    np.testing.assert_allclose(found.full(), run(*host).full(), atol=1e-5)


def test_adding_a_number_builds_nothing_on_the_first_device(monkeypatch, device_id):
    A = placed(qutip.sigmax(), np.complex64, device_id)
    monkeypatch.setattr(layer.dense, "default_device", lambda: pytest.fail("used device 0"))
    np.testing.assert_array_equal((2 - A).full(), [[2, -1], [-1, 2]])


@precisions
def test_runge_kutta_solvers_of_qutip_stay_on_the_device(dtype, device_id):
    a, rho = (placed(q, dtype, device_id) for q in (qutip.destroy(3), qutip.fock_dm(3, 2)))
    with config.override(fail_on_device_copy=True):
        result = qutip.mesolve(qutip.qzero_like(a), rho, [0, 0.2], [a], options={"method": "vern7"})
    state = result.states[-1]
    assert (state.data.dtype, state.data.device_id) == (dtype, device_id)
    assert qutip.expect(a.dag() * a, state) == pytest.approx(2 * np.exp(-0.2), abs=1e-5)


def test_propagator_of_qutip_runs_on_any_device(device_id):
    H, a = qutip.sigmax(), qutip.destroy(2)
    ours = [placed(qobj, np.complex128, device_id) for qobj in (H, a)]
    found = qutip.propagator(ours[0], 0.1, ours[1:], options={"method": "vern7"})
    expected = (0.1 * qutip.liouvillian(H, [a])).expm()
    np.testing.assert_allclose(found.full(), expected.full(), atol=1e-6)


@pytest.mark.parametrize(
    "matrix", [[[0, 1], [0, 1e7]], [[0, 0], [0, 5e9 - 500j]], [[0, 1e-8], [0, 0]]]
)
def test_large_entries_hide_no_part_that_is_not_hermitian(matrix, device_id):
    H = placed(qutip.Qobj(matrix), np.complex64, device_id)
    assert not H.isherm
    np.testing.assert_array_equal(H.dag().full(), H.full().conj().T)
    assert (H + H.dag()).isherm


def test_two_devices_are_named_with_the_remedy(device_id):
    first, second = (AnyDense.identity(2, device_id=index) for index in (0, 1))
    with pytest.raises(ValueError, match=r"one device, got .*0 and .*1; move one with Qobj"):
        data.matmul(first, second)


@precisions
def test_exponential_keeps_the_digits_of_a_decay(dtype, device_id):
    for H in (qutip.num(4) + 50, 2 * qutip.position(4) + 30, 20 * qutip.num(4)):
        found = placed(-H, dtype, device_id).expm().full()
        energies, vectors = np.linalg.eigh(H.full())
        expected = vectors * np.exp(-energies) @ vectors.conj().T
        np.testing.assert_allclose(found, expected, rtol=TOLERANCE[dtype])


def test_text_is_no_factor():
    with pytest.raises(TypeError):
        qutip.sigmax().to("anydense") * "2"


def test_diags_follow_their_diagonals(device_id):
    vector = AnyArray(np.array([1, 2], np.float32)).at(device_id)
    found = AnyDense.diags(vector, 1)
    assert (found.dtype, found.device_id) == (np.complex64, max(device_id, 0))
    np.testing.assert_array_equal(found.to_array(), np.diag([1, 2], 1))


def test_conversion_goes_to_the_first_device_and_back(device_id):
    a = qutip.destroy(4)
    with track_transfers() as log:
        moved = a.to("anydense")
    assert (moved.data.device_id, moved.data.dtype, len(log.copies)) == (0, np.complex128, 1)
    for kind in ("dense", "csr", "dia"):
        np.testing.assert_array_equal(moved.to(kind).full(), a.full())
    for build in (qutip.destroy, qutip.qeye, qutip.qzero, qutip.basis, qutip.num):
        made = build(4, dtype="anydense")
        assert made.data.device_id == 0
        np.testing.assert_array_equal(made.full(), build(4).full())


def test_conversion_stays_on_the_host_without_a_device():
    expected = min(AnyArray.full((), 0, "auto").device_id, 0)
    assert qutip.sigmax().to("anydense").data.device_id == expected


def test_other_operations_go_through_the_gate(rng, device_id):
    A = operands(rng)[0]
    moved = placed(A, np.complex128, 0)
    np.testing.assert_allclose(moved.inv().full(), A.inv().full(), atol=1e-12)
    with config.override(fail_on_device_copy=True), pytest.raises(RuntimeError, match="forbids"):
        moved.eigenenergies()


def test_constructor_follows_its_input_and_copies(device_id):
    source = AnyArray(np.arange(4, dtype=np.complex64)).at(device_id)
    own, shared, qobj = AnyDense(source), AnyDense(source, copy=False), qutip.Qobj(source)
    source[0] = 7
    assert (own.shape, own.dtype, own.device_id) == ((4, 1), np.complex64, device_id)
    assert [m.to_array()[0, 0] for m in (own, shared, qobj.data)] == [0, 7, 0]
    assert AnyDense([[1, 2]]).dtype == np.complex128
    restored = pickle.loads(pickle.dumps(qobj))
    assert restored == qobj
    assert (restored.data.dtype, restored.data.device_id) == (np.complex64, device_id)


@precisions
def test_named_constructors_copy_nothing(dtype, device_id):
    place = {"dtype": dtype, "device_id": device_id}
    vector = AnyArray(np.array([1.0, 2.0])).at(device_id)
    with config.override(fail_on_device_copy=True):
        made = [
            AnyDense.zeros(2, 3, **place),
            AnyDense.identity(3, 2j, **place),
            AnyDense.diags(vector, -1, **place),
        ]
    for matrix, expected in zip(made, [np.zeros((2, 3)), 2j * np.eye(3), np.diag([1, 2], -1)]):
        assert (matrix.dtype, matrix.device_id) == (dtype, device_id)
        np.testing.assert_array_equal(matrix.to_array(), expected)


@given(st.integers(1, 5), st.integers(1, 5), st.data())
def test_diags_of_any_shape(rows, cols, draw):
    offsets = draw.draw(st.lists(st.integers(1 - rows, cols - 1), min_size=1, max_size=4))
    full = np.arange(1.0, rows * cols + 1).reshape(rows, cols)
    found = AnyDense.diags([full.diagonal(k) for k in offsets], offsets, (rows, cols))
    expected = sum(full * np.eye(rows, cols, k) for k in offsets)
    np.testing.assert_array_equal(found.to_array(), expected)


@given(st.lists(st.integers(1, 3), min_size=1, max_size=4), st.data())
def test_partial_trace_of_any_subsystems(dims, draw):
    kept = draw.draw(st.lists(st.integers(0, len(dims) - 1), unique=True, min_size=1))
    matrix = noise(np.random.default_rng(0), np.prod(dims), np.prod(dims))
    expected = data.ptrace(data.Dense(matrix), dims, kept).to_array()
    np.testing.assert_allclose(data.ptrace(AnyDense(matrix), dims, kept).to_array(), expected)
    if len(matrix) > 1:  # QuTiP forgets the subsystems of a scalar.
        ket = qutip.Qobj(matrix[:, :1], dims=[dims, [1] * len(dims)])
        found, expected = (
            layer.ptrace(placed(ket, np.complex128, -1), kept),
            ket.proj().ptrace(kept),
        )
        assert found.dims == expected.dims
        np.testing.assert_allclose(found.full(), expected.full())


def test_partial_trace_of_a_ket_builds_no_projector():
    amplitudes = np.zeros(2**18, np.complex64)  # The projector would take 512 GiB.
    amplitudes[[0, -1]] = 0.6, 0.8j
    ket = qutip.Qobj(AnyDense(amplitudes), dims=[[2] * 18, [1] * 18])
    np.testing.assert_allclose(layer.ptrace(ket, 5).full(), np.diag([0.36, 0.64]), atol=1e-6)


def test_solvers_take_qobjs_where_they_are(device_id):
    a, rho = (placed(q, np.complex64, device_id) for q in (qutip.destroy(3), qutip.fock_dm(3, 2)))
    with config.override(fail_on_device_copy=True):
        result = mesolve(a.dag() * a, [a], rho, [0, 1], exp_ops=[a.dag() * a])
    assert (result.states.dtype, result.states.device_id) == (np.complex64, device_id)
    np.testing.assert_allclose(result.expects.asnumpy()[0], [2, 2 / np.e], atol=1e-4)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: AnyDense(np.zeros((2, 2, 2))), r"data must be .* got shape \(2, 2, 2\)"),
        (lambda m: AnyDense([1, 2], shape=(3, 1)), r"shape must be .* product 2, got \(3, 1\)"),
        (lambda m: AnyDense([1], dtype=float), "dtype must be complex64 or complex128"),
        (lambda m: AnyDense.zeros(0, 1), "rows must be positive, got 0"),
        (lambda m: AnyDense.diags([[1, 2], [3]], [0, 0]), "must have 2 entries at offset 0"),
        (lambda m: AnyDense.diags([[1, 2]], [0, 1]), "equally many, got 1 and 2"),
        (lambda m: data.add(m, AnyDense([[1, 2, 3]])), r"one shape, got \(2, 3\) and \(1, 3\)"),
        (lambda m: data.matmul(m, m), r"got \(2, 3\) and \(2, 3\)"),
        (lambda m: data.trace(m), "square for a trace"),
        (lambda m: data.pow(m, 2), "square for a power"),
        (lambda m: data.inner(m, m), "inner product needs"),
        (lambda m: data.norm.l2(m), "ket or a bra"),
        (lambda m: data.ptrace(AnyDense.identity(4), [2, 3], [0]), "dims must have the product 4"),
        (lambda m: data.ptrace(AnyDense.identity(4), [2, 2], [0, 0]), "at most once"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call(AnyDense(np.ones((2, 3))))
