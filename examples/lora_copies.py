"""Four LoRA copies of one frozen T5 learn a user's own rule online. Needs `.[hub,lora]`."""

import jax
import numpy as np
import optax
import qwix
from flax import traverse_util

import fastflex_jax as ff

# This user files each thing under a colour, by a rule that no prompt tells the model.
PROMPT = "File under red, green or blue: "
FILED = {
    "red": "pizza, soup, an apple, rice, cheese, a sandwich, pasta, a cake, bread, a salad",
    "green": "a truck, a bus, a car, a bicycle, a van, a tractor, a taxi, a ship, a jeep, a tram",
    "blue": "a horse, a rabbit, a cow, a sheep, a deer, a goat, a fox, a mouse, a pig, a donkey",
}


def main(name: str = "google/flan-t5-small", turns: int = 30, steps: int = 8) -> list[float]:
    t5 = ff.load_model(name)
    pairs = [(PROMPT + thing, word) for word in FILED for thing in FILED[word].split(", ")]
    pairs = [pairs[n] for n in np.random.default_rng(0).permutation(len(pairs))[:turns]]
    session = [({"text": t5.encode(text)}, {"answer": t5.encode(word)}) for text, word in pairs]

    provider = qwix.LoraProvider(module_path=".*/(q|v)", rank=4, alpha=8.0)
    methods = ("__call__", "encode", "decode_step")
    lora = qwix.apply_lora_to_model(t5.module, provider, methods=methods)

    @jax.jit  # Under jit, the base's random weights are never made.
    def adapters(key: jax.Array) -> dict:
        fresh = lora.init(key, np.ones((1, 1), int), np.ones((1, 1), int))["params"]
        return jax.tree.map_with_path(lambda path, w: w if "lora" in str(path) else None, fresh)

    def loss(logits: jax.Array, example: dict) -> jax.Array:
        losses = optax.softmax_cross_entropy_with_integer_labels(logits, example["answer"])
        return losses.sum(where=example["answer"] > 0)

    flat = traverse_util.flatten_dict
    task = ff.Task(
        params=traverse_util.unflatten_dict(flat(adapters(jax.random.key(0))) | flat(t5.params)),
        logits=lambda params, turn: t5.logits(params, turn["text"], turn["answer"], module=lora),
        decode=lambda params, turn: t5.generate_tokens(params, turn["text"], 8, module=lora),
        loss=loss,
        adapts=lambda path: "lora" in path,  # All copies share the other weights.
        restart=adapters,
        shapes=[{"text": 16, "answer": 4}],
    )
    (outputs,) = task.run([session], ff.Settings(4, steps, learning_rate=3e-3, select="vote"))
    (texts, words), scores = zip(*pairs, strict=True), []
    for label, written in (("frozen", t5.generate(texts)), ("4 copies", map(t5.decode, outputs))):
        right = np.array(list(written)) == words
        scores.append(right[turns // 2 :].mean())
        print(f"{label}: {right.mean():.0%} of all turns, and {scores[-1]:.0%} of the second half")
    return scores


if __name__ == "__main__":
    main()
