"""Durations and events, as tables really give them."""

import numpy as np
import pandas as pd
import pytest

import morphora as mo
from morphora.datasets.events import as_records

EVENTS = [True, False, True, True, False, False]
DAYS = [30, 410, 0, 95.5, 700, 12]


@pytest.fixture
def load(tmp_path, rng):
    files = [str(tmp_path / f"{index}.png") for index in range(6)]
    for file in files:
        mo.write_image(rng.integers(0, 255, (8, 8), dtype=np.uint8), file)

    def load(codes=EVENTS, days=DAYS, header="died", **keywords):
        pd.DataFrame({"image": files, "days": days, header: codes}).to_csv(path, index=False)
        return mo.load_dataset(path, **{"duration": "days", "event": header} | keywords)

    path = tmp_path / "table.csv"
    return load


def coded(event, censored):
    return [event if each else censored for each in EVENTS]


@pytest.mark.parametrize(
    "codes",
    [
        (1, 0),
        (1.0, 0.0),
        ("TRUE", "false"),
        ("Yes", "no"),
        ("Dead", "Alive"),
        ("1:DECEASED", "0:LIVING"),
    ],
)
def test_plain_codes_are_read(load, codes):
    assert load(coded(*codes)).y.tolist() == list(zip(EVENTS, DAYS, strict=True))


@pytest.mark.parametrize(
    ("header", "codes", "value"),
    [
        ("status", coded(2, 1), 2),
        ("status", coded("relapse", "well"), "Relapse"),
        ("censored", coded(0, 1), 0),
        ("CNSR", coded(0, 1), "0"),
        ("alive", coded("no", "yes"), "no"),
        ("Survival", coded("no", "yes"), "no"),
        ("no_relapse", coded(0, 1), 0),
        ("lost to follow-up", coded(0, 1), 0),
    ],
)
def test_unclear_codes_must_be_named_and_then_survive_a_round_trip(load, header, codes, value):
    with pytest.raises(mo.InputError, match="unclear which marks the event"):
        load(codes, header=header)
    data = load(codes, header=header, event_value=value)
    assert data.y["event"].tolist() == EVENTS
    again = mo.load_dataset(data.to_table())
    assert again.y.tolist() == data.y.tolist()
    assert again.to_table().equals(data.to_table())


def test_competing_causes_are_refused_or_warned_of(load):
    with pytest.raises(mo.InputError, match="competing risk"):
        load([1, 0, 1, 1, 2, 0])
    with pytest.warns(mo.DataWarning, match="competing risk"):
        assert load([1, 0, 1, 1, 2, 0], event_value=1).y["event"].tolist() == EVENTS


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"days": [30, -4, 1, 2, 3, 4]}, "days value is negative for .*1.png"),
        ({"days": [30, ">400", 1, 2, 3, 4]}, ">400"),
        ({"codes": [1, None, 1, 1, 0, 0]}, "days or died is blank or n/a"),
        ({"event": None}, "both --duration and --event"),
        ({"duration": None, "target": "days"}, "both --duration and --event"),
        ({"event": "days"}, "a separate column of durations"),
        ({"event_value": 2}, "No row has 2"),
        ({"variables": ["died"]}, "give the answer away"),
        ({"variables": ["days"]}, "give the answer away"),
    ],
)
def test_bad_tables_are_refused(load, keywords, message):
    with pytest.raises(mo.InputError, match=message):
        load(**keywords)


def test_a_row_without_its_event_is_dropped_when_asked(load):
    with pytest.warns(mo.DataWarning, match="no days or died"):
        data = load([1, None, 1, 1, 0, 0], drop_unlabelled=True)
    assert data.y["duration"].tolist() == [30, 0, 95.5, 700, 12]


def test_records_may_have_any_names_but_only_plain_codes():
    given = np.array(list(zip(DAYS, EVENTS, strict=True)), [("time", float), ("dead", bool)])
    assert as_records(given).tolist() == list(zip(EVENTS, DAYS, strict=True))
    for wrong, message in ([(2, 5), (1, 6)], "codes 1, 2"), ([(1, -5)], "-5"), (DAYS, "records"):
        with pytest.raises(mo.InputError, match=message):
            as_records(wrong)
