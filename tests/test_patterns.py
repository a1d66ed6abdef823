import imageio.v3 as iio
import numpy as np
import pytest

import rayspace as rs
from rayspace.optics import Code, Mask
from rayspace.optics.patterns import GENERATORS, make

TABLE = [[0, 0.5, 1], [1, 0.25, 0]]


@pytest.mark.parametrize("name", GENERATORS)
def test_patterns_are_transmissions_that_differ_between_shots(name):
    pattern = make(name, 11, shots=3)
    assert pattern.shape[:3] == (3, 11, 11)
    assert 0 <= pattern.min() <= pattern.max() <= 1
    assert (pattern[0] != pattern[1]).any() == (name != "open")


@pytest.mark.parametrize("cells", [(1, 7), (3, 5), (1, 11)])
def test_hadamard_rows_form_an_s_matrix(cells):
    n = cells[0] * cells[1]
    matrix = make("hadamard", cells, shots=n).reshape(n, n)
    np.testing.assert_allclose(matrix @ matrix.T, (n + 1) / 4 * (np.eye(n) + 1))


@pytest.mark.parametrize("side", [5, 7, 13])
def test_mura_correlates_with_its_decoder_to_one_peak(side):
    pattern = make("mura", side)[0]
    decoder = 2 * pattern - 1
    decoder[0, 0] = 1
    correlation = np.fft.ifft2(np.fft.fft2(pattern) * np.fft.fft2(decoder).conj()).real
    np.testing.assert_allclose(correlation.ravel(), np.eye(side**2)[0] * pattern.sum(), atol=1e-9)


def test_folded_m_sequence_has_a_flat_spectrum():
    np.testing.assert_allclose(abs(np.fft.fft2(make("m-sequence", (7, 9))[0])).ravel()[1:], 4)


def test_cosines_hold_only_their_harmonics():
    spectrum = abs(np.fft.fft2(make("cosines", 16)[0]))
    assert (spectrum > 1e-9).sum() == 25


def test_pinholes_visit_every_cell():
    np.testing.assert_array_equal(make("pinhole", (2, 3), shots=6).reshape(6, 6), np.eye(6))
    assert make("pinhole", 5)[0, 2, 2] == 1


@pytest.mark.parametrize(
    "text",
    [
        "0,0.5,1\n1,0.25,0\n",
        "\ufeff0;0,5;1\r\n1;0,25;0\r\n;;\r\n",
        "# my code\n0\t.5\t1\t\n\n1\t.25\t0\t\n",
        '"0","0,5","1"\n"1","25%","0"',
        "  0  5e-1 1\n  1  0.25 0",
    ],
)
@pytest.mark.filterwarnings("ignore:.*empty cells")
def test_table_reads_however_it_was_saved(tmp_path, text):
    (tmp_path / "code.csv").write_bytes(text.encode())
    assert Code(pattern=tmp_path / "code.csv").values.tolist() == [TABLE]


def test_pictures_and_arrays_read_as_transmissions(tmp_path):
    np.save(tmp_path / "a.npy", TABLE)
    iio.imwrite(tmp_path / "b.png", np.repeat(np.rint(255 * np.array(TABLE))[..., None], 3, 2).astype(np.uint8))
    np.testing.assert_allclose(Code(pattern=[tmp_path / "a.npy", tmp_path / "b.png"]).values, [TABLE] * 2, atol=0.002)


def test_transparent_parts_of_a_picture_are_clear(tmp_path):
    iio.imwrite(tmp_path / "film.png", np.array([[[0, 0, 0, 255], [0, 0, 0, 0]]], np.uint8))
    assert Mask(pattern=tmp_path / "film.png", pitch_um=9, distance_mm=1).values.tolist() == [[[0, 1]]]


def test_film_passes_its_own_shares_and_keeps_the_drawing():
    film = Code(pattern=TABLE, dark_transmission=0.1, clear_transmission=0.7)
    assert film.values.tolist() == [TABLE]
    np.testing.assert_allclose(film.transmissions, [[[0.1, 0.4, 0.7], [0.7, 0.25, 0.1]]])
    with pytest.raises(rs.RayspaceError, match="dark_transmission: must lie below"):
        film.replace(dark_transmission=5)
