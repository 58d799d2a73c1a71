import pytest

from fastflex_jax.errors import DataWarning, InputError
from fastflex_jax.tasks.regset import metrics, readers
from fastflex_jax.tasks.regset.examples import Example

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
