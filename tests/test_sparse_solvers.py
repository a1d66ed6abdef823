import numpy as np
import pytest
from scipy.optimize import linprog
from sklearn.linear_model import LassoLars, orthogonal_mp

import rayspace as rs
from rayspace import recon

SOLVERS = {
    "omp": lambda atoms, signals: recon.omp(atoms, signals, 8),
    "recursive omp": lambda atoms, signals: recon.omp(atoms, signals, 8, recursive=True),
    "mp": lambda atoms, signals: recon.matching_pursuit(atoms, signals, 300),
    "basis pursuit": recon.basis_pursuit,
    "lasso": lambda atoms, signals: recon.lasso(atoms, signals, 1e-4),
    "reweighted": lambda atoms, signals: recon.reweighted_l1(atoms, signals, 1e-4),
    "fista": lambda atoms, signals: recon.fista(atoms, signals, 1e-4),
    "irls": lambda atoms, signals: recon.irls(atoms, signals, 1e-4),
}


@pytest.fixture
def atoms(rng):
    matrix = rng.standard_normal((48, 101))
    return matrix / np.linalg.norm(matrix, axis=0)


@pytest.fixture
def planted(rng):
    return rng.permuted(np.eye(101)[:, :3].sum(1, keepdims=True) * rng.choice([-2, -1, 1, 2], (101, 40)), axis=0)


def objective(atoms, signals, codes, penalty):
    return 0.5 * np.square(atoms @ codes - signals).sum(0) + (penalty * abs(codes)).sum(0)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", SOLVERS)
def test_planted_codes_are_recovered(atoms, planted, name, dtype):
    codes = SOLVERS[name](atoms.astype(dtype), (atoms @ planted).astype(dtype))
    assert codes.dtype == dtype
    np.testing.assert_allclose(codes.toarray(), planted, atol=0.02)


@pytest.mark.parametrize("name", SOLVERS)
def test_zero_unequal_and_repeated_atoms_still_fit(atoms, planted, rng, name):
    awkward = np.hstack([np.zeros((48, 2)), atoms * rng.uniform(0.5, 2, 101), -atoms[:, :30], atoms[:, :30]])
    signals = np.hstack([atoms @ planted, np.zeros((48, 1))]).astype(np.float32)
    codes = SOLVERS[name](awkward.astype(np.float32), signals)
    np.testing.assert_allclose(awkward @ codes, signals, atol=0.02)
    assert not codes[:2].nnz


@pytest.mark.parametrize("count", [3, 700])
def test_omp_picks_the_atoms_of_scikit_learn_whatever_their_lengths(atoms, rng, count):
    signals, lengths = rng.standard_normal((48, count)), 10 ** rng.uniform(-4, 4, (101, 1))
    codes = recon.omp(atoms * lengths.T, signals, 7).toarray() * lengths
    np.testing.assert_allclose(codes, orthogonal_mp(atoms, signals, n_nonzero_coefs=7), atol=1e-9)


def test_recursive_omp_takes_the_atom_that_lowers_the_residual_most(atoms, rng):
    for signal in rng.standard_normal((5, 48)):
        chosen = []
        for _ in range(9):
            others = sorted(set(range(101)) - set(chosen))
            chosen.append(min(others, key=lambda new: np.linalg.lstsq(atoms[:, [*chosen, new]], signal)[1]))
        assert set(recon.omp(atoms, signal, 9, recursive=True).indices) == set(chosen)


def test_omp_stops_at_the_stated_error(atoms, rng):
    signals = rng.standard_normal((48, 20))
    codes = recon.omp(atoms, signals, 40, error=np.linspace(1, 5, 20)).toarray()
    expected = [orthogonal_mp(atoms, y, tol=e**2) for y, e in zip(signals.T, np.linspace(1, 5, 20), strict=True)]
    np.testing.assert_allclose(codes.T, expected, atol=1e-9)


@pytest.mark.parametrize(("solver", "gap"), [(recon.lasso, 1e-6), (recon.fista, 1e-3), (recon.irls, 1e-2)])
@pytest.mark.parametrize("penalty", [0.05, 1])
def test_lasso_solvers_reach_the_objective_of_scikit_learn(atoms, rng, solver, gap, penalty):
    atoms, signals = atoms * rng.uniform(0.3, 3, 101), rng.standard_normal((48, 30))
    best = LassoLars(penalty / 48, fit_intercept=False).fit(atoms, signals).coef_.T
    codes = solver(atoms.astype(np.float32), signals.astype(np.float32), penalty).toarray()
    np.testing.assert_allclose(
        objective(atoms, signals, codes, penalty), objective(atoms, signals, best, penalty), rtol=gap
    )


def test_weights_scale_the_penalty_of_each_atom(atoms, rng):
    signals, weights = rng.standard_normal((48, 9)), rng.uniform(0.1, 5, 101)
    expected = recon.lasso(atoms / weights, signals, 0.3).toarray() / weights[:, None]
    np.testing.assert_allclose(recon.lasso(atoms, signals, 0.3, weights=weights).toarray(), expected, atol=1e-9)


def test_basis_pursuit_solves_the_linear_programme(atoms, rng):
    signal = rng.standard_normal(48)
    codes = recon.basis_pursuit(atoms, signal).toarray()[:, 0]
    np.testing.assert_allclose(atoms @ codes, signal, atol=1e-8)
    assert abs(codes).sum() == pytest.approx(linprog(np.ones(202), A_eq=np.hstack([atoms, -atoms]), b_eq=signal).fun)


@pytest.mark.parametrize("method", ["mod", "ksvd"])
def test_learning_finds_planted_atoms(atoms, rng, method):
    codes = rng.permuted((np.arange(50) < 3)[:, None] * rng.standard_normal((50, 3000)), axis=0)
    learned = recon.learn_atoms(atoms[:, :50] @ codes, 50, sparsity=3, passes=30, method=method)
    assert (abs(learned.T @ atoms[:, :50]).max(0) > 0.99).sum() >= 42


@pytest.mark.parametrize("patch", [(1, 8, 1, 8), (1, 4, 4, 8), (2, 2, 4, 4)])
@pytest.mark.parametrize("basis", [recon.dct, recon.hadamard])
def test_bases_are_orthonormal_and_start_with_the_mean(basis, patch):
    matrix = basis(patch).atoms
    np.testing.assert_allclose(matrix.T @ matrix, np.eye(len(matrix)), atol=1e-5)
    np.testing.assert_allclose(matrix[:, 0], len(matrix) ** -0.5, rtol=1e-5)


@pytest.mark.parametrize("slope", [-1, 1])
def test_gabor_atoms_follow_lines_of_either_slope_and_pruning_keeps_those(slope):
    views, pixels = np.indices((8, 8))
    lines = np.array([np.tanh(pixels + slope * (views - 3.5) - at).ravel() for at in (2.5, 3.5, 4.5)]).T
    lines -= lines.mean(0)
    gabor = recon.gabor((1, 8, 1, 8)).pruned(lines, 740, sparsity=2)
    errors = [np.linalg.norm(d.atoms @ recon.omp(d.atoms, lines, 2) - lines) for d in (gabor, recon.dct(gabor.patch))]
    assert gabor.atoms.shape[1] <= 6
    assert errors[0] < errors[1] / 3


def test_simplex_meets_the_welch_bound():
    simplex = np.hstack([np.eye(5) - 0.2, np.zeros((5, 1))])
    assert recon.coherence(simplex) == pytest.approx(recon.welch_bound(4, 5)) == pytest.approx(0.25)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda a: recon.omp(a, np.ones((5, 2)), 3), r"need a dictionary \(n, atoms\) and signals"),
        (lambda a: recon.omp(a, a, 0), "sparsity must be"),
        (lambda a: recon.omp(a, a * np.nan, 2), "signals holds NaN"),
        (lambda a: recon.lasso(a, a, -1), "penalty must be 0 or more"),
        (lambda a: recon.lasso(a, a, 1, weights=np.zeros(101)), "weights must be positive"),
        (lambda a: recon.learn_atoms(a, 200), "needs as many patches"),
    ],
)
def test_misuse_is_named(atoms, call, message):
    with pytest.raises(rs.RayspaceError, match=message):
        call(atoms)
