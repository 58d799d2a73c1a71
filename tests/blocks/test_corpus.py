import pytest

from fastflex_jax import bundled
from fastflex_jax.domains.blocks import corpus, corruption, grammar, readers
from fastflex_jax.domains.blocks.corpus import Corpus
from fastflex_jax.errors import InputError
from fastflex_jax.learners.ensemble.pretraining import offline_accuracy

STATE = ((0,), (1, 2), (), (2, 2, 2), (2,), (3,))


def contents(turns):
    return {turn.utterance for turn in turns}, {pile for turn in turns for pile in turn.state}


@pytest.fixture(scope="module")
def splits():
    return {name: Corpus().split(name) for name in corpus.SPLITS}


@pytest.fixture(scope="module")
def published(public_data):
    sessions = readers.read_sessions([public_data / "blocks" / "offline-dataset"])
    return {session.name: session.turns for session in sessions}


@pytest.mark.parametrize(
    ("utterance", "expected"),
    [
        ("add cyan to even tile", ((0,), (1, 2, 0), (), (2, 2, 2), (2,), (3, 0))),
        ("add brown to odd tile", ((0, 1), (1, 2), (1,), (2, 2, 2), (2, 1), (3,))),
        ("remove red at every tile", ((0,), (1,), (), (2, 2), (), (3,))),
        ("remove orange at rightmost tile", (*STATE[:5], ())),
        ("remove brown at 2nd tile", STATE),
    ],
)
def test_instructions_worked_by_hand(utterance, expected):
    assert grammar.parse(utterance).apply(STATE) == expected


def test_splits_have_the_papers_sizes_and_share_nothing(splits):
    assert [len(turns) for turns in splits.values()] == [42_000, 4_000, 4_000]
    instructions, piles = zip(*map(contents, splits.values()), strict=True)
    assert sum(map(len, instructions)) == len(set().union(*instructions)) == 88
    assert sum(map(len, piles)) == len(set().union(*piles)) == 85
    assert all(turn.state != turn.target for turns in splits.values() for turn in turns)


def test_the_seed_decides_the_corpus(splits):
    assert Corpus().split("test") == splits["test"] != Corpus(seed=1).split("test")


def test_the_interpreter_agrees_with_every_published_line(published):
    turns = published["valid"] + published["test"]
    assert len(turns) == 8000
    assert all(grammar.parse(turn.utterance).apply(turn.state) == turn.target for turn in turns)


def test_the_held_out_data_is_the_authors(published, splits):
    assert contents(published["valid"]) == contents(splits["validation"])
    assert contents(published["test"]) == contents(splits["test"])


@pytest.mark.slow
def test_the_bundled_model_is_small_and_right_on_its_unseen_split():
    assert sum(file.stat().st_size for file in bundled.MODEL_FOLDER.iterdir()) < 2e6
    assert offline_accuracy(bundled.model(), Corpus(min_piles=2, max_piles=7).split("test")) >= 0.98


@pytest.mark.slow
def test_the_bundled_model_is_right_on_the_authors_test_file(published):
    assert offline_accuracy(bundled.model(), published["test"]) >= 0.98


@pytest.mark.parametrize("words", [["red"], ["odd", "remove"], ["rightmost"], grammar.WORDS])
def test_a_speaker_replaces_exactly_the_words_asked_for(words):
    original = {new: old for old, new in corruption.invent_words(words, seed=3).items()}
    assert not set(original) & set(grammar.WORDS)
    for turn in corruption.corrupted_speaker(words, seed=3).turns:
        said = turn.utterance.split()
        assert set(said) & set(original) and not set(said) & set(words)
        meant = grammar.parse(" ".join(original.get(word, word) for word in said))
        assert meant.apply(turn.state) == turn.target


def test_only_the_grammars_words_can_be_corrupted():
    with pytest.raises(InputError, match="'green'"):
        corruption.corrupted_speaker(["green"])


def test_scrambling_changes_words_and_order_consistently(splits):
    turns = splits["train"][:2000]
    scrambled = corruption.scramble(turns, seed=0)
    lexicon = corruption.invent_words(grammar.WORDS, seed=0)
    orders = {
        tuple(new.utterance.split().index(lexicon[word]) for word in old.utterance.split())
        for old, new in zip(turns, scrambled, strict=True)
    }
    assert len(orders) == 1 and orders != {(0, 1, 2, 3, 4)}
    assert [turn[::2] for turn in scrambled] == [turn[::2] for turn in turns]
