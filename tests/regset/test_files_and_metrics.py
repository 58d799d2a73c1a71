import numpy as np
import pandas as pd
import pytest

from fastflex_jax.errors import DataWarning, InputError
from fastflex_jax.regset import attributes, metrics, readers
from fastflex_jax.regset.examples import Example

ROWS = [Example("a*", "", True), Example("a|b", "ab", False), Example("(ab)*", "abab", True)]


def write(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    return tmp_path / name


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (
            "a.jsonl",
            '{"context": "a* ", "answer": "True"}\n{"context": "a|b ab", "answer": false}\n'
            '{"regex": "(ab)*", "string": "abab", "answer": 1}',
        ),
        ("a.csv", "regex,string,answer\na*,,TRUE\na|b,ab,0\n(ab)*,abab,true\n"),
        ("a.csv", "a*,,1\r\na|b,ab,False\r\n\r\n(ab)*,abab,1"),
        ("a.tsv", "Answer\tString\tRegex\n1\t\ta*\n0\tab\ta|b\n1\tabab\t(ab)*\n"),
        ("a.csv", "context,answer\na*,1\na|b ab,0\n(ab)* abab,1\n"),
        ("a.csv", "regex,string,answer,context\na*,ε,1,easy\na|b,ab,0,\n(ab)*,abab,1,hard\n"),
        ("a.csv", pd.DataFrame(ROWS).to_csv()),
        ("a.csv", pd.DataFrame(ROWS).to_csv(header=False)),
        ("a.json", pd.DataFrame(ROWS).replace("", None).to_json()),
    ],
)
def test_every_format_gives_the_same_rows(tmp_path, name, text):
    assert readers.read_examples(write(tmp_path, name, text)) == ROWS


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("a(b,a,1", r"a.csv:3: regex 'a\(b', column 2"),
        ("a,a,maybe", "a.csv:3: the answer must be"),
        ("a,a a,1", "a.csv:3: the string .* holds a space"),
        ("a,a", "a.csv:3"),
    ],
)
def test_a_bad_row_is_named(tmp_path, line, message):
    with pytest.raises(InputError, match=message):
        readers.read_examples(write(tmp_path, "a.csv", f"regex,string,answer\na,a,1\n{line}\n"))


@pytest.mark.parametrize("line", ["abc,abc,Ture", "abc,cab,?", "x,y,no"])
def test_a_bad_first_row_is_no_title(tmp_path, line):
    with pytest.raises(InputError, match=r"a\.csv:1: the answer must be"):
        readers.read_examples(write(tmp_path, "a.csv", f"{line}\na*b,aab,True\n"))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("sign", ["ε", "ϵ", "λ", "()"])
def test_the_signs_of_the_empty_string(tmp_path, sign):
    text = f"b(a|{sign})*,baa,True\nb(a|{sign}),b,True\n{sign},,True\n"
    rows = readers.read_examples(write(tmp_path, "a.csv", text))
    assert [attributes.describe(row)["language_size"] for row in rows] == [14, 2, 0]


def test_a_string_that_a_spreadsheet_made_a_number_is_reported(tmp_path):
    with pytest.warns(DataWarning, match=r"a\.csv:1: .*characters that no regex can match"):
        readers.read_examples(write(tmp_path, "a.csv", "(0|1)*,1.01E+13,FALSE\n"))


OUTPUTS = pd.DataFrame(ROWS).rename(columns={"answer": "prediction"}).assign(prediction=[0, 1, 1])
LAYOUTS = [
    {"header": header, "index": index} for header in (True, False) for index in (True, False)
]


@pytest.mark.parametrize(
    "save",
    [
        lambda path: np.savetxt(path, OUTPUTS.prediction),
        lambda path: np.savetxt(path, OUTPUTS.prediction, header="prediction"),
        *(lambda path, how=how: OUTPUTS[::-1].to_csv(path, **how) for how in LAYOUTS),
        *(lambda path, how=how: OUTPUTS.prediction.to_csv(path, **how) for how in LAYOUTS),
        *(
            lambda path, how=how: pd.Series([False, True, True]).to_csv(path, **how)
            for how in LAYOUTS
        ),
        lambda path: OUTPUTS.to_json(path),
        lambda path: OUTPUTS.prediction.to_json(path),
        lambda path: OUTPUTS.prediction.to_json(path, orient="values"),
    ],
)
def test_predictions_as_numpy_and_pandas_save_them(tmp_path, save):
    save(tmp_path / "p.csv")
    outputs = readers.read_predictions(tmp_path / "p.csv", ROWS)
    assert metrics.are_right(ROWS, outputs) == [False, False, True]


@pytest.mark.parametrize(
    ("name", "text", "shown"),
    [
        ("p.csv", 'prediction\nTrue\n""\nTrue\n', "''"),
        ("p.txt", "True\nNo, it is, False.\nTrue\n", "'No, it is, False.'"),
        ("p.jsonl", "".join(f'{{"prediction": "{p}"}}\n' for p in (1, "\\ud83d", 1)), r"'\ud83d'"),
    ],
)
def test_the_terminal_counts_outputs_that_are_no_label(fastflex, tmp_path, name, text, shown):
    write(tmp_path, name, text)
    pd.DataFrame(ROWS).to_csv(tmp_path / "a.csv")
    printed = fastflex(f"regset evaluate --data a.csv --predictions {name} --out out")
    assert f"1 of 3 outputs were no label, and count as wrong. The first is {shown}." in printed
    assert "66.7" in fastflex("compare out")


@pytest.mark.thorough
def test_shuffled_rows_build_each_dfa_once(tmp_path):
    regexes = [format(n, "b") for n in range(2**14 + 100)]
    path = write(tmp_path, "a.csv", "".join(f"{regex},a,False\n" for regex in regexes * 2))
    before = attributes.language_of.cache_info().misses
    readers.read_examples(path)
    assert attributes.language_of.cache_info().misses - before <= len(regexes)


def test_a_label_that_contradicts_its_regex_is_reported_and_kept(tmp_path):
    with pytest.warns(DataWarning, match="a.csv:2: the label True contradicts b"):
        rows = readers.read_examples(write(tmp_path, "a.csv", "a,a,1\nb,a,1\n"))
    assert rows[1] == ("b", "a", True)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("p.txt", "True\nno idea\nFalse\n"),
        ("p.csv", "prediction\nTrue\nno idea\nFalse\n"),
        (
            "p.jsonl",
            '{"context": "(ab)* abab", "prediction": "False"}\n'
            '{"context": "a*", "prediction": "True"}\n'
            '{"context": "a|b ab", "prediction": "no idea"}\n',
        ),
    ],
)
def test_predictions_are_matched_to_their_rows(tmp_path, name, text):
    path = write(tmp_path, name, text)
    assert readers.read_predictions(path, ROWS) == ["True", "no idea", "False"]
    with pytest.raises(InputError, match="3 predictions for 2 rows"):
        readers.read_predictions(path, ROWS[:2])


def test_metrics_by_hand():
    """Ten strings for each of three regexes, of which 10, 9 and 8 are right. And one of one."""
    rows = [Example(r, "a" * n, True) for r in ("a*", "(a|b)*", "a*b*") for n in range(10)]
    outputs = ["True"] * 10 + ["true"] * 9 + ["False"] + ["1"] * 8 + ["?", ""]
    figures = metrics.evaluate(
        [*rows, Example("(aa)*", "a", False)], [*outputs, "True"], {"a", "a*"}
    )
    assert figures["accuracy"] == pytest.approx((1 + 0.9 + 0.8 + 0) / 4)
    assert [figures[f"perf_at_{k}"] for k in (80, 90, 100)] == [0.75, 0.5, 0.25]
    assert figures["invalid_outputs"] == 2
    low, high = figures["intervals"]["accuracy"]
    assert low < figures["accuracy"] < high
    groups = figures["breakdowns"]
    assert set(groups) == set(metrics.BREAKDOWNS)
    assert groups["star_free"]["star-free"]["accuracy"].mean == pytest.approx(0.9)
    assert groups["language_size"]["under 64"]["regexes"] == 2
    assert groups["unseen_sub_expressions"]["0"]["accuracy"].mean == 1
    assert groups["string_length"]["9"]["accuracy"].mean == pytest.approx(1 / 3)
    coin = figures["chance"]["a fair coin"]
    assert coin["perf_at_90"] == pytest.approx((3 * 11 / 1024 + 0.5) / 4)
