"""Dates and times as people say them, written in the format of the value that they replace.

A relative date counts from a date that the caller gives, and never from the clock.

>>> (old,) = stamps_of("07.03.2031")
>>> [old.written(each.moment) for each in said(Tokens("next Monday"), old, old.moment)]
['10.03.2031']
"""

import datetime as dt
import functools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import regex

from fastflex_jax.learners.edits.tokens import Tokens, parts_of

_DATES = (
    *("%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y"),
    *("%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y"),
)
_TIMES = ("%H:%M", "%H:%M:%S", "%I:%M %p", "%I:%M%p")
_BOTH = [f"%Y-%m-%d{gap}{time}{zone}" for gap in "T " for time in _TIMES[:2] for zone in ("", "Z")]
_LOOKS_LIKE_ONE = regex.compile(r"\d:\d\d|\d{4}[-/]\d|[ ./]\d{4}$")
_TIME = regex.compile(r"\d+:\d|\d* ?[ap]\.?m\b|noon|midnight")
_LEADING_ZERO = regex.compile(r"(?<![\d:])0(?=\d)")
_TODAY = regex.compile(r"(today( ?s)?|now|current)( ?(date|day|time))*( is)?")
# The minutes that the two words before an hour add to it.
_OFFSETS = {("half", "past"): 30, ("quarter", "past"): 15, ("quarter", "to"): -15}
# The search for dates slows down on long text, so it reads only so many characters.
_MOST_SEARCHED = 400


class Stamp(NamedTuple):
    """A date or a time that a state holds, and how it is written."""

    moment: dt.datetime
    format: str
    is_padded: bool
    is_lower_case: bool

    @property
    def has_date(self) -> bool:
        return "%d" in self.format

    @property
    def has_time(self) -> bool:
        return "%M" in self.format

    def written(self, moment: dt.datetime) -> str:
        text = moment.strftime(self.format)
        text = text if self.is_padded else _LEADING_ZERO.sub("", text)
        return text.lower() if self.is_lower_case else text


class Said(NamedTuple):
    moment: dt.datetime
    words: tuple[int, ...]
    reading: str


@functools.lru_cache(maxsize=2**14)
def stamps_of(text: str) -> Sequence[Stamp]:
    """One for each format that gives this text. "03/04/2031" has two."""
    found = []
    for form in (
        (*_DATES, *_TIMES, *_BOTH) if len(text) < 24 and _LOOKS_LIKE_ONE.search(text) else ()
    ):
        try:
            moment = dt.datetime.strptime(text, form)
        except ValueError:
            continue
        # Where the text cannot tell, formats that are all digits are taken to be padded.
        paddings = (False, True) if regex.search("%[bBp]", form) else (True, False)
        ways = (Stamp(moment, form, each, text.islower()) for each in paddings)
        found += [each for each in ways if each.written(moment) == text][:1]
    return found


def names_today(key: str) -> bool:
    """Whether a date under this key is the present one.

    >>> names_today("currentDate"), names_today("current_lease_end")
    (True, False)
    """
    return bool(_TODAY.fullmatch(" ".join(parts_of(key))))


def said(tokens: Tokens, old: Stamp, base: dt.datetime) -> Iterator[Said]:
    """`old` with each date or time that is said. What is not said stays as it was."""
    midnight, timed = dt.datetime.combine(base, dt.time()), set[int]()
    text, is_day_first = tokens.utterance[:_MOST_SEARCHED], old.format[1] == "d"
    for phrase, moment in _searched(text, midnight, is_day_first):
        spans = tokens.spans_in(phrase)
        words = (*range(*max(spans, key=lambda span: span[1] - span[0], default=(0, 0))),)
        has_time = moment.time() != dt.time() or "midnight" in phrase
        has_date = moment.date() != base.date() or not has_time
        if has_time and has_date and old.has_time != old.has_date:
            # The phrase may fill two fields, so each takes its own words.
            words = tuple(n for n in words if _is_of_a_time(tokens, n) == old.has_time)
            words = words[:1] if old.has_date else words
        day = moment if has_date and old.has_date else old.moment
        if has_time and old.has_time:
            timed.update(words)
            is_open = not regex.search(r"(?i)[ap]\.?m\b|noon|night|\b0\d:", phrase)
            yield from _either_half(dt.datetime.combine(day, moment.time()), words, is_open)
        elif has_date and old.has_date:
            yield Said(dt.datetime.combine(day, old.moment.time()), words, "date")
    for words, hour, reading in tokens.numbers if old.has_time else ():
        if reading in ("", "en") and hour in range(24) and timed.isdisjoint(words):
            minutes = _OFFSETS.get(tuple(tokens.words[: words[0]][-2:]), 0)  # type: ignore[arg-type]
            start = dt.datetime.combine(old.moment, dt.time(int(hour)))
            yield from _either_half(start + dt.timedelta(minutes=minutes), words, True)


def _is_of_a_time(tokens: Tokens, index: int) -> bool:
    return bool(_TIME.match(" ".join(tokens.words[index : index + 2])))


def _either_half(moment: dt.datetime, words: tuple[int, ...], is_open: bool) -> Iterator[Said]:
    if not is_open or moment.hour >= 12:
        yield Said(moment, words, "time")
    else:
        yield Said(moment, words, "before noon")
        yield Said(moment + dt.timedelta(hours=12), words, "after noon")


@functools.lru_cache(maxsize=256)
def _searched(
    text: str, base: dt.datetime, is_day_first: bool
) -> Sequence[tuple[str, dt.datetime]]:
    import text_to_num
    from dateparser.search import search_dates

    settings = {"RELATIVE_BASE": base, "PREFER_DATES_FROM": "future", "TIMEZONE": "UTC"}
    settings |= {"DATE_ORDER": "DMY"} if is_day_first else {}
    for each in (text, text_to_num.alpha2digit(text, "en", 0)):
        try:
            # It misses some times that are the whole of a text.
            if found := search_dates(f"say {each}", ["en"], settings):
                return [(phrase, moment.replace(tzinfo=None)) for phrase, moment in found][:4]
        except (OverflowError, ValueError):  # The date is outside the calendar.
            break
    return []
