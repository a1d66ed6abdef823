"""Rig, study and pattern files as people type and save them."""

import re

import numpy as np
import pytest

import rayspace as rs
from rayspace.core.pictures import write_png
from rayspace.optics.pattern_files import read_pattern

RIG = """# f_number = 2 is wide open
[lens]
focal_length_mm = 50
f_number = 2
focus_distance_mm = 1000
stop = "square"

[sensor]
pitch_um = 3.45
pixels = [
    2048, 2448,
]
"""
STUDY = f"""depth_range_mm = [990, 1010]
total_time_s = 0.03
{RIG}
[[rig]]
name = "a"
code = {{ pattern = "mura", cells = 5 }}

[[rig]]
name = "b"
code.pattern = "random-binary"
code.cells = 3
sweep.code.shots = [2, 4]
"""


@pytest.mark.parametrize(
    "text", ["\ufeff" + RIG, RIG.replace("\n", "\r\n"), RIG.replace("\n", "\r"), RIG.replace("= 50", '= "50"')]
)
def test_rig_saved_another_way_is_the_same_rig(tmp_path, text):
    (tmp_path / "clean.toml").write_text(RIG)
    (tmp_path / "RIG.TOML").write_bytes(text.encode())
    assert rs.rigs.open_any(tmp_path / "RIG.TOML") == rs.Rig.from_file(tmp_path / "clean.toml")


@pytest.mark.parametrize(
    ("old", "new", "line", "mend"),
    [
        ("\nf_number", "\nf_numbr", 4, "did you mean 'f_number'?"),
        ("\nf_number = 2", "\nf_number = -2", 4, "greater than 0"),
        ("\nf_number = 2", "\nf_number = nan", 4, "finite"),
        ("\nf_number = 2", "", 2, "lens.f_number: is missing"),
        ("\nf_number = 2", "\nf_number = 2,8", 4, "decimal point"),
        ("\nf_number = 2", "\nf_number: 2", 4, "key = value"),
        ("[lens]", "[Lens]", 2, "did you mean 'lens'?"),
        ("[lens]", "", 3, "go under [lens]"),
        ("= 50", "= 50mm", 3, "its unit is in the key's name"),
        ("= 50", "=\xa050", 3, "not ASCII"),
        ("= 50", "= 50\nfocal_length_mm = 35", 4, "given twice"),
        ("distance_mm = 1000", "distance_m = 1", 5, "'focus_distance_mm'? Give the value in that unit"),
        ('"square"', "square", 6, "in quotes"),
        ('"square"', "“square”", 6, "straight quotes"),
        ('"square"', '"Square"', 6, "did you mean 'square'?"),
        ('"square"', '"C:\\Users"', 6, "write a path with /"),
        ("[sensor]", "[light]\ndiffraction = no\n[sensor]", 9, "write true or false"),
        ("distance_mm = 1000", "distance_mm = infinity", 5, "write inf"),
        ("[lens]\nfocal_length_mm = 50", "lens = { f_number = 4,\nfocal_length_mm = 50 }", 2, "on one line"),
        ("3.45", "0.00345", 9, "in µm, not in mm"),
        ("2448", "0", 10, "sensor.pixels.1"),
        ("[sensor]", "[scene]\nviews = 5000\n[sensor]", 9, "the limit is 16,384"),
        ("[sensor]", "[array]\ngrid = 3000\nspacing_mm = 1\n[sensor]", 9, "the limit is 4,096"),
    ],
)
def test_slip_in_a_rig_is_named_with_its_line_and_its_mend(tmp_path, old, new, line, mend):
    (tmp_path / "rig.toml").write_text(RIG.replace(old, new), "utf-8")
    with pytest.raises(rs.RayspaceError, match=rf"rig.toml, line {line}: .*{re.escape(mend)}"):
        rs.Rig.from_file(tmp_path / "rig.toml")


@pytest.mark.parametrize(
    ("old", "new"), [("total_time_s", "total_time"), ("cells = 5", "cels = 5"), ("= 3\n", "= 0\n"), ("2, 4]", "2, -4]")]
)
def test_slip_in_a_study_is_named_with_its_line(tmp_path, old, new):
    (tmp_path / "study.toml").write_text(STUDY.replace(old, new))
    line = STUDY.partition(old)[0].count("\n") + 1
    with pytest.raises(rs.RayspaceError, match=f"study.toml, line {line}: "):
        rs.studies.Study.from_file(tmp_path / "study.toml")


@pytest.mark.parametrize(("encoding", "line"), [("utf-16", 1), ("cp1252", 9)])
def test_another_encoding_is_named(tmp_path, encoding, line):
    (tmp_path / "rig.toml").write_text(RIG.replace("3.45", "3.45 # µm"), encoding)
    with pytest.raises(rs.RayspaceError, match=f"line {line}: .* save the file as UTF-8"):
        rs.Rig.from_file(tmp_path / "rig.toml")


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff0.5,1\r\n0,0.25\r\n",
        "0,5;1\n\n0;0,25",
        '# mine\n"50%"\t1\n0\t2.5e-1',
        " 0.5  1\n 0  .25",
        "#My code\n.5,1 #top\n0,.25",
    ],
)
def test_pattern_from_any_spreadsheet_is_the_same(tmp_path, text):
    (tmp_path / "code.CSV").write_bytes(text.encode())
    assert read_pattern(tmp_path / "code.CSV").tolist() == [[[0.5, 1], [0, 0.25]]]


@pytest.mark.parametrize(("text", "line"), [("1,0,\r\n0,1,\r\n,,", 1), ("1\t0\t\n0\t1\t", 1), ("1;0\n;\n0;1", 2)])
def test_emptied_column_or_row_of_a_pattern_is_left_out_with_a_word(tmp_path, text, line):
    (tmp_path / "code.csv").write_bytes(text.encode())
    with pytest.warns(rs.RayspaceWarning, match=f"line {line}: empty cells .* 2×2"):
        assert read_pattern(tmp_path / "code.csv").tolist() == [[[1, 0], [0, 1]]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1,0\n0,nan", "line 2 holds nan"),
        ("1,0\n0,255", "line 2 holds 255"),
        ("1,0\n\n1", "line 3 has 1 cells"),
        ("my code\n1,0", "line 1: 'my code' is not a row of numbers"),
        ("0,1\n#N/A,1\n", "line 2: '#N/A,1' is not a row"),
        ("", "holds no numbers"),
        ("0,0", "opaque everywhere"),
    ],
)
def test_slip_in_a_pattern_is_named_with_its_line(tmp_path, text, message):
    (tmp_path / "code.csv").write_text(text)
    with pytest.raises(rs.RayspaceError, match=message):
        rs.optics.Code(pattern=tmp_path / "code.csv")


def test_picture_of_zeros_and_ones_is_not_taken_for_a_nearly_opaque_mask(tmp_path):
    write_png(tmp_path / "code.png", np.eye(3, dtype=np.uint8))
    with pytest.raises(rs.RayspaceError, match="multiply it by 255"):
        read_pattern(tmp_path / "code.png")
