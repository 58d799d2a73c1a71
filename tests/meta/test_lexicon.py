from fastflex_jax.domains.text.alignment import parse
from fastflex_jax.learners.in_context.lexicon import Lexicon
from fastflex_jax.learners.in_context.text import mentions


def after(*turns):
    lexicon = Lexicon()
    for state, utterance, target in turns:
        words, states = utterance.split(), (parse(tuple(s.split())) for s in (state, target))
        lexicon = lexicon.learned(words, lexicon.names(words), *states)
    return lexicon


def names(lexicon, utterance):
    return {name.word: name.token for name in lexicon.names(utterance.split())}


def removals(words):
    state = "a | b | c | d"
    return [(state, f"weg {word}", state.replace(token, "")) for word, token in words]


def test_a_word_that_is_always_said_names_nothing():
    lexicon = after(*removals([("rot", "a"), ("blau", "b"), ("gelb", "c")] * 2))
    assert names(lexicon, "weg rot auf blau") == {"rot": "a", "blau": "b"}


def test_a_known_name_explains_its_token_away_from_a_new_word():
    lexicon = after(*removals([("rot", "a"), ("blau", "b"), ("gelb", "c")] * 3 + [("ja rot", "a")]))
    assert names(lexicon, "ja blau") == {"blau": "b"}


def test_a_heading_can_be_named_though_it_never_changes():
    state = "hall off | den off | loft off"
    rooms = [("flur", "hall"), ("büro", "den"), ("dach", "loft")] * 3
    turns = [(state, f"{w} an", state.replace(f"{room} off", f"{room} on")) for w, room in rooms]
    assert names(after(*turns), "büro")["büro"] == "den"


def test_a_name_follows_its_new_meaning_and_the_lexicon_is_bounded():
    others = [("blau", "b"), ("gelb", "c")]
    lexicon = after(*removals([("rot", "a"), *others] * 50 + [("rot", "d"), *others] * 14))
    assert names(lexicon, "rot") == {"rot": "d"}
    assert len(lexicon.turns) == 128


def test_a_name_is_a_mention_unless_the_token_is_spelled_too():
    lexicon = after(*removals([("rot", "a"), ("blau", "b"), ("gelb", "c")] * 2))

    def tokens(utterance):
        said = mentions.read(utterance, "words", 0)
        return [p.text for p in mentions.with_names(said, lexicon.names(said.words), 4).pieces]

    assert tokens("rot auf blau") == ["rot", "a", "auf", "blau", "b"]
    assert tokens("rot a") == ["rot", "a"]
