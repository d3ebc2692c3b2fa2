import numpy as np
import openpyxl
import pandas as pd
import pytest

import morphora as mo
from morphora.datasets.table import read_table
from morphora.datasets.writing import table_rows, write_table

TEXTS = ["-ve", "+", "007", "1E3", "61,5", "-0,25", "=1+1", "'=1", "'a", "@x", 'a "b";\tc\nd', "猫"]


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".xlsx"])
def test_text_and_numbers_read_back_as_they_were_meant(tmp_path, suffix):
    numbers = [np.float32(0.1), 1234567.891, np.int64(2**60), True, None, *range(7)]
    write_table({"label": TEXTS, "=n": numbers}, tmp_path / f"t{suffix}")
    columns = read_table(tmp_path / f"t{suffix}", ["label"]).columns
    assert columns["label"] == TEXTS
    assert columns["=n"][:5] == ["0.1", "1234567.891", str(2**60), "1", ""]


def test_a_list_of_rows_is_a_table(capsys):
    write_table([{"name": "a", "age": 61}, {"site": "north", "name": "b"}], None)
    assert capsys.readouterr().out == "name,age,site\na,61,\nb,,north\n"


def test_no_cell_is_a_formula_or_commands_a_terminal(tmp_path, capsys):
    table = pd.DataFrame({"a": ["=1+1", "\x1b[2J"], "b": [-1.5, np.nan]})
    write_table(table, None)
    assert capsys.readouterr().out == "a,b\n'=1+1,-1.5\n\\x1b[2J,\n"
    write_table(table, tmp_path / "t.xlsx")
    row = openpyxl.load_workbook(tmp_path / "t.xlsx").active[2]
    assert [(cell.value, cell.data_type) for cell in row] == [("=1+1", "s"), (-1.5, "n")]


@pytest.mark.parametrize(("name", "cell"), [("t.xls", "a"), ("t.xlsx", "a" * 40_000)])
def test_what_a_workbook_cannot_hold_is_refused(tmp_path, name, cell):
    with pytest.raises(mo.InputError, match="csv"), table_rows(tmp_path / name) as write:
        write([cell])
    assert not list(tmp_path.iterdir())
