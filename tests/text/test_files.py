"""Session files of the text task, in which any text may be a state."""

import contextlib
import csv
import io
import json
import random
import unicodedata

import pandas as pd
import pytest

import fastflex_jax as ff
from fastflex_jax.domains.text import texts
from fastflex_jax.errors import DataWarning
from fastflex_jax.evaluation import outside
from fastflex_jax.learners.in_context.text.encoding import EncodedRequest
from fastflex_jax.learners.in_context.text.vocabulary import Vocabulary
from fastflex_jax.sessions import discovery

HEADER = "state,utterance,target\n"
PLURALS = [("pen", "add s", "pens"), ("cup", "add s", "cups")]


def read(folder, name, content, tokens="characters"):
    path = folder / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return discovery.read_sessions(texts.domain(tokens), [path])


def turns(*arguments):
    (session,) = read(*arguments)
    return list(map(tuple, session.turns))


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("a.tsv", "x, y, z\tdrop all\t\n", [("x, y, z", "drop all", "")]),
        ("a.csv", f"Study 2, Oslo, May\n{HEADER}pen,add s,pens\n", PLURALS[:1]),
        ("a.csv", "My study\npen,add s,pens\ncup,add s,cups\n", PLURALS),
        ("a.csv", "pen; add s; pens\ncup; add s; cups\n", PLURALS),
        (
            "a.csv",
            f'{HEADER}"a, b, c\nd, e",cut,"a, b, c"\n',
            [("a, b, c\nd, e", "cut", "a, b, c")],
        ),
        ("a.csv", f"{HEADER}input,output,text\n", [("input", "output", "text")]),
        ("a.csv", "Turn,state,utterance,target\n10,cup,add s,cups\n9,pen,add s,pens\n", PLURALS),
        ("a.tsv", 'state\tutterance\ttarget\n"a" b\tcut\t"a"\n', [('"a" b', "cut", '"a"')]),
        ("a.tsv", 'state\tutterance\ttarget\na\tquote\t"a"\n', [("a", "quote", '"a"')]),
        ("a.tsv", 'state\tutterance\ttarget\n"a\tshift\ta"\n', [('"a', "shift", 'a"')]),
        ("a.csv", '{"a"},open up,"""a"""\n', [('{"a"}', "open up", '"a"')]),
        ("a.csv", "[7],empty it,[]\n", [("[7]", "empty it", "[]")]),
        ("a.csv", 'state, utterance, target\n" a", pad, " a "\n', [(" a", "pad", " a ")]),
        ("a.csv", f"{HEADER}e\u0301,keep,\u00e9\n", [("\u00e9", "keep", "\u00e9")]),
        ("a.csv", f"{HEADER}0,1,2\n", [("0", "1", "2")]),
    ],
)
def test_a_file_that_has_one_reading(tmp_path, name, text, expected):
    assert turns(tmp_path, name, text) == expected


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", "task,given,reply\nadd s,pen,pens\n", "task, given, reply may be the names"),
        ("a.csv", "États;Ordres;Buts\npen;add s;pens\n", "États, Ordres, Buts may be"),
        ("a.csv", "The input (raw text),What to do,The output (raw text)\na,b,c\n", "may be"),
        ("a.csv", "state,said,target\npen,add s,pens\n", "no column named utterance.*said"),
        ("a.csv", "0,1,2\n5,1,6\n", "header"),
        ("a.csv", "4,add 1,5,low\n8,add 1,9,high\n", "found 4.*header"),
        ("a.csv", "a;b,c;d,e\n", "commas or at semicolons"),
        ("a.csv", f'{HEADER}a,open,"(a\nb,add s,bs\nc,close,c"\n', r"a\.csv:2: a quotation mark"),
        ("a.csv", f"{HEADER}pen,add s,pens\n{HEADER}", r"a\.csv:3: .*second header"),
        ("a.csv", f"{HEADER}a,cut,b\nc,add d,c,\ne,cut,f\n", r"a\.csv:3: .*found 4"),
        ("a.csv", f"{HEADER}thé,cut,th\na,b,c".encode("utf-8-sig") + b"\xe9", r"csv:3: .*column 6"),
        ("a.csv", f"{HEADER}thé,été,th\na,b,c".encode() + b"\xe9", r"csv:3: .*column 6"),
        ("a.csv", f"turn,{HEADER}2,a,b,c\n1,a,b,c\n2,a,b,c\n", "turn 2 twice"),
        ("a.csv", f"user,{HEADER}Bo,a,b,c\nBO,a,b,c\n", "'Bo' and 'BO' may be one speaker"),
        ("a.csv", f"user,{HEADER}Zoe\u0308,a,b,c\nZo\u00eb,a,b,c\n", "may be one speaker"),
        ("a.jsonl", '{"state": "", "utterance": "a", "target": "", "state": "b"}', "'state' twice"),
        (
            "a.json",
            '[\n{"state": "", "utterance": "a", "target": "", "STATE": ""}]',
            "'state' twice",
        ),
    ],
)
def test_a_file_that_has_several_is_refused(tmp_path, name, text, message):
    with pytest.raises(ff.InputError, match=message):
        read(tmp_path, name, text)


@pytest.mark.parametrize("column", ["user", "Participant ID", "WorkerId", "subject_id"])
def test_any_usual_column_names_speakers(tmp_path, column):
    sessions = read(tmp_path, "a.csv", f"{column},{HEADER}p,a,b,c\nq,a,b,d\np,a,b,e\n")
    assert {session.name: len(session.turns) for session in sessions} == {"p": 2, "q": 1}


def test_one_target_throughout_and_a_title_are_announced_to_a_library_user(tmp_path):
    rows = "".join(f"{n} and {n},f ( {n} ),train\n" for n in range(9))
    (tmp_path / "a.csv").write_text(f"Pilot\n{rows}")
    with pytest.warns(DataWarning) as caught:
        ff.read_sessions(tmp_path / "a.csv", task="text")
    assert "every target is the same" in str(caught[0].message)
    assert "a.csv:1: skipped a title" in str(caught[1].message)


SAVINGS = {
    "semicolons": lambda text: text.replace(",", ";").encode(),
    "tabs": lambda text: text.replace(",", "\t").encode(),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "windows": lambda text: text.encode("cp1252"),
    "old mac": lambda text: text.replace("\n", "\r").encode("utf-8-sig"),
    "capitals": lambda text: (text[: text.index("\n")].upper() + text[text.index("\n") :]).encode(),
    "empty rows": lambda text: text.replace("\n", "\n,,\n\n").encode(),
    "title": lambda text: f"Run 3, final\n\n{text}".encode(),
}


@pytest.mark.parametrize("saving", SAVINGS)
def test_sessions_and_predictions_as_people_save_them(tmp_path, saving):
    text = f'{HEADER}"thé\nvert",boire,\ncafé,add s,cafés\n'
    text = text.replace("thé\n", "thé ") if saving == "empty rows" else text
    (session,) = read(tmp_path, "a.csv", SAVINGS[saving](text))
    assert session.turns == read(tmp_path, "b.csv", text)[0].turns
    (path := tmp_path / "c.csv").write_bytes(SAVINGS[saving]("turn,predicted\n1,\n2,cafés\n"))
    (found,) = outside.read_predictions(texts.domain(), path, [session])
    assert [prediction.output for prediction in found] == ["", "cafés"]


@pytest.mark.parametrize(
    "lines", [['"a" b', '{"x": 1}', ""], ["{", "", "b"], ["predicted", "predictions", '"c"']]
)
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_a_line_of_a_plain_file_is_the_output_as_it_stands(tmp_path, lines, ending):
    (path := tmp_path / "outputs.txt").write_bytes("".join(s + ending for s in lines).encode())
    session = ff.Session("a", (ff.Turn("a", "b", "c"),) * 3)
    (found,) = outside.read_predictions(texts.domain(), path, [session])
    assert [prediction.output for prediction in found] == lines


def test_a_word_that_ends_in_a_combining_mark_is_no_separator():
    def features(state):
        turn = ff.Turn(state, "हटाओ", state)
        cells = EncodedRequest(Vocabulary("words").extended([turn]), turn.request).inputs()["cells"]
        return cells[:, 1:].tolist()

    assert unicodedata.category("ी") == "Mc"
    assert features("पानी रोटी | चाय") == features("ab cd | ef")


PIECES = ['"', '""', ",", ";", "\t", "\n", " ", "[", "]", "{", "}", "|", "#", "'", "\\", "0", "1"]
PIECES += ["state", "utterance", "target", "predicted", "speaker", "a", "word", "é", "NA"]


def with_csv(**options):
    def write(rows):
        csv.writer(text := io.StringIO(), **options).writerows([ff.Turn._fields, *rows])
        return text.getvalue()

    return write


def with_pandas(method, **options):
    return lambda rows: getattr(pd.DataFrame(rows, columns=ff.Turn._fields), method)(**options)


WRITERS = {
    "plain.csv": with_csv(),
    "semicolons.csv": with_csv(delimiter=";", quoting=csv.QUOTE_ALL),
    "plain.tsv": with_csv(delimiter="\t"),
    "quoted.txt": with_csv(delimiter="\t", quoting=csv.QUOTE_NONNUMERIC),
    "pandas.csv": with_pandas("to_csv"),
    "pandas.tsv": with_pandas("to_csv", sep="\t", index=False),
    "columns.json": with_pandas("to_json"),
    "split.json": with_pandas("to_json", orient="split"),
    "pandas.jsonl": with_pandas("to_json", orient="records", lines=True, force_ascii=False),
    "lists.json": json.dumps,
}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::fastflex_jax.errors.DataWarning")
@pytest.mark.parametrize("name", WRITERS)
def test_random_turns_read_back_exactly_or_are_refused(tmp_path, name):
    rng, read_back = random.Random(name), 0

    def cell():
        return "".join(rng.choices(PIECES, k=rng.choice([0, 1, 1, 2, 4, 8])))

    for _ in range(400):
        rows = [(cell(), cell().strip() or "go", cell()) for _ in range(rng.randint(1, 4))]
        with contextlib.suppress(ff.InputError):
            assert turns(tmp_path, name, WRITERS[name](rows)) == rows
            read_back += 1
    assert read_back > 380


@pytest.mark.parametrize("name", ["columns.json", "split.json", "lists.json"])
def test_one_line_may_hold_thousands_of_turns(tmp_path, name):
    rows = [(f"{'a' * 40}{n}", "add s", f"{'a' * 40}{n}s") for n in range(2500)]
    assert turns(tmp_path, name, WRITERS[name](rows)) == rows
