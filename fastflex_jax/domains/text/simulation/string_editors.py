"""Simulated people who describe edits to words, from whom the `strings` model learned.

A rule matches one or two letters, anywhere or at one end of the word, and rewrites every match.
"""

import random
import re
import string
from collections.abc import Iterator
from typing import NamedTuple

from fastflex_jax.sessions import invented_words
from fastflex_jax.sessions.turns import Session, Turn
from fastflex_jax.sessions.utterances import split_words

LETTERS = string.ascii_lowercase
CLASSES = {"V": "[aeiou]", "C": "[^aeiou]", ".": "."}
ONSETS = "b c d f g h l m n p r s t v w b c d l m n p r s t j k qu y z x bl br ch cl cr fl gr pl pr"
ONSETS += " sh sp st str th tr ll ss tt nd nt ng mp rt ck"
VOWELS = "a e i o u a e i o a e i ea ou ie oo io ai y"
ENDINGS = ",,s,s,s,ed,ed,ing,e,es,er,ers,ly,y,est,t,n,l,tion,ness,rs,ts,nt,a,d,m,ck,o"
# Words that carry no meaning here, for people to pad their sentences with.
FILLERS = "the the a of to in it is you please just simply then that and always now only given new"
FILLERS += " word words original should will be so get make result rule transform are as with which"


class Rule(NamedTuple):
    """`pattern` has a letter or one of `CLASSES` for each place. In `result`, @ is the match."""

    pattern: str
    end: str
    result: str

    def apply(self, word: str) -> str:
        places = "".join(CLASSES.get(place, place) for place in self.pattern)
        regex = {"": places, "start": f"^{places}", "end": f"{places}$"}[self.end]
        return re.sub(regex, lambda match: self.result.replace("@", match[0]), word)


def random_word(rng: random.Random) -> str:
    count = rng.choice([1, 1, 2, 2, 2, 3, 3, 4])
    syllables = [[rng.choice(ONSETS.split()), rng.choice(VOWELS.split())] for _ in range(count)]
    parts = [part for syllable in syllables for part in syllable][rng.random() < 0.25 :]
    last = rng.choice(ONSETS.split()) * (rng.random() < 0.7)
    return ("".join(parts) + last + rng.choice(ENDINGS.split(",")))[:16]


def random_rule(rng: random.Random, word: str) -> Rule:
    """Most rules are drawn from a place in `word`, so that they change it."""
    end = rng.choices(["", "start", "end"], [5, 3, 2])[0]
    word = word + "s" * (len(word) < 2) if rng.random() < 0.68 else random_word(rng) + "s"
    size = rng.choices([1, 2], [3, 2])[0]
    start = {"": rng.randrange(len(word) - size + 1), "start": 0, "end": len(word) - size}[end]
    weights = [1, 4, 5] if end else [4, 5, 1.5]
    pattern = "".join(
        rng.choices([letter, "V" if letter in "aeiou" else "C", "."], weights)[0]
        for letter in word[start : start + size]
    )
    forms = ["xx", "x", "x@", "@x", "@@", "", "xxx", "xx@", "@xx", "w", "w@", "@w"]
    form = rng.choices(forms, [42, 15, 14, 14, 6, 3, 2, 2, 2, 1, 1, 2])[0]
    if "w" in form:  # A whole affix, which may also be a word that people use.
        affix = rng.choice(
            [random_word(rng)[:8], rng.choice([*FILLERS.split(), *ENDINGS.split(",")[2:]])]
        )
        if rng.random() < 0.7:
            pattern, end = ".", "start" if form == "w@" else "end"
        return Rule(pattern, end, form.replace("w", affix))
    return Rule(pattern, end, re.sub("x", lambda _: rng.choice(LETTERS), form))


class Speaker:
    """Says templates such as "{add|put} x", with habits: a choice is mostly made as it was before.

    The first option of each choice is the plainest, and some speakers prefer it.
    """

    def __init__(self, rng: random.Random) -> None:
        self.rng, self.habits = rng, dict[tuple[int, str], int]()
        self.loyalty, self.sloppiness = rng.uniform(0.3, 0.95), rng.choice([0, 0.3, 0.5, 1, 2])
        self.plainness = rng.uniform(0, 0.5)

    def pick(self, *options: str) -> str:
        place = self.rng.randrange(len(options)) * (self.rng.random() > self.plainness)
        habit = self.habits.setdefault((len(options), options[0][:12]), place)
        return options[habit if self.rng.random() < self.loyalty else place]

    def sometimes(self, noes: int, yeses: int) -> bool:
        """A habit, with these odds."""
        return self.pick(*["no"] * noes, *["yes"] * yeses) == "yes"

    def say(self, template: str) -> str:
        while choice := re.search(r"\{([^{}]*)\}", template):
            template = template.replace(choice[0], self.pick(*choice[1].split("|")), 1)
        words = [typed for word in template.split() for typed in self._type(word)]
        text = re.sub(r" ([,.])", r"\1", " ".join(words))
        return text.upper() if self.sometimes(24, 1) else text

    def _type(self, word: str) -> list[str]:
        rng, chance = self.rng, self.rng.random() / (self.sloppiness or 1e-9)
        if chance < 0.025 and len(word) > 3 and word.isalpha():
            at = rng.randrange(1, len(word))
            slips = ["", word[at] * 2, rng.choice(LETTERS), rng.choice("aeiou")]
            return [word[:at] + rng.choice(slips) + word[at + 1 :]]
        if 0.025 < chance < 0.045:
            return [rng.choice([rng.choice(FILLERS.split()), random_word(rng) + "er"]), word]
        return [] if chance < 0.12 and word in ("the", "is", "of", "with", "to", "by") else [word]


LETTER = "{letter|letter|letter|letter|letter|character|alphabet}"
WORD = "{the|the|a|each|every|any|the given|the original|} word"
EVERY = "{every|each|any|all|a|the|}"
SIDES = {
    "start": (
        "{first|first|first|first|1st|beginning|initial|starting|leading|opening|front}",
        "{beginning|beginning|start|front}",
        "{begins|starts|begin|start}",
        "{beginning|starting|that begin|that start|which start}",
        "{second|second|2nd}",
    ),
    "end": (
        "{last|last|last|last|final|ending|end|trailing}",
        "{end|end|end|ending|back}",
        "{ends|ends|end|finishes}",
        "{ending|that end|which end}",
        "{second to last|second last|next to last|2nd to last|penultimate|second-to-last}",
    ),
}
BEFORE = "{before|before|before|in front of|preceding|ahead of|prior to|to the left of|infront of}"
AFTER = "{after|after|after|after|following|behind|to the right of}"
ADD = "{add|add|add|insert|insert|put|place|adding|write|append}"
ADDED = "{is added|is inserted|is placed|added|goes|gets added|is put|is written|comes|inserted|}"


def spelled(speaker: Speaker, letters: str) -> str:
    letters = letters.upper() if speaker.sometimes(4, 1) else letters
    quote = speaker.pick("", "", "", '"', "'")
    if len(letters) == 2 and speaker.rng.random() < 0.03:
        letters = speaker.rng.choice([" and ", " ", " and an "]).join(letters)
    noun = "letter" + "s" * (len(letters) > 1)
    return f"{{||||||||a|an|the {noun}|the {noun}|{noun}}} {quote}{letters}{quote}"


def one(speaker: Speaker, place: str, article: str = "{a|a|a|any|}", plural: str = "") -> str:
    """A noun phrase for one place of a pattern."""
    nouns = {"V": "vowel", "C": "{consonant|consonant|consonant|consonant|consonant|non-vowel}"}
    if place in CLASSES:
        return f"{article} {nouns.get(place, LETTER)}{plural}"
    if plural and speaker.sometimes(2, 1):
        return f"{article} {place}{{'s|'s|s}}"
    return f"{{{article}|}} {spelled(speaker, place)}"


def pair(speaker: Speaker, pattern: str, article: str) -> str:
    left, right = list(pattern)
    a, b = (one(speaker, place) for place in pattern)
    first, second = (one(speaker, place, article) for place in pattern)
    bare = [one(speaker, p, "") if p in CLASSES else p for p in pattern]
    ways = [
        f"{first} {{|that is|when|if|immediately}} {{followed by|followed by|and then|then}} {b}",
        f"{first} {{and|along with|plus|together with}} {one(speaker, right, 'the')} "
        "{after it|following it|that follows|that comes after it|after|that follows it}",
        f"{second} {{and|along with|plus|together with}} {one(speaker, left, 'the')} "
        "{before it|preceding it|in front of it|that comes before it|before|that precedes it}",
        f"{first} and {one(speaker, right, 'the {next|following}')}",
        f"{second} and {one(speaker, left, 'the {previous|preceding}')}",
        f"{second} {{|that is}} {{preceded by|that follows|following|that comes after}} {a}",
    ]
    if "." not in pattern:
        kind = "{pair|pair|pairs|pairing|pairings|combination|combo|sequence|group|together|set|}"
        ways += [f"{article} {bare[0]} {{||-|/|and|+|,}} {bare[1]} {kind}"] * 4
        ways += [
            f"{article} {{pair|pairs|set|combination|instance}} of {a} {{and|followed by}} {b}"
        ]
    if left == right and left in CLASSES:
        many = one(speaker, left, "", "s")
        ways = ways[:: len(ways) - 1] + 2 * [
            f"{article} {{two|2}} {{|||consecutive|adjacent}} {many} "
            "{||together|in a row|next to each other|side by side}",
            f"{article} {{double|pair of|pairs of|set of two|group of 2|consecutive}} {many}",
            f"{article} {bare[0]} {{pair|pairs}}",
        ]
    if not CLASSES.keys() & set(pattern):
        ways = ways[:1] + 8 * [f"{{{article}|}} {spelled(speaker, pattern)}"]
    return speaker.pick(*ways)


def anywhere(speaker: Speaker, pattern: str) -> tuple[str, str]:
    """A condition, which may be empty, and what the verb acts on."""
    where = f"{{|||||in {WORD}|in {WORD}|of {WORD}}}"
    there = f"{{if|when|whenever|where|anytime}} {{there is|you see|{WORD} {{has|contains}}}}"
    if len(pattern) == 1:
        if speaker.sometimes(5, 1):
            that = f"{{it|it|{one(speaker, pattern, '{the|that}')}}}"
            return f"{{{there}|for {{each|every}}|words with}} {one(speaker, pattern)}", that
        every = "{every|each|any|all|a|the||{each|every|all} {instance|instances|occurrence} of}"
        return "", f"{one(speaker, pattern, every, speaker.pick('', 's'))} {where}"
    if not speaker.sometimes(2, 1):
        return "", f"{pair(speaker, pattern, EVERY)} {where}"
    a, b = (one(speaker, place) for place in pattern)
    condition = speaker.pick(
        f"{there} {pair(speaker, pattern, '{a|}')}",
        f"{{if|when|whenever}} {a} {{is followed by|is followed by|comes before|precedes}} {b}",
        f"{{if|when|whenever}} {b} {{follows|comes after|is preceded by|is after}} {a}",
    )
    both = "{them|both|them both|both letters|those two letters|the pair|that pair|the two|it}"
    return condition, both


def at_an_end(speaker: Speaker, pattern: str, end: str) -> tuple[str, str]:
    first, side, begins, beginning, second = SIDES[end]
    of_word = f"{{|||of {WORD}|of {WORD}|in {WORD}}}"
    count, s = ("{two|two|2}", "s") if len(pattern) == 2 else ("", "")
    letters = f"{{the|the|}} {first} {count} {LETTER}{s}"
    at_side = f"{{at|at|in|on}} {{the|the|}} {side} {of_word}"
    if set(pattern) == {"."}:
        ways = [f"{letters} {of_word}"] * 6 + [f"the {count} {LETTER}{s} {at_side}"]
        return "", speaker.pick(*ways, f"{{the|}} {side} {of_word}" if not s else ways[0])
    outer, inner = [*pattern, "."][:2] if end == "start" else [".", *pattern][:-3:-1]
    whole = pair(speaker, pattern, "{a|}") if s else one(speaker, pattern)
    if "." not in pattern and speaker.sometimes(2, 1):
        if s:
            return "", speaker.pick(f"{whole} {at_side}", f"{{the|}} {first} {whole} {of_word}")
        named = one(speaker, pattern, f"{{the|the|all|any|}} {first}", speaker.pick("", "", "s"))
        return "", speaker.pick(f"{named} {of_word}", f"{named} {of_word}", f"{whole} {at_side}")
    when = "{if|if|if|when|whenever|only if}"
    is_outer = f"{{the|the|}} {first} {LETTER} {of_word} is {one(speaker, outer)}"
    is_inner = f"{{the|the|}} {second} {LETTER} {of_word} is {one(speaker, inner)}"
    subject = one(speaker, outer) if inner == "." and not speaker.sometimes(3, 1) else whole
    ways = [
        f"{when} {{{WORD}|{WORD}|it}} {begins} {{with|with|in}} {subject}",
        f"{{for|in|with||}} {{|all|any}} words {beginning} {{with|with|in}} {subject}",
        f"{when} {{there is {subject}|{subject} is}} {at_side}",
    ]
    if outer == ".":
        ways = ways[:1] + [f"{when} {is_inner}"] * 4
    elif inner == ".":
        ways += [ways[0], f"{when} {is_outer}", f"{when} {is_outer}"]
    else:
        ways += [f"{when} {letters} are {whole}", f"{when} {is_outer} and {is_inner}"]
    if not s:
        that = one(speaker, pattern, f"{{the|that|the {first}}}")
        return speaker.pick(*ways), f"{{it|it|{letters}|{letters}|{that}|that {LETTER}}}"
    thing = f"{{{letters}|{letters}|{{them|both|both letters|those letters|those two|they}}}}"
    if inner == "." and speaker.sometimes(3, 1):
        thing = "it and the " + ("{next|following}" if end == "start" else "previous") + " letter"
    return speaker.pick(*ways), letters if "." in pattern and "it and" not in thing else thing


def replacement(speaker: Speaker, thing: str, new: str) -> str:
    replace = "{replace|replace|replace|replaces|swap|switch|exchange|substitute}"
    change = "{change|change|change|turn|convert|transform}"
    replaced = "{replaced with|replaced by|changed to|swapped with|turned into|substituted by}"
    replaces = "{replaces|replaces|will replace|is substituted for|sub for|takes the place of}"
    return speaker.pick(
        *[f"{replace} {thing} with {new}"] * 4,
        *[f"{change} {thing} {{to|to|into|with}} {new}"] * 3,
        f"{{replace|swap|switch|trade}} {thing} {{by|for|with|to|}} {new}",
        *[f"{thing} {{is|are|gets|get|will be|should be|is to be||}} {replaced} {new}"] * 3,
        f"{thing} {{becomes|become|changes to|change to|turns into|turns to|is now}} {new}",
        f"{thing} {{becomes|replace with|replace|to|=|->|is|changes into|make it}} {new}",
        f"{new} {replaces} {thing}",
        f"{{|use|put|substitute|add}} {new} {{for|instead of|in place of|to replace}} {thing}",
        f"{{remove|drop|delete|take away}} {thing} {{and|,|and then}} "
        f"{{replace with|replace it with|replace them with|add|put|insert}} {new} "
        "{|||in its place|instead}",
    )


def insertion(speaker: Speaker, thing: str, new: str, is_before: bool) -> str:
    where, it = BEFORE if is_before else AFTER, "{it|them|itself}"
    kept = "{itself|that letter|the same letter|the original|the same}"
    both = " {and|plus|followed by|+} ".join([new, kept] if is_before else [kept, new])
    return speaker.pick(
        *[f"{ADD} {new} {{|||right|directly}} {where} {thing}"] * 5,
        f"{new} {ADDED} {where} {thing}",
        f"{where} {thing} {{,|}} {ADD} {new}",
        f"{thing} {{gets|has|have|get|will have|{ADD}}} {new} {{|added|inserted}} {where} {it}",
        f"{thing} {{is|are|gets}} {'preceded' if is_before else 'followed'} by {new}",
        f"{'{precede|prefix}' if is_before else 'follow'} {thing} with {new}",
        f"replace {thing} with {both}",
        f"{ADD} {new} {where if is_before else 'to'} {thing}",
    )


def extension(speaker: Speaker, new: str, end: str) -> str:
    first, side, *_ = SIDES[end]
    edge = f"{{to|to|at|in|on|onto}} {{the|the|}} {side} {{||of {WORD}}}"
    verb, where = ("{prefix|start|begin}", BEFORE) if end == "start" else ("end", AFTER)
    return speaker.pick(
        *[f"{ADD} {new} {edge}"] * 4,
        f"{new} {ADDED} {edge}",
        f"{ADD} {new} {{{where} the word|as the {first} letter}}",
        f"{verb} {WORD} with {new}",
    )


def action(speaker: Speaker, rule: Rule, thing: str, has_condition: bool) -> str:
    pattern, end, result = rule
    if "@" in result and not CLASSES.keys() & set(pattern) and speaker.sometimes(1, 2):
        result = result.replace("@", pattern)
    new, is_before = spelled(speaker, result.replace("@", "")), result.endswith("@")
    if not result:
        return speaker.pick(
            f"{{remove|delete|drop|take out|erase|omit|get rid of}} {thing}",
            f"{thing} {{is|are|gets}} {{removed|deleted|dropped|eliminated}}",
        )
    if result == "@@":
        again = f"{{to|at}} the {SIDES[end][1]} {{|again}}" if end else "again"
        return speaker.pick(
            *[f"{{double|double|repeat|duplicate|copy}} {thing} {{||||once|twice|again}}"] * 3,
            f"{thing} {{is|are|gets|should be|}} {{doubled|repeated|duplicated|written twice}}",
            f"{{add another|add a second|add an extra|add a copy of}} {thing}",
            f"{{add|write|repeat}} {thing} {again}",
        )
    if "@" not in result:
        return replacement(speaker, thing, new)
    is_known = has_condition or set(pattern) == {"."}
    if end == ("start" if is_before else "end") and is_known and not speaker.sometimes(2, 1):
        return extension(speaker, new, end)
    if len(pattern) == 2 and not end and speaker.sometimes(2, 1):
        near, far = list(pattern if is_before else pattern[::-1])
        beside = f"{BEFORE if is_before else AFTER} {one(speaker, far)}"
        thing = one(speaker, near, "the")
        thing += "" if has_condition else f" {{|that is|that comes}} {beside}"
    return insertion(speaker, thing, new, is_before)


def describe(speaker: Speaker, rule: Rule) -> str:
    if rule.end:
        condition, thing = at_an_end(speaker, rule.pattern, rule.end)
    else:
        condition, thing = anywhere(speaker, rule.pattern)
    said = action(speaker, rule, thing, bool(condition))
    if condition:
        before = f"{condition} {{,|,||then|, then}} {said}"
        said = speaker.pick(before, before, before, f"{said} {condition}")
    unchanged = "{do not change|stay the same|remain unchanged|are left alone}"
    asides = [
        "{,|.} {otherwise|if not|else} {,|} {no change|leave it alone|the word stays the same}",
        f". {{all other|other|the rest of the}} {{letters|words}} {unchanged}",
        f". {{for example|e.g.|example :}} {random_word(speaker.rng)} {random_word(speaker.rng)}",
    ]
    openings = [f"{{in|for}} {WORD} ,", "{you|you must|the rule is to|we}"]
    if other := {"V": "consonants", "C": "vowels"}.get(rule.pattern[-(rule.end == "end")]):
        those = f"words {SIDES[rule.end][3]} with {other}" if rule.end else other
        asides.append(f". {those} {unchanged}")
        openings.append(f"{those} {unchanged} .")
    opening, aside = speaker.pick(*[""] * 40, *openings), speaker.pick(*[""] * 41, *asides)
    return speaker.say(f"{opening} {said} {aside} {{|.}}")


def sessions(seed: int | str, turns: int) -> Iterator[Session]:
    """An endless stream. Two thirds of the speakers have words of their own."""
    rng = random.Random(seed)
    while True:
        spoken = _turns(Speaker(rng), turns)
        is_value = invented_words.value_test(spoken)
        share = rng.choice([0, 0, 0, rng.random(), 1, 1, 1, 1, 1])
        invent = rng.choice([invented_words.invented, invented_words.consonants])
        # A longer value stays too, or nothing could tell what to write.
        written = {
            word
            for state, utterance, target in spoken
            for word in split_words(utterance)
            if len(word) > 2 and word in target and word not in state and rng.random() < 0.5
        }
        names = {
            word: invent(rng)
            for word in invented_words.words_in(spoken)
            if not (is_value(word) or word in written) and rng.random() < share
        }
        kind = "english" if not share else "invented" if share == 1 else "mixed"
        yield Session(kind, invented_words.reworded(spoken, names))


def _turns(speaker: Speaker, count: int) -> list[Turn]:
    """Some speakers have phrases of their own for a few rules, or repeat their descriptions."""
    rng, turns = speaker.rng, []
    phrases = [_phrase(speaker) for _ in range(rng.choice([0, 0, 0, 1, 2, 4]))]
    habit = rng.choice([0.1, 0.25, 0.6]) * bool(phrases)
    errs = rng.choice([0, 0.1, 0.2, 0.3, 0.4])
    for _ in range(count):
        rule = random_rule(rng, word := random_word(rng))
        if rng.random() < habit:
            if rng.random() < 0.03:
                phrases[0] = phrases[0][0], rule
            said, rule = rng.choice(phrases)
        elif rng.random() < 0.01:
            said = speaker.say("{no change|no changes|do nothing|it stays the same}")
            rule = Rule(".", "", "@")
        else:
            said = describe(speaker, rule)
            rule = _misread(rng, rule, word) if rng.random() < errs else rule
        turns.append(Turn(word, said, rule.apply(word)))
    return turns


def _misread(rng: random.Random, described: Rule, word: str) -> Rule:
    """People infer a rule from examples, and often get one part of it wrong."""
    other = random_rule(rng, word)
    letters = described.result.replace("@", "")
    return rng.choice(
        [
            described._replace(pattern=other.pattern),
            described._replace(pattern=other.pattern, end=other.end),
            described._replace(result=rng.choice([letters, f"@{letters}", f"{letters}@"])),
        ]
    )


def _phrase(speaker: Speaker) -> tuple[str, Rule]:
    rng = speaker.rng
    rule = random_rule(rng, random_word(rng))
    if rng.random() < 0.6:
        rule = rule._replace(pattern=".", end=rng.choice(["start", "end"]))
    words = [rng.choice([random_word(rng), *rng.sample(FILLERS.split(), 1)]) for _ in range(3)]
    own = " ".join([*words[: rng.randrange(4)], random_word(rng)])
    return own if rng.random() < 0.8 else describe(speaker, rule), rule
