"""Ways to ask for a change in English. Each speaker has favourite words and phrasings.

A speaker describes the piles that change, whichever code changed them, as people do.
"""

import random
import re
from collections.abc import Iterator
from typing import NamedTuple

from fastflex_jax.domains.blocks.codes import Change
from fastflex_jax.domains.blocks.world import COLOURS, State

# Alternatives, the commonest first. An empty one is silence.
_WORDS = {
    name: text.split(",")
    for name, text in {
        "remove": "remove,remove,delete,take away,take off,take,discard,subtract,eliminate,erase,"
        "clear,take out,get rid of,destroy,minus,-,no,drop,pull,cut,lose,kill,move,hide,less",
        "add": "add,add,put,place,stack,fill,insert,plus,+,build,create,set,drop,make,cover,top,"
        "attach,append,more,new,move",
        "cover": "cover,top,stack,fill",
        "keep": "keep,leave,keep only,leave only,only",
        "on": "to,on,on top of,,onto,above,over,at,top,to top of,on top,in,atop,to the top of,for",
        "from": "from,at,in,on,,off",
        "block": "block,block,,tile,square,box,cube,brick,one,piece,stack,pile,column",
        "position": "position,,block,column,pos,spot,space,number,slot,stack,tile,square,place,"
        "row,#",
        "the": ",the",
        "a": ",a,one,1,an,another",
        "each": ",,all,all the,each,every,all of the,each of the,both",
        "all": "all,every,each,everything,all of them,whole row,entire row,row,everywhere,across",
        "except": "except,but,except for,other than,not,besides,excluding,apart from,skip,leaving",
        "not": "non,not,non -,other than",
        "first": "first,left,leftmost,far left,left most,1st,left - most,furthest left,"
        "farthest left,beginning,start,front,left end,left side",
        "last": "last,right,rightmost,far right,right most,end,right - most,furthest right,"
        "farthest right,final,right end,right side,back",
        "left": "left,far left,left side,left end,start,beginning",
        "right": "right,far right,right side,right end,end",
        "middle": "middle,center,centre,inner,mid,inside,central",
        "ends": "end,outer,outside,first and last,left and right,both end,side",
        "odd": "odd,every other,alternate,alternating,odd numbered",
        "even": "even,every other,every second,alternate,even numbered",
        "high": "top,top row,upper,second row,tallest,highest,top level,top layer,2nd row",
        "low": "bottom,lower,bottom row,first row,lowest,short,single",
        "through": "through,to,-,thru",
        "and": "and,,and,&",
        "cyan": "blue,blue,cyan,cyan,teal,light blue,turquoise,aqua,green",
        "brown": "brown,brown,brown,brown,dark,maroon,dark brown",
        "red": "red",
        "orange": "orange,orange,orange,yellow,gold",
        "opening": "please,now,then,ok,can you,i want to,just,next,try to,computer",
        "closing": ".,.,.,please,only,now,!,again,on top,there,each",
    }.items()
}
_CARDINALS = ("one", "two", "three", "four", "five", "six", "seven", "eight")
_ORDINALS = ("first", "second", "third", "fourth", "fifth", "sixth", "seventh", "eighth")
_NUMERALS = ("1st", "2nd", "3rd", "4th", "5th", "6th", "7th", "8th")
# How readily people take to each way of naming piles, where it fits.
_WAYS = {
    "colour": 60, "end": 60, "end of colour": 6, "nth of colour": 0.6, "all": 15, "all but end": 14,
    "all but colour": 1, "all but nth": 0.5, "colour but end": 3, "run": 7, "range": 1.5,
    "numbers": 3, "ordinals": 3, "from the right": 0.3, "count": 3, "middle": 2, "ends": 2,
    "parity": 1.5, "hue": 3, "nothing": 1.5,
}  # fmt: skip


class Phrase(NamedTuple):
    """An instruction's three parts, each of which may be empty."""

    verb: str
    thing: str
    where: str


class Style:
    """One speaker's habits. A `terse` one uses no word that carries nothing."""

    def __init__(self, rng: random.Random, *, terse: bool = False) -> None:
        self._rng = rng
        self._variety = rng.choice([0, 0.02, 0.05, 0.15, 0.4])
        self._favourite = {name: self._draw(name) for name in _WORDS}
        self._ways = {way: odds * rng.lognormvariate(0, 1.7) for way, odds in _WAYS.items()}
        if rng.random() < 0.15:
            self._ways[rng.choice(["numbers", "numbers", "ordinals", "count"])] = 1000
        if terse or rng.random() < 0.3:
            self._favourite |= dict.fromkeys(["block", "the", "a", "each"], "")
        if terse:
            self._variety /= 4
            silent = [name for name in ("on", "from", "position", "add") if rng.random() < 0.55]
            self._favourite |= dict.fromkeys(silent, "")
        self._habits = {
            name: rng.choice([0, 0, 0.1, 0.9, 1] if name != "rare" else [0, 0, 0, 0.05, 0.5])
            for name in ("digits", "names colour", "height", "counts", "trailing", "rare")
        }
        self._plural = not terse and rng.random() < 0.8
        self._chatter = 0 if terse else rng.choice([0, 0, 0, 0.1, 0.9])
        self._shortening = rng.choice([None] * 12 + [1, 2, 3, 3, "consonants"])

    def phrase(self, state: State, change: Change) -> Phrase:
        piles = _Piles.of(state, change)
        ways = dict(self._ways_to_name(piles))
        (way,) = self._rng.choices(list(ways), [self._ways[way] for way in ways])
        where, count = ways[way], len(piles.changed)
        if not change.verb:
            if way in ("all but end", "all but colour") and self._does("rare"):
                return Phrase(self._word("keep"), "", where.partition("<except>")[2])
            if (
                way in ("numbers", "range", "ordinals")
                and piles.colour
                and self._does("names colour")
            ):
                return Phrase(
                    "<remove>", f"<{piles.colour}> {self._noun(count)}", f"<from> {where}"
                )
            return Phrase("<remove>", "", where)
        colour = f"<{COLOURS[change.verb - 1]}>"
        if way == "count" or self._does("counts"):
            thing = f"{self._number(count)} {colour} {self._noun(count)}"
            where = "" if way == "count" else where
        else:
            many = self._rng.choice([1, count])
            thing = f"{'<a>' * (many == 1)} {colour} {self._noun(many)}"
        if where and self._does("rare"):
            return Phrase("<cover>", where, f"with {thing}")
        return Phrase("<add>", thing, where and f"<on> {where}")

    def words(self, part: str) -> list[str]:
        """Fills the slots of a phrase's part."""
        words = re.sub("<([^>]+)>", lambda slot: self._word(slot[1]), part).split()
        return [self._shorten(word) for word in words]

    def chatter(self) -> tuple[str, str]:
        opening, closing = (self._rng.random() < self._chatter * share for share in (0.3, 1))
        return "<opening>" * opening, "<closing>" * closing

    def _ways_to_name(self, piles: "_Piles") -> Iterator[tuple[str, str]]:
        changed, occupied, colour = piles.changed, piles.occupied, piles.colour
        count, one, many = len(changed), self._noun(1), self._noun(len(changed))
        hue = f"<{colour}>" if colour and self._does("names colour") else ""
        level = f"<{piles.level}>" if piles.level and self._does("height") else ""
        yield "nothing", ""
        yield "count", f"{self._number(count)} {f'<{colour}>' if colour else ''} {many}"
        yield "numbers", f"<position> {self._listed([self._number(n + 1) for n in changed])}"
        yield "ordinals", f"<the> {self._listed(list(map(self._ordinal, changed)))} {hue} {many}"
        if colour:
            yield "hue", f"<{colour}> {many}"
            kin = piles.topped(colour)
            if changed == kin:
                each = (
                    self._number(count)
                    if self._does("counts")
                    else "<each>"
                    if count > 1
                    else "<the>"
                )
                yield "colour", f"{each} {level} <{colour}> {many}"
            elif count == 1:
                yield (
                    "nth of colour",
                    f"<the> {self._ordinal(kin.index(changed[0]))} <{colour}> {one}",
                )
            for end, own, rest in (("first", kin[:1], kin[1:]), ("last", kin[-1:], kin[:-1])):
                if changed == own != kin:
                    yield "end of colour", self._at_end(end, "", f"<{colour}> {one}")
                if changed == rest:
                    yield "colour but end", f"<each> <{colour}> {many} <except> <the> <{end}>"
        if changed == occupied:
            yield "all", f"<all> {hue} {many}"
        for other in COLOURS:
            if (kin := piles.topped(other)) and changed == [n for n in occupied if n not in kin]:
                forms = [f"<all> {many} <except> <{other}>", f"<not> <{other}> {many}"]
                yield "all but colour", forms[self._does("trailing")]
        if count == len(occupied) - 1:
            (spared,) = set(occupied) - set(changed)
            yield "all but nth", f"<all> <except> <the> {self._ordinal(spared)} {one}"
        for end, order in (("first", occupied), ("last", occupied[::-1])):
            if changed == order[:1]:
                yield "end", self._at_end(end, "", f"{hue} {one}")
            elif changed == sorted(order[:count]):
                yield "run", self._at_end(end, self._number(count), f"{hue} {many}")
            if count > 1 and changed == sorted(order[1:]):
                spared_one = self._at_end(end, "", self._rng.choice([one, one, ""]))
                yield "all but end", f"<all> {self._rng.choice([many, ''])} <except> {spared_one}"
        yield from self._by_place(piles, f"{hue} {many}")

    def _by_place(self, piles: "_Piles", noun: str) -> Iterator[tuple[str, str]]:
        changed, size = piles.changed, len(piles.tops)
        first, last = changed[0], changed[-1]
        if len(changed) == last - first + 1 > 1:
            yield (
                "range",
                f"<position> {self._number(first + 1)} <through> {self._number(last + 1)}",
            )
        if first and first + last == size - 1:
            yield "middle", f"<the> <middle> {noun}"
        if changed == [0, size - 1]:
            yield "ends", f"<the> <ends> {noun}"
        if len(changed) > 1 and first < 2 and changed == list(range(first, size, 2)):
            yield "parity", f"<{('odd', 'even')[first]}> {noun}"
        if len(changed) == 1 and last < size - 1:
            yield (
                "from the right",
                f"<the> {self._ordinal(size - 1 - last)} {noun} from <the> <right>",
            )

    def _at_end(self, end: str, number: str, noun: str) -> str:
        if self._does("trailing") and self._rng.random() < 0.6:
            return f"<the> {number} {noun} <from> <the> <{'left' if end == 'first' else 'right'}>"
        return f"<the> <{end}> {number} {noun}"

    def _listed(self, items: list[str]) -> str:
        head = (" , " if self._habits["trailing"] else " ").join(items[:-1])
        return f"{head} <and> {items[-1]}" if head else items[0]

    def _number(self, number: int) -> str:
        return str(number) if self._does("digits") else _CARDINALS[number - 1]

    def _ordinal(self, index: int) -> str:
        return (_NUMERALS if self._does("digits") else _ORDINALS)[index]

    def _noun(self, count: int) -> str:
        noun = self._word("block")
        return noun + ("es" if noun == "box" else "s") * (bool(noun) and count > 1 and self._plural)

    def _does(self, habit: str) -> bool:
        return self._rng.random() < self._habits[habit]

    def _draw(self, name: str) -> str:
        words = _WORDS[name]
        return self._rng.choices(words, [1 / (rank + 1) for rank in range(len(words))])[0]

    def _word(self, name: str) -> str:
        if self._rng.random() >= self._variety:
            return self._favourite[name]
        word = self._draw(name)
        if self._rng.random() < 0.15:
            self._favourite[name] = word
        return word

    def _shorten(self, word: str) -> str:
        if not self._shortening or not word.isalpha():
            return word
        if isinstance(self._shortening, int):
            return word[: self._shortening]
        return word[0] + re.sub("[aeiouw]|c(?=k)", "", word[1:])


class _Piles(NamedTuple):
    """
    Attributes:
      colour: the one on top of all the changed piles, if they share one.
      level: "high" or "low", if all of them are.
    """

    tops: list[str]
    changed: list[int]
    occupied: list[int]
    colour: str
    level: str

    @classmethod
    def of(cls, state: State, change: Change) -> "_Piles":
        tops = [COLOURS[pile[-1]] if pile else "" for pile in state]
        changed = [index for index, altered in enumerate(change.mask) if altered]
        colours, highest = {tops[index] for index in changed}, max(map(len, state))
        levels = {"high" if len(state[index]) == highest else "low" for index in changed}
        return cls(
            tops,
            changed,
            [index for index, top in enumerate(tops) if top],
            colours.pop() if len(colours) == 1 else "",
            levels.pop() if len(levels) == 1 and highest > 1 else "",
        )

    def topped(self, colour: str) -> list[int]:
        return [index for index, top in enumerate(self.tops) if top == colour]
