"""A language model that sees earlier turns in its prompt. Needs `.[benchmarks]`, for PyTorch.

fastflex adapt --sessions PATH --learner examples/few_shot.py:FewShot --out runs/few_shot

Add `--task text` or `--task json` for such states.
"""

import functools
import json

import transformers

State = tuple | str | dict | list
COLOURS = ("cyan", "brown", "red", "orange")
TEXT = "Each instruction changes a state.\n\n"
BLOCKS = (
    "Piles of blocks are listed from the bottom up, and separated by #. X is an empty pile.\n\n"
)


@functools.cache
def load(name: str) -> tuple:
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype="float32")
    return transformers.AutoTokenizer.from_pretrained(name), model


def spell(state: State) -> str:
    if not isinstance(state, tuple):
        return state if isinstance(state, str) else json.dumps(state, ensure_ascii=False)
    return " # ".join(" ".join(COLOURS[block] for block in pile) or "X" for pile in state)


def question(state: State, utterance: str) -> str:
    return f"Before: {spell(state)}\nInstruction: {utterance}\nAfter:"


class FewShot:
    """fastflex makes one for each speaker, and calls `predict` and then `learn` at each turn."""

    def __init__(self, name: str = "HuggingFaceTB/SmolLM2-135M-Instruct", shots: int = 8) -> None:
        self.tokenizer, self.model = load(name)
        self.shots, self.examples = shots, []

    def predict(self, state: State, utterance: str) -> str:
        """Any spelling of a state will do. Other text is kept, and counts as wrong."""
        task = BLOCKS if isinstance(state, tuple) else TEXT
        shown = self.examples[max(len(self.examples) - self.shots, 0) :]
        prompt = task + "".join(shown) + question(state, utterance)
        inputs = self.tokenizer(prompt, return_tensors="pt")
        longest = len(self.tokenizer(spell(state)).input_ids) + 16
        stop = {"stop_strings": "\n", "tokenizer": self.tokenizer, "max_new_tokens": longest}
        tokens = self.model.generate(**inputs, **stop, do_sample=False)
        written = tokens[0, inputs.input_ids.shape[1] :]
        return self.tokenizer.decode(written, skip_special_tokens=True).split("\n")[0].strip()

    def learn(self, state: State, utterance: str, target: State) -> None:
        self.examples.append(f"{question(state, utterance)} {spell(target)}\n\n")
