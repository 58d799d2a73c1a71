"""Generated rows, the T5 that they pre-train, and the fit of its errors."""

import re

import hardness
import numpy as np
import pytest
from scipy import special

import fastflex_jax as ff
from fastflex_jax.regset import attributes, classifiers, generated_rows, metrics, readers
from fastflex_jax.regset.examples import Example
from fastflex_jax.regset.models import tokenizers
from tests import helpers


def test_every_label_is_that_of_a_regex_engine():
    rows, decode = generated_rows.GeneratedRows(4, set()), tokenizers.Bytes().decode
    batch, answers = rows.batch(17, 256, 0), []
    for inputs, labels, target in zip(
        batch["inputs"], batch["labels"], batch["targets"], strict=True
    ):
        regex, string = decode(inputs.tolist()).split()
        expected = [
            [1 + bool(re.fullmatch(regex, part)) for part in (string[: at + 1], string[at:])]
            for at in range(len(string))
        ]
        assert labels[len(regex) + 1 :][: len(string)].tolist() == expected
        assert np.count_nonzero(labels) == 2 * len(string)
        answers.append(decode(target.tolist()))
        assert answers[-1] == str(bool(re.fullmatch(regex, string)))
    assert set(answers) == {"True", "False"}
    rows.batch(0, 256, 0)
    np.testing.assert_array_equal(rows.batch(17, 256, 0)["inputs"], batch["inputs"])


def test_no_held_out_language_is_generated(public_data):
    held_out = {
        attributes.language_of(row.regex)
        for path in public_data.glob("regset/[eh]*/*.jsonl")
        if path.stem != "train"
        for row in readers.read_examples(path)
    }
    listed = generated_rows.PUBLISHED_CHECKSUMS.read_text().split()
    assert set(listed) == set(map(generated_rows.checksum, held_out))
    known = generated_rows.languages(4, reserved=False)
    own = next(language for language in known if language not in held_out)
    made = {attributes.language_of(r.text) for r in generated_rows.GeneratedRows(4, {own}).regexes}
    assert made == known.keys() - held_out - {own}
    tested = {attributes.language_of(row.regex) for row in hardness.generated_set(4, held_out)}
    assert tested
    assert tested.isdisjoint(made | held_out)


@pytest.mark.thorough
def test_the_bundled_t5_reaches_its_target_through_the_decoder(public_data):
    rows = readers.read_examples(public_data / "regset/explore/test.jsonl")
    chosen = set(sorted({row.regex for row in rows})[::5])
    rows = [row for row in rows if row.regex in chosen]
    outputs = classifiers.predict(ff.load_model("byt5-tiny"), rows)
    assert metrics.summarise(rows, metrics.are_right(rows, outputs))["perf_at_90"].mean >= 0.85


@pytest.mark.thorough
def test_pretrain_and_bundled_names_on_the_command_line(fastflex, tmp_path, monkeypatch):
    helpers.write_regset(tmp_path)
    (tmp_path / "explore/test.jsonl").write_text('{"context": "ba b", "answer": "False"}')
    excluded, real = [], generated_rows.GeneratedRows
    monkeypatch.setattr(
        "fastflex_jax.regset.byt5_pretraining.GeneratedRows",
        lambda _, languages: excluded.append(languages) or real(2, languages),
    )
    train = "regset train --data explore --steps 1 --batch_size 4"
    fastflex(f"{train} --pretrain --out pre")
    assert excluded == [set(map(attributes.language_of, ["a*", "a|b", "ba"]))]
    assert not (tmp_path / "pre/training_regexes.txt").exists()
    assert "only for --arch byt5" in fastflex(f"{train} --pretrain --arch automaton --out x", 2)
    fastflex(f"{train} --pretrained byt5-tiny --out tuned")
    config = helpers.read_json(tmp_path / "tuned/results.json")["config"]
    assert config["pretrained"] == "byt5-tiny"
    assert config["start"] == ff.load_model("byt5-tiny").fingerprint()
    fastflex("regset evaluate --data explore --model byt5-tiny --out scored")
    assert helpers.read_json(tmp_path / "scored/results.json")["config"]["model"] == config["start"]


def test_the_joint_fit_tells_a_cause_from_its_companion():
    rng = np.random.default_rng(0)
    cause = rng.normal(size=20_000)
    values = np.column_stack([cause, cause + rng.normal(size=len(cause))])
    wrong = rng.random(len(cause)) < special.expit(cause * np.log(2) - 2)
    groups = np.arange(len(cause))
    (_, low, high), (_, none_low, none_high) = fitted = hardness.odds_ratios(values, wrong, groups)
    assert low < 2 < high < 1.2 * low
    assert none_low < 1 < none_high
    assert hardness.odds_ratios(values[:, 1:], wrong, groups)[0, 1] > 1.2
    # Repeating each row within its group is no new evidence.
    repeated = hardness.odds_ratios(*(a.repeat(4, 0) for a in (values, wrong, groups)))
    np.testing.assert_allclose(repeated, fitted, rtol=1e-3)


@pytest.mark.parametrize(("row", "share"), [(("a*", "a", True), 0.6), (("a*", "bb", False), 0)])
def test_the_edge_is_the_share_of_neighbours_with_the_other_label(row, share):
    assert hardness.edge(Example(*row)) == share
