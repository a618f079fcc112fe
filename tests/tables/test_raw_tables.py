"""The reader of raw tables: what it reads, what it leaves out and what it refuses."""

import io
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from empulse_nb.tables.identifiers import find_identifiers
from empulse_nb.tables.reader import TableReader

pytestmark = pytest.mark.filterwarnings("error")
each = pytest.mark.parametrize
N = 600
RNG = np.random.default_rng(0)
AMOUNT = pd.Series(RNG.lognormal(5.5, 0.8, N).round(2))
DAY = pd.Series(pd.Timestamp("2022-01-01") + pd.to_timedelta(RNG.integers(700, size=N), unit="D"))
CODE = pd.Series(RNG.integers(4, size=N))
PLAN = CODE.map("plan {}".format)


def frame(column, name="it"):
    return pd.DataFrame({name: column, "other": AMOUNT})


def read(at_fit, later):
    return TableReader().fit(frame(at_fit)).read(frame(later)).values


def test_column_types():
    days = pd.to_datetime(["2024-01-01 10:00", "2024-02-03 12:00", None], utc=True)
    table = pd.DataFrame(
        {
            "zoned": days.tz_convert("Asia/Tokyo"),
            "wait": days - days[0],
            "price": [Decimal("1.5"), Decimal(2), None],
            "flag": pd.array([True, False, None], dtype="boolean"),
        }
    )
    expected = [[19723 + 10 / 24, 1, 0, 10, 0, 1.5, 1], [19756.5, 2, 5, 12, 33 * 86400 + 7200, 2, 0], [np.nan] * 7]
    np.testing.assert_allclose(TableReader().fit_read(table).values, expected)
    assert TableReader().fit(pl.DataFrame({"zip": ["1", "2"] * 3}, {"zip": pl.Categorical})).n_codes.tolist() == [4]
    months = pd.DataFrame({"month": pd.period_range("2024-01", periods=2, freq="M")})
    assert TableReader().fit_read(months).values[:, 1].tolist() == [1, 2]
    with pytest.raises(TypeError, match="'tags' of X holds lists"):
        TableReader().fit(pd.DataFrame({"tags": [["a"], ["b"]]}))


@each(
    "convert",
    [
        pl.from_pandas,
        pa.Table.from_pandas,
        pd.DataFrame.convert_dtypes,
        lambda table: table.convert_dtypes(dtype_backend="pyarrow"),
        lambda table: table.to_numpy().tolist(),
        lambda table: pd.read_csv(io.StringIO(table.to_csv(index=False))),
        lambda table: pd.read_csv(io.StringIO(table.to_csv(index=False)), dtype=str, keep_default_na=False),
    ],
)
def test_every_container_reads_the_same(convert):
    table = pd.DataFrame({"a": AMOUNT, "d": DAY, "p": PLAN, "c": CODE, "b": CODE > 1})
    table = table.mask(np.random.default_rng(1).random(table.shape) < 0.1).assign(row=range(N))
    expected = TableReader().fit_read(table)
    np.testing.assert_allclose(TableReader().fit_read(convert(table)).values, expected.values)
    np.testing.assert_allclose(expected.reader.read(convert(table)).values, expected.values)


@each(
    "at_fit, later",
    [
        (PLAN, " " + PLAN.str.upper()),
        (CODE.astype(str).astype("category"), CODE),
        (CODE.astype("category"), CODE * 1.0),
        (CODE.map("{:03}".format).astype("category"), CODE),
        (AMOUNT.mask(CODE == 0), AMOUNT.astype(str).mask(CODE == 0, " ")),
        (AMOUNT.astype(str).mask(CODE == 0, "unknown"), AMOUNT.mask(CODE == 0)),
        (DAY, DAY.dt.strftime("%Y-%m-%dT%H:%M:%SZ")),
    ],
)
def test_another_spelling_is_the_same_value(at_fit, later):
    np.testing.assert_allclose(read(at_fit, later), read(at_fit, at_fit))


@each(
    "column",
    [
        AMOUNT.astype(str).str.replace(".", ","),
        *(AMOUNT.map(form.format) for form in ["{:,.2f}", "€{}", "{} EUR", "{}%", "({})", "{} kg"]),
        *(
            DAY.dt.strftime(form)
            for form in ["%d/%m/%Y", "%m/%d/%y %H:%M", "%d.%m.%Y", "%d %b %Y", "%B %d, %Y", "%b-%Y"]
        ),
    ],
)
def test_what_needs_a_guess_is_refused_by_name(column):
    for at_fit in (column, AMOUNT, DAY):
        with pytest.raises(ValueError, match="Column 'it'"):
            read(at_fit, column)


@each(
    "at_fit, later",
    [
        (AMOUNT, np.nan),
        (AMOUNT, PLAN),
        (AMOUNT, DAY),
        (DAY, ""),
        (PLAN, None),
        (PLAN, CODE),
        (PLAN, PLAN.mask(CODE > 1, "new")),
    ],
)
def test_a_changed_column_is_refused_but_one_row_is_read(at_fit, later):
    with pytest.raises(ValueError, match="Column 'it'"):
        read(at_fit, later)
    one = frame(at_fit).head(1).assign(it="never seen")
    assert len(TableReader().fit(frame(at_fit)).read(one).values) == 1


def test_a_few_gaps_and_new_levels_are_ordinary():
    few = np.arange(N) % 10 == 0
    assert np.isnan(read(AMOUNT, AMOUNT.mask(few))[:, 0]).sum() == few.sum()
    assert (read(PLAN, PLAN.mask(few, "new"))[:, 0] == 4).sum() == few.sum()


@each(
    "name, column, units",
    [
        ("it", np.arange(N), None),
        ("it", 1000.0 * np.arange(N), None),
        ("it", RNG.permutation(10 * N)[:N], None),
        ("it", np.arange(N).astype(str), None),
        ("it", [f"{i:x}@example.org" for i in range(N)], None),
        ("customerID", RNG.integers(10**11, 10**12, size=N), None),
        ("customer_id", np.arange(N) // 6, None),
        ("it", np.arange(N) // 6, np.arange(N) // 6),
        ("it", [f"C{i // 6}" for i in range(N)], np.arange(N) // 6),
    ],
)
def test_identifiers_are_left_out(name, column, units):
    assert TableReader().fit(frame(column, name), units).describe().read_as[name] == "left out: identifier"


@settings(max_examples=40)
@given(st.integers(0, 2**16), st.integers(60, 5000), st.floats(2, 16), st.booleans())
def test_whole_amounts_are_kept(seed, n, size, in_order):
    amount = np.random.default_rng(seed).lognormal(size, 1, n).round()
    assert TableReader().fit((np.sort(amount) if in_order else amount)[:, None]).readings[0].kind == "numbers"


@each("declared", [True, False])
def test_codes_that_differ_in_their_zeros_stay_apart(declared):
    code = CODE.map({0: "01", 1: "1", 2: "002", 3: "x"})
    code = code.astype("category") if declared else code
    assert len(set(read(code, code)[:, 0])) == 4
    np.testing.assert_array_equal(read(code, code.astype(str).replace("002", "2")), read(code, code))
    with pytest.raises(ValueError, match="'it' of X holds numbers"):  # 1 could be either
        read(code, CODE)


@each("later", [CODE, CODE.astype(str), DAY])
def test_a_duration_stays_a_duration(later):
    with pytest.raises(ValueError, match=r"'it' of X holds .*, but held durations"):
        read(DAY - DAY.min(), later)


@each("at_fit", [AMOUNT, DAY, DAY - DAY.min(), PLAN])
@each("gap", [None, np.nan, pd.NaT, pd.NA])
def test_one_row_s_gap_comes_in_any_type(at_fit, gap):
    reader = TableReader().fit(frame(at_fit))
    first = reader.read(pd.DataFrame({"it": [gap], "other": [1.0]})).values[0, 0]
    assert np.isnan(first) or first == reader.n_codes[0] - 1


def test_dates_that_never_repeat_and_128_bit_integers():
    dates = pd.date_range("2020-01-01", periods=N).strftime("%Y-%m-%d").tolist()
    table = pl.DataFrame({"date": dates, "count": pl.Series([None, *CODE[1:]], dtype=pl.Int128)})
    assert TableReader().fit(table).describe().read_as.tolist() == ["dates", "numbers"]


@each("kind", ["gaps", "rare levels", "a word"])
def test_every_part_of_a_sorted_training_table_is_scored(kind):
    n = 20_000
    rng = np.random.default_rng(0)
    odd = np.arange(n) < 100  # half a percent, all at the top
    amount = pd.Series(rng.normal(size=n))
    column = {
        "gaps": amount.mask(odd),
        "rare levels": pd.Series(rng.choice(["a", "b"], n)).mask(odd, pd.Series(range(n)).map("x{}".format)),
        "a word": amount.astype(str).mask(odd, "never"),
    }[kind]
    table = pd.DataFrame({"it": column})
    reader = TableReader().fit(table)
    reader.read(table[:100])
    with pytest.raises(ValueError, match="'it'"):
        reader.read(pd.concat([table[:100]] * 30))


@each("n", [60, 300, 3000])
@each("rows_each", [1, 5])
def test_ordinary_whole_numbers_that_predict_are_no_identifiers(n, rows_each):
    for rng in map(np.random.default_rng, range(10)):
        z = rng.normal(size=n)
        columns = {
            "cents": np.exp(9 + z),
            "income": 100 * np.round(np.exp(6 + z / 2)),
            "age": 45 + 12 * z,
            "visits": rng.poisson(np.exp(3 + z)),
            "score": 650 + 70 * z,
            "spend_per_card_id": np.exp(8 + z),
            "unix time": 1.7e9 + 3e6 * z,
        }
        table = pd.DataFrame(columns).round().iloc[np.arange(n).repeat(rows_each)]
        assert find_identifiers(table, target=z.repeat(rows_each) > 0) == []


@each("rate", [0.002, 0.05, 0.5])
def test_a_file_sorted_by_outcome_is_found_at_any_rate(rate):
    y = np.arange(10_000) < 10_000 * rate
    table = pd.DataFrame({"row": range(10_000), "other": 0.5})
    with pytest.raises(ValueError, match="'row'"):
        find_identifiers(table, target=y)
    assert all(find_identifiers(table, target=np.random.default_rng(seed).permutation(y)) == [0] for seed in range(20))


def test_an_identifier_is_tested_against_every_column_of_gains():
    table = frame(np.arange(N))
    noise = np.random.default_rng(0).lognormal(0, 2, (N, 2))
    assert find_identifiers(table, target=noise) == [0]
    with pytest.raises(ValueError, match="'it'"):
        find_identifiers(table, target=np.c_[noise, noise[:, 0] * np.arange(N) ** 2])


def test_text_that_recurs_and_predicts_is_a_customer_or_a_shop():
    shop = np.arange(N) // 6
    y = np.random.default_rng(0).random(N) < np.where(shop % 2, 0.9, 0.1)
    table = frame([f"S{k}" for k in shop])
    with pytest.raises(ValueError, match=r"'it' of X looks like an identifier.*groups.*astype\('category'\)"):
        find_identifiers(table, target=y)
    assert find_identifiers(table, shop, y) == [0]
    assert find_identifiers(table.astype({"it": "category"}), target=y) == []
