"""A language model that sees earlier turns in its prompt. Needs `.[benchmarks]`, for PyTorch.

fastflex adapt --sessions PATH --learner examples/few_shot.py:FewShot --out runs/few_shot
"""

import functools

import transformers

COLOURS = ("cyan", "brown", "red", "orange")
TASK = "Piles of blocks are listed from the bottom up, and separated by #. X is an empty pile.\n\n"


@functools.cache
def load(name: str) -> tuple:
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype="float32")
    return transformers.AutoTokenizer.from_pretrained(name), model


def spell(state: tuple) -> str:
    return " # ".join(" ".join(COLOURS[block] for block in pile) or "X" for pile in state)


def question(state: tuple, utterance: str) -> str:
    return f"Before: {spell(state)}\nInstruction: {utterance}\nAfter:"


class FewShot:
    """fastflex makes one for each speaker, and calls `predict` and then `learn` at each turn."""

    def __init__(self, name: str = "HuggingFaceTB/SmolLM2-135M-Instruct", shots: int = 8) -> None:
        self.tokenizer, self.model = load(name)
        self.shots, self.examples = shots, []

    def predict(self, state: tuple, utterance: str) -> str:
        """Any spelling of a state will do. Other text is kept, and counts as wrong."""
        prompt = TASK + "".join(self.examples[-self.shots :]) + question(state, utterance)
        inputs = self.tokenizer(prompt, return_tensors="pt")
        longest = 2 * len(state) + sum(map(len, state)) + 8
        tokens = self.model.generate(**inputs, max_new_tokens=longest, do_sample=False)
        return self.tokenizer.decode(tokens[0, inputs.input_ids.shape[1] :]).split("\n")[0]

    def learn(self, state: tuple, utterance: str, target: tuple) -> None:
        self.examples.append(f"{question(state, utterance)} {spell(target)}\n\n")
