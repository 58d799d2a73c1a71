import contextlib
import csv
import dataclasses
import json

import hypothesis
import numpy as np
import pandas as pd
import pytest
from hypothesis import strategies as st

from fastflex_jax.domains.blocks.readers import read_sessions
from fastflex_jax.errors import DataWarning, InputError
from fastflex_jax.sessions.turns import Session, Turn
from fastflex_jax.storage import files
from tests import helpers

TURNS = (
    Turn(((3, 1), (), (0,)), 'Take "brown", please; (now)', ((3,), (), (0,))),
    Turn(((2,), (2,)), "加 красный", ((2, 2), (2,))),
    Turn(((0,), (1,)), "?!", ((), (1,))),
)
CLEAN = {
    ".lisp": helpers.sempre_log(TURNS),
    ".txt": helpers.paper_lines(TURNS),
    ".jsonl": "".join(json.dumps(turn._asdict(), ensure_ascii=False) + "\n" for turn in TURNS),
    ".csv": "state,utterance,target\n"
    '"[[3,1],[],[0]]","Take ""brown"", please; (now)","[[3],[],[0]]"\n'
    '"[[2],[2]]",加 красный,"[[2,2],[2]]"\n'
    '"[[0],[1]]",?!,"[[],[1]]"\n',
}
SAVINGS = {
    "clean": str.encode,
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16 without a mark": lambda text: text.encode("utf-16-be"),
    "blank lines": lambda text: ("\n" + text.replace("\n", "\n \n")).encode(),
    "title": lambda text: f"Session 3, saved 2016 (final)\n{text}".encode(),
    "stray spaces": lambda text: text.replace("\n", "  \n ").replace("\t", " \t ").encode(),
    "no last newline": lambda text: text.rstrip().encode(),
}
GOOD = "1 X X # 2 X X\tgo\t1 X X # X X X\n"
JSON = '{"state": [[1]], "utterance": "go", "target": [[]]}\n'


def read(tmp_path, name, content):
    path = tmp_path / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    (session,) = read_sessions([path])
    return session


@pytest.mark.parametrize("suffix", CLEAN)
@pytest.mark.parametrize("saving", SAVINGS)
def test_files_as_people_save_them(tmp_path, suffix, saving):
    assert read(tmp_path, f"a{suffix}", SAVINGS[saving](CLEAN[suffix])).turns == TURNS


@pytest.mark.parametrize("suffix", CLEAN)
def test_letter_case_changes_only_the_utterance(tmp_path, suffix):
    text = CLEAN[suffix].upper().replace("\\U", "\\u")
    turns = read(tmp_path, f"A{suffix.upper()}", text).turns
    assert [turn[::2] for turn in turns] == [turn[::2] for turn in TURNS]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", "State; Utterance; Target\n[[1,2],[]];go, now;[[1],[]]\n"),
        ("a.csv", "sep=;\nid;target;state;utterance;\n7;[[1],[]];[[1,2],[]];go, now;\n;;;;\n"),
        ("a.csv", 'Brown RED x # x,"go, now",brown # X\n'),
        ("a.csv", '"[[1,\n 2,\n ],[]]","go, now",1 # X\n'),
        ("a.csv", "1 2 # X;go, now;1 # X\n"),
        ("a.tsv", 'before\tsaid\tafter\n"[[1,2],[]]"\t"go, now"\t[[1],[]]\t\n'),
        ("a.txt", "state\tutterance\ttarget\n[['brown', 'red'], []]\tgo, now\t[[1], []]\n"),
        ("a.jsonl", '{"State": [["Brown", 2], []], "utterance": " go, now", "target": "1 # X"}'),
    ],
)
def test_other_spellings_of_one_turn(tmp_path, name, text):
    assert read(tmp_path, name, text).turns == (Turn(((1, 2), ()), "go, now", ((1,), ())),)


AWKWARD = (
    *TURNS,
    Turn(((1,),), 'say "hi", then\nadd\torange', ((1, 3),)),
    Turn(((1,),), "NA", ((),)),
)
SPELLINGS = {
    "tuples": lambda state: state,
    "lists": lambda state: list(map(list, state)),
    "arrays": lambda state: [np.array(pile, int) for pile in state],
    "numbers": lambda state: [list(np.array(pile)) for pile in state],
}


def frame(spelling="lists"):
    spell = SPELLINGS[spelling]
    return pd.DataFrame([Turn(spell(state), said, spell(goal)) for state, said, goal in AWKWARD])


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("name", ["a.csv", "a.tsv"])
@pytest.mark.parametrize("header", [True, False, [0, 1, 2]])
@pytest.mark.parametrize(
    "options", [{}, {"index": False}, {"index_label": False}, {"quoting": csv.QUOTE_ALL}]
)
def test_the_tables_that_pandas_writes(tmp_path, spelling, name, header, options):
    text = frame(spelling).to_csv(sep="," if "csv" in name else "\t", header=header, **options)
    assert read(tmp_path, name, text).turns == AWKWARD


@pytest.mark.parametrize(
    "text",
    [
        *(frame().to_json(orient=o) for o in ("columns", "index", "split", "table", "values")),
        frame().to_json(orient="records", indent=2),
        frame().to_json(orient="records", lines=True),
        json.dumps(frame().to_dict("list")),
        json.dumps(AWKWARD),
        "\n".join(map(json.dumps, AWKWARD)),
        json.dumps(dataclasses.asdict(Session("a", AWKWARD))),
    ],
    ids=range(11),
)
def test_the_json_that_pandas_and_our_own_types_give(tmp_path, text):
    assert read(tmp_path, "a.json", text).turns == AWKWARD


def test_what_numpy_saves(tmp_path):
    rows = [["1 2 # X", "go", "1 # X"]]
    np.savetxt(tmp_path / "a.csv", rows, "%s", ",", header="state,utterance,target")
    assert read_sessions([tmp_path])[0].turns == (Turn(((1, 2), ()), "go", ((1,), ())),)


def test_stray_quotation_marks_between_tabs_are_text(tmp_path):
    said = ['"red" goes', '"no', "zap", 'zap it"', '5" tall']
    text = "".join(f'"[[1]]"\t{words}\t1\n' for words in said[:1]) + "".join(
        f"1\t{words}\t1\n" for words in said[1:]
    )
    assert [turn.utterance for turn in read(tmp_path, "a.tsv", text).turns] == said


def test_a_first_row_whose_first_pile_is_empty_is_no_title(tmp_path):
    session = read(tmp_path, "a.csv", "# 3 sessions\n # cyan,add red,# cyan red\n1,go,1\n")
    assert (len(session.turns), session.turns[0].state) == (2, ((), (0,)))


def test_text_under_no_heading_is_announced(tmp_path):
    with pytest.warns(DataWarning, match="ignored the column 'column 4'"):
        read(tmp_path, "a.csv", "state,target,utterance,\n1,1,no red, please\n")


def test_windows_1252_and_ignored_columns_are_announced(tmp_path):
    text = "state;target;utterance;notes\n1;1;enlève; please\n1;1;go;again\n"
    with pytest.warns(DataWarning) as caught:
        assert read(tmp_path, "a.csv", text.encode("cp1252")).turns[0].utterance == "enlève"
    first, second = (str(warning.message) for warning in caught)
    assert "Windows-1252" in first
    assert second.endswith("a.csv:2: ignored the column 'notes'")


@pytest.mark.parametrize("column", ["Speaker", "session"])
def test_one_file_holds_many_speakers(tmp_path, column):
    table = frame().assign(**{column: ["ann", "bob", "ann", 7, 7]})
    table.to_csv(tmp_path / "a.csv")
    sessions = read_sessions([tmp_path])
    expected = {"ann": AWKWARD[:3:2], "bob": AWKWARD[1:2], "7": AWKWARD[3:]}
    assert {session.name: session.turns for session in sessions} == expected
    table.to_json(tmp_path / "b.ndjson", orient="records", lines=True)
    names = [session.name for session in read_sessions([tmp_path])]
    assert names == [f"{file}/{name}" for file in "ab" for name in expected]


def test_each_file_that_a_folder_skips_is_named(tmp_path):
    for name, text in {
        "a.json": JSON,
        "b.xlsx": "PK",
        "c.txt": "",
        "README.md": "Hello",
        "run.json": "{}",
    }.items():
        (tmp_path / name).write_text(text)
    (tmp_path / "d").mkdir()
    with pytest.warns(DataWarning) as caught:
        assert [session.name for session in read_sessions([tmp_path])] == ["a"]
    skipped = [str(warning.message).partition(": skipped")[0] for warning in caught]
    assert skipped == [str(tmp_path / name) for name in ("b.xlsx", "c.txt", "d", "run.json")]


def test_a_log_with_bare_and_wrapped_utterances_and_a_logger_error(tmp_path):
    log = helpers.sempre_log(TURNS).replace('"?!"', "\n   it's;\\(a\\)")
    log = log.replace("(string [[2,2],[2]])", '(error "BAD (java")')
    session = read(tmp_path, "a.lisp", log)
    assert [turn.utterance for turn in session.turns] == [TURNS[0].utterance, "it's;(a)"]
    assert session.skipped == ("a.lisp:9: skipped a logger error",)
    assert session.live_ranks == (0, 0)


BROKEN = [
    ("a.txt", GOOD + "\n1 X X\tgo\n", r"a\.txt:3: expected 3 fields"),
    ("a.txt", "1 X X # 2 X X go 1 X X # X X X\n" + GOOD, r"a\.txt:1: expected 3 fields"),
    ("a.txt", GOOD.replace("2", "7") + GOOD, r"a\.txt:1: '7' in the state is no colour"),
    ("a.txt", GOOD + "a stray remark\n", r"a\.txt:2: expected 3 fields"),
    ("a.txt", "X 1 X\tgo\tX X X\n", r"a\.txt:1: .* floats"),
    ("a.txt", "1 # 2\tgo\t1\n", r"a\.txt:1: the state has 2 piles but the target has 1"),
    ("a.txt", "1\t \t1\n", r"a\.txt:1: the utterance is empty"),
    ("a.txt", GOOD.encode() + b"1\t\x81\x8d\t1\n", r"a\.txt: .* known encoding"),
    ("a.txt", GOOD + "\0\0\0", r"a\.txt: this is not a text file"),
    ("a.csv", "rde # cyna,go,blu # cyna\n1,go,1\n", r"a\.csv:1: 'rde' in the state"),
    ("a.csv", '1,"red" goes away,1\n', r"a\.csv:1: a quotation mark"),
    ("a.csv", 'state,target,utterance\n1,1,"no\n1,1,zap"\n', r"a\.csv:2: a quotation mark"),
    ("a.csv", "speaker,state,utterance,target\nann,1,go,1\n,1,go,1\n", r"a\.csv:3: .* no speaker"),
    ("a.json", f"[{JSON}, {JSON.replace('1', '9')}]", r"a\.json: record 2: '?9'? in the state"),
    ("a.json", f"[\n{JSON}{JSON}]", r"a\.json:3: not valid JSON"),
    ("a.txt", " \n", r"a\.txt: the file is empty"),
    ("a.txt", GOOD.replace("go", "go " * 257), r"a\.txt:1: .*257 words, over the limit"),
    ("a.txt", "1 # " * 40 + "1\tgo\t1\n", r"a\.txt:1: .*41 piles, over the limit"),
    ("a.txt", "1 " * 33 + "\tgo\t1\n", r"a\.txt:1: .*height 33, over the limit"),
    ("a.txt", GOOD * 10_001, r"a\.txt:10001: .*over the limit of 10,000 turns"),
    ("a.csv", "state,utterance,target\n", r"a\.csv:1: the file holds no turns"),
    ("a.csv", "state,utterance\n1,go\n", r"a\.csv:1: the header has no column named target"),
    ("a.csv", "state,utterance,target\nred,go, now,1\n", r"a\.csv:2: expected 3 fields"),
    ("a.csv", 'state,utterance,target\n1,"a\nb",1\n1,go,9\n', r"a\.csv:4: '9' in the target"),
    ("a.csv", '1,"go,1\n1,"stop",1\n', r"a\.csv:1: a quotation mark is unclosed"),
    ("a.jsonl", JSON[:-3] + "\n" + JSON, r"a\.jsonl:1: not valid JSON"),
    ("a.jsonl", JSON + '{"state": [[1]]}', r"a\.jsonl:2: the object has no utterance, target"),
    ("a.jsonl", JSON.replace("[[1]]", "[[true]]"), r"a\.jsonl:1: True in the state is no colour"),
    ("a.jsonl", JSON.replace("[[1]]", "[1]"), r"a\.jsonl:1: the state must be a list of piles"),
    ("a.jsonl", JSON.replace('"go"', "null"), r"a\.jsonl:1: the utterance must be text"),
    ("a.jsonl", JSON.replace("go", "\\ud800"), r"a\.jsonl:1: .*surrogate"),
    ("a.jsonl", "[" * 50_000, r"a\.jsonl:1: .*nested past the limit"),
    ("a.lisp", "(" * 50_000, r"a\.lisp:1: nested past the limit"),
    ("a.lisp", CLEAN[".lisp"][:-3], r"a\.lisp:17: the example is never closed"),
    ("a.lisp", CLEAN[".lisp"] + ")", r"a\.lisp:25: unexpected"),
    ("a.lisp", '(example\n (utterance "go))', r"a\.lisp:2: a quotation mark is never closed"),
    ("a.lisp", "(example (utterance go))", r"a\.lisp:1: the example has no \(targetValue"),
    ("a.xlsx", GOOD, r"a\.xlsx: a session file must end in"),
]


@pytest.mark.parametrize(("name", "content", "message"), BROKEN, ids=range(len(BROKEN)))
def test_a_broken_file_names_its_line_and_cause(tmp_path, name, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, name, content)


def test_an_oversized_file_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MAX_TEXT_BYTES", 2**20)
    with (tmp_path / "a.txt").open("wb") as file:
        file.truncate(files.MAX_TEXT_BYTES + 1)
    with pytest.raises(InputError, match="over the limit of 1 MiB"):
        read_sessions([tmp_path / "a.txt"])


@hypothesis.settings(max_examples=300)
@hypothesis.given(
    suffix=st.sampled_from(list(CLEAN)),
    start=st.integers(0, 400),
    length=st.integers(0, 8),
    insert=st.text('()[]{}",;#\\\t\n x1\x00é', max_size=4),
)
def test_damage_gives_a_session_or_an_input_error(tmp_path_factory, suffix, start, length, insert):
    text = CLEAN[suffix][:start] + insert + CLEAN[suffix][start + length :]
    with contextlib.suppress(InputError):
        assert read(tmp_path_factory.getbasetemp(), f"damaged{suffix}", text).turns


def test_a_folder_gives_its_sessions_in_order_and_nothing_else(tmp_path):
    for name, text in {
        "b.txt": GOOD,
        "a.jsonl": JSON,
        "out.txt": "b.txt\n",
        "._a.txt": "?",
    }.items():
        (tmp_path / name).write_text(text)
    assert [session.name for session in read_sessions([tmp_path])] == ["a", "b"]
    with pytest.raises(InputError, match=r"needs a folder with a turkers\.txt"):
        read_sessions([tmp_path], "test")
    (tmp_path / "b.jsonl").write_text(JSON)
    with pytest.raises(InputError, match="two sessions are named 'b'"):
        read_sessions([tmp_path])


def test_speakers_are_named_and_split_by_their_line(tmp_path):
    helpers.write_speakers(tmp_path)
    names = [session.name for session in read_sessions([tmp_path], "validation")]
    assert names == ["speaker01", "speaker03", "speaker08"]
    assert len(read_sessions([tmp_path], "test")) == 6
    (tmp_path / "turkers.txt").write_text("ID0\n../ID1\n")
    with pytest.raises(InputError, match=r"turkers\.txt:2: .* not a plain file name"):
        read_sessions([tmp_path])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("split", "subset", "speakers", "turns", "live"),
    [
        ("all", "all", 99, 7332, 0.351),
        ("test", "all", 96, 7034, 0.346),
        ("test", "paper", 96, 6182, 0.343),
    ],
)
def test_the_real_logs(public_data, split, subset, speakers, turns, live):
    sessions = read_sessions([public_data / "shrdlurn"], split, subset)
    assert (len(sessions), sum(len(session.turns) for session in sessions)) == (speakers, turns)
    assert sum(len(session.skipped) for session in sessions) == 6
    assert np.mean([session.live_accuracy() for session in sessions]) == pytest.approx(
        live, abs=1e-3
    )


def test_the_real_word_recovery_sessions(public_data):
    sessions = read_sessions([public_data / "blocks" / "word-recovery"])
    assert (len(sessions), sum(len(session.turns) for session in sessions)) == (35, 1089)
