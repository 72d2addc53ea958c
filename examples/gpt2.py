"""Generate text with GPT-2: one decorated function, with a key-value cache and a plain `while` and `break`.

It downloads `distilbert/distilgpt2` (350 MB), and checks its greedy tokens against those of Hugging Face's
implementation. It needs the `gpt2` extra.

    python examples/gpt2.py "The compiler looked at the loop and"
"""

import argparse
import json
import time
from pathlib import Path

from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file
from tokenizers import Tokenizer

import autograph as tf

MODEL = "distilbert/distilgpt2"


class GPT2(tf.Module):
    """The published weights, and the decoder that uses them."""

    def __init__(self, name):
        config = json.loads(Path(hf_hub_download(name, "config.json")).read_text())
        self.layers, self.heads, self.width = config["n_layer"], config["n_head"], config["n_embd"]
        self.positions, self.end_of_text = config["n_positions"], config["eos_token_id"]
        arrays = load_file(hf_hub_download(name, "model.safetensors"))
        self.weights = {key.removeprefix("transformer."): tf.Variable(arrays.pop(key)) for key in list(arrays)}

    def dense(self, name, x):
        return x @ self.weights[f"{name}.weight"] + self.weights[f"{name}.bias"]

    def normalise(self, name, x):
        mean, variance = tf.nn.moments(x, [-1], keepdims=True)
        scale = tf.math.rsqrt(variance + 1e-5) * self.weights[f"{name}.weight"]
        return (x - mean) * scale + self.weights[f"{name}.bias"]

    def attend(self, name, x, start, keys, values):
        """Add the keys and values of the new tokens to the cache, and let each token look at those up to itself."""
        count, size = tf.shape(x)[0], self.width // self.heads
        parts = tf.reshape(self.dense(f"{name}.c_attn", x), [count, 3, self.heads, size])
        end = start + count
        keys, values = keys.at[start:end].set(parts[:, 1]), values.at[start:end].set(parts[:, 2])
        scores = tf.einsum("qhd,khd->hqk", parts[:, 0], keys[:end]) / size**0.5
        visible = tf.range(end) <= tf.range(start, end)[:, None]
        mixed = tf.einsum("hqk,khd->qhd", tf.nn.softmax(tf.where(visible, scores, -1e30)), values[:end])
        return self.dense(f"{name}.c_proj", tf.reshape(mixed, [count, self.width])), keys, values

    def next_token(self, tokens, start, cache):
        """Read the tokens that follow position `start`, and give the likeliest next one. It updates the cache."""
        embedding = self.weights["wte.weight"]
        x = tf.gather(embedding, tokens) + tf.gather(self.weights["wpe.weight"], start + tf.range(tf.size(tokens)))
        for layer in range(self.layers):
            name = f"h.{layer}"
            mixed, *cache[layer] = self.attend(f"{name}.attn", self.normalise(f"{name}.ln_1", x), start, *cache[layer])
            x += mixed
            hidden = tf.nn.gelu(self.dense(f"{name}.mlp.c_fc", self.normalise(f"{name}.ln_2", x)), approximate=True)
            x += self.dense(f"{name}.mlp.c_proj", hidden)
        return tf.argmax(tf.linalg.matvec(embedding, self.normalise("ln_f", x[-1])), output_type=tf.int32)

    @tf.function(input_signature=[tf.TensorSpec([None], tf.int32), tf.TensorSpec([], tf.int32)])
    def generate(self, prompt, limit):
        """Up to `limit` tokens that follow the prompt. One compilation serves every prompt."""
        position = tf.size(prompt)
        shape = [position + limit, self.heads, self.width // self.heads]
        cache = [[tf.zeros(shape), tf.zeros(shape)] for _ in range(self.layers)]
        token = self.next_token(prompt, 0, cache)
        generated = [token]
        while len(generated) < limit:
            if token == self.end_of_text:
                break
            token = self.next_token(token[None], position, cache)
            generated.append(token)
            position += 1
        return tf.stack(generated)


def reference_generator():
    """Hugging Face's greedy decoding on PyTorch, which keeps a key-value cache too."""
    import torch
    import transformers

    model = transformers.AutoModelForCausalLM.from_pretrained(MODEL)

    def generate(prompt, limit):
        tokens = torch.tensor([prompt])
        options = {"do_sample": False, "max_new_tokens": limit, "pad_token_id": model.config.eos_token_id}
        return model.generate(tokens, attention_mask=torch.ones_like(tokens), **options)[0, len(prompt) :]

    return generate


def report(name, generate, prompt, limit):
    """Print the time of a first call and the speed of the best of three more, and give the tokens."""
    seconds = []
    for _ in range(4):
        start = time.perf_counter()
        tokens = generate(prompt, limit).numpy().tolist()
        seconds.append(time.perf_counter() - start)
    print(f"{name:<13} first call {seconds[0]:5.1f} s, then {len(tokens) / min(seconds[1:]):6.1f} tokens a second")
    return tokens


def main():
    parser = argparse.ArgumentParser(description="Generate text with GPT-2.")
    parser.add_argument("prompt", nargs="?", default="The best way to learn a new programming language is")
    parser.add_argument("--tokens", type=int, default=64, help="the most tokens to generate")
    arguments = parser.parse_args()

    model, tokenizer = GPT2(MODEL), Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    prompt = tokenizer.encode(arguments.prompt).ids or [model.end_of_text]
    if not 0 < arguments.tokens <= model.positions - len(prompt):
        parser.error(f"the model has room for 1 to {model.positions} tokens, those of the prompt included")

    tokens = report("autograph", model.generate, prompt, arguments.tokens)
    expected = report("transformers", reference_generator(), prompt, arguments.tokens)
    print(f"\n{arguments.prompt}{tokenizer.decode(tokens).rstrip()}\n")
    if tokens != expected:
        raise SystemExit(f"The reference implementation gives other tokens: {tokenizer.decode(expected)!r}")
    print(f"All {len(tokens)} tokens are those of the reference implementation.")


if __name__ == "__main__":
    main()
