"""English for the simulated users. A model wrote these phrases.

In a phrase, x and y name places, f a field, v a value, d a detail, n a number and c a whole clause.
"""


def _split(text: str, sign: str | None = None) -> list[str]:
    return [each.strip() for each in text.split(sign)]


_VERBS = {
    "on": "turn on the {x}|turn {x} on|switch on {x}|switch the {x} on|enable {x}|activate the {x}|"
    "{x} on|start the {x}|open the {x}|put the {x} on|I want {x} on|turn on the {f} in {x}|"
    "{x} {f} on|enable {f} for {x}|{x} is {f}|mark {x} as {f}|lock the {x}|yes to {x}",
    "off": "turn off the {x}|turn {x} off|switch off {x}|switch the {x} off|disable {x}|{x} off|"
    "deactivate the {x}|stop the {x}|close the {x}|shut the {x} off|kill the {x}|mute {x}|"
    "turn off the {f} in {x}|{x} {f} off|disable {f} for {x}|{x} is not {f}|unlock the {x}",
    "tick": "{x} is done|check {x}|tick off {x}|mark {x} as done|finished {x}|completed {x}|"
    "{x} done|tick {x}|{x} is finished|mark {x} as {f}",
    "untick": "uncheck {x}|{x} is not done|reopen {x}|untick {x}|{x} is not {f}",
    "toggle": "toggle {x}|flip the {x}|switch {x} over|toggle {f} for {x}",
    "set": "set {x} to {v}|set the {x} to {v}|{x} {v}|{x} to {v}|make the {x} {v}|"
    "change {x} to {v}|"
    "{x} is {v}|{x} is now {v}|{x} should be {v}|put {x} at {v}|use {v} for {x}|update {x} to {v}|"
    "set the {f} of {x} to {v}|{x} {f} {v}|change the {f} in the {x} to {v}|set {x} {f} to {v}|"
    "{v} for the {x}|make it {v} for {x}|switch {x} to {v}|{f} of {x} is {v}|turn the {x} to {v}|"
    "{x} at {v}|turn the {x} up to {v}|bring {x} down to {v}|raise {x} to {v}|lower the {x} to {v}",
    "increase": "{n} more {x}|add {n} to {x}|add {n} {x}|raise {x} by {n}|increase the {x} by {n}|"
    "{x} up by {n}|{x} plus {n}|another {n} {x}|bump the {f} of {x} by {n}|give {x} {n} more|"
    "got {n} {x}|increase {x} {f} by {n}|{x} gains {n}",
    "decrease": "{n} fewer {x}|{n} less {x}|take {n} from {x}|lower {x} by {n}|remove {n} {x}|"
    "decrease the {x} by {n}|{x} down by {n}|{x} minus {n}|reduce the {f} of {x} by {n}|"
    "subtract {n} from {x}|used {n} {x}|{x} loses {n}",
    "up": "{x} up|more {x}|turn up the {x}|raise the {x}|increase {x}|one more {x}|"
    "{x} a bit higher|more {f} for {x}|another {x}",
    "down": "{x} down|less {x}|turn down the {x}|lower the {x}|decrease {x}|one less {x}|"
    "{x} a bit lower|less {f} for {x}|reduce {x}",
    "preset": "reset {x}|{x} to the usual|max out the {x}|{x} all the way|default {f} for {x}",
    "double": "double {x}|twice the {x}|double the {f} of {x}",
    "halve": "halve {x}|half the {x}|halve the {f} of {x}",
    "triple": "triple {x}|three times the {x}|triple the {f} of {x}",
    "later": "delay {x} by {n}|{x} {n} later|postpone the {x} by {n}|move {x} {n} later|"
    "add {n} to {x}",
    "earlier": "{x} {n} earlier|move the {x} {n} earlier|start {x} {n} sooner|advance {x} by {n}",
    "add": "add {v}|add {v} to the list|we need {v}|put {v} on the list|new {v}|get {v}|"
    "include {v}|"
    "append {v}|remember {v}|also {v}|I need {v}|create {v}|buy some {v}|note down {v}|{v} too|"
    "add {v} to {y}|put {v} in {y}|{v} goes in the {y}|new {y} item {v}|add {v} under {y}|"
    "add {n} {v}|get {n} {v}|we need {n} {v}|add {v} with {n}|new {v} at {n}|add {v} {d}|"
    "new {v} for {d}|create {v} with {d}|add {n} {v} for {d}|new {v} {d} at {n}",
    "prepend": "put {v} first|add {v} at the start|{v} at the top|start with {v}|{v} first in {y}",
    "insert": "insert {v} before {x}|put {v} ahead of {x}|add {v} before the {x}",
    "remove": "remove {x}|remove the {x}|delete {x}|delete the {x}|drop {x}|no more {x}|no {x}|"
    "get rid of the {x}|take {x} off the list|take out {x}|cancel {x}|scrap the {x}|erase {x}|"
    "we don't need {x}|cross off {x}|discard {x}|remove {x} from {y}|take the {x} out of {y}",
    "move": "move {x} to {y}|put {x} in {y}|{x} goes to {y}|send the {x} to {y}|{x} is now in {y}|"
    "transfer {x} to the {y}|{x} belongs in {y}",
    "first": "move {x} to the front|put {x} first|{x} comes first|prioritise {x}",
    "last": "move {x} to the end|put {x} last|{x} comes last|postpone {x}",
    "swap": "swap {x} and {y}|exchange {x} with {y}|switch {x} and {y}|{x} and {y} trade places",
    "match": "make {x} the same as {y}|set {x} like {y}|copy {y} to {x}",
    "rename": "rename {x} to {v}|call {x} {v}|change the name of {x} to {v}|replace {x} with {v}",
    "pop": "remove the last one|drop the last|delete the last item|pop|remove the last of {y}",
    "shift": "remove the first one|drop the first|delete the top item|next|remove the first of {y}",
    "clear": "clear it|remove everything|empty the list|delete all|start over|clear {y}|"
    "empty the {y}|remove everything from {y}|throw out the {y}",
    "reverse": "reverse it|flip the list|reverse the order|backwards|reverse {y}",
    "sort": "sort it|sort the list|put them in order|alphabetise|sort {y}",
    "purge": "remove all the {v} ones|clear the {v} items|delete everything that is {v}|clean up",
    "take": "take {n} from the {y}|remove {n} units from the {y}|throw away {n} of the {y}",
    "pour": "pour the {x} into the {y}|move all of the {x} to the {y}|add the {x} to the {y}|"
    "empty the {x} onto the {y}",
    "place": "put {v} on the {y}|a {v} one appears at the {y}|add {v} to the {y}",
    "again": "again|do it again|once more|repeat that|same again|one more time",
    "undo": "undo|undo that|go back|take that back|revert|never mind|put it back",
    "same": "same for {x}|{x} too|and the {x}|also {x}|do the same to {x}|now {x}",
    "all": "everything|all|all of them|every one",
    "top": "maximum|max|full|the highest|the most",
    "bottom": "minimum|min|the lowest|the least",
    "level": "level|setting|value",
    "%": "percent|degrees|points",
    "in": "in the|at the|by the",
    "it": "it|that|that one|this",
    "and": "and|and|and|,|and then|, and|and also",
    "before": "please|can you|could you|ok|hey|now|I'd like you to|would you|could you please|just|"
    "let's|go ahead and|I want to|alright|um|actually|so|can you please|will you|oh and",
    "after": "please|thanks|now|for me|thank you|.|!|right away|if you can|today|ok|.",
    "refuse": "don't {c}|do not {c}|please don't {c}|never {c}|no, don't {c}|don't ever {c}|"
    "no need to {c}|I didn't say {c}|you shouldn't {c}|better not {c}|please do not {c}|"
    "I don't want to {c}|I won't {c}|leave the {x} alone|keep {x} as it is|let's not {c}",
    "ask": "did you {c}?|did I {c}|why did you {c}?|should I {c}?|how do I {c}?|what if I {c}?|"
    "who said {c}?|what about the {x}|what is the {x}?|is the {x} on?|is {x} off|"
    "how much {x} is there?|what's {x}|where is the {x}?|do we have {x}?|tell me about {x}|"
    "show me {x}|how is the {x}|how many {x} are left?|is {x} there?|when is {x}?|are the {x} ok?|"
    "was {x} changed?|which is {x}",
    "chat": "hello|hi there|thanks|thank you|that's all|great|ok|good morning|hmm|what can you do?|"
    "bye|sounds good|never seen that|help|how are you?|what is on the list?",
    "request": "I need {c}|find me {c}|book {c}|can you look for {c}|I'd like {c}|get me {c}|"
    "what is there {c}|show me {c}|arrange {c}|tell me about {c}|is there anything {c}|plan {c}|"
    "I am looking for {c}|let me know about {c}|set up {c}|how about {c}|check {c}",
}
PHRASES = {verb: _split(phrases, "|") for verb, phrases in _VERBS.items()}
FROM_THE_END = ["last", "second to last", "third from the right"]
ORDINALS = _split("first second third fourth fifth sixth seventh eighth ninth tenth")
NUMBERS = _split("""
    zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen
    sixteen seventeen eighteen nineteen
    """)
TENS = _split("twenty thirty forty fifty sixty seventy eighty ninety")
COLOURS = _split("red green blue yellow purple orange brown black white pink")
SMALL_WORDS = _split("a the my some of for to me on in about with")
NOUNS = _split("""
    desk chair window garden roof gate shed porch oven kettle radio screen camera printer router
    speaker heater pump engine filter cable paper pencil folder ticket letter report invoice meeting
    budget design review backup server cache theme font volume speed level size price weight score
    flour sugar salt onion pasta cheese coffee juice carrot tomato pepper yogurt banana grape melon
    shirt boots towel brush candle ladder hammer rope tent guitar piano puzzle novel poster dog cat
    """)
ADJECTIVES = _split("""
    big small old new left right front back upper main spare fresh dark north guest
    """)
PEOPLE = _split("Anna Ben Carla Dev Emma Frank Gina Omar Ivy Jack Kim Leo Mia Noah Sam Tom Zoe")
DAYS = _split("monday tuesday wednesday thursday friday saturday sunday")
MONTHS = _split("""
    january february march april may june july august september october november december
    """)
