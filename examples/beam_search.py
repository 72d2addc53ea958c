"""Decode a recurrent model by beam search, stopping as soon as no open hypothesis can beat the best finished one.

The answers are checked against best-first search in NumPy, which is exact, and compared with greedy decoding.
"""

import heapq

import numpy as np

import autograph as tf

VOCABULARY, WIDTH, END, SHORTEST, LONGEST = 12, 16, 0, 5, 20

generator = np.random.default_rng(0)
EMBEDDING, RECURRENT, OUTPUT = (
    scale * generator.normal(size=shape)
    for scale, shape in [(1.0, (VOCABULARY, WIDTH)), (0.3, (WIDTH, WIDTH)), (0.7, (WIDTH, VOCABULARY))]
)


@tf.function
def beam_search(context, beams):
    """The likeliest sentence that is found, and its log-probability. `beams` is a tensor: any number shares a trace."""
    states, scores = context[None], tf.zeros([1], tf.float64)
    sentences = tf.zeros([1, 0], tf.int32)  # One row for each hypothesis. It changes both its sizes as the loop runs.
    best, best_score = sentences[0], -np.inf
    for length in tf.range(LONGEST):
        totals = scores[:, None] + tf.nn.log_softmax(states @ OUTPUT)
        finisher = tf.argmax(totals[:, END])
        if length >= SHORTEST and totals[finisher, END] > best_score:
            best, best_score = sentences[finisher], totals[finisher, END]

        candidates = tf.reshape(totals[:, 1:], [-1])
        scores, chosen = tf.math.top_k(candidates, tf.minimum(beams, tf.size(candidates)))
        if scores[0] < best_score:
            break
        parents, tokens = chosen // (VOCABULARY - 1), chosen % (VOCABULARY - 1) + 1
        sentences = tf.concat([tf.gather(sentences, parents), tokens[:, None]], axis=1)
        states = tf.tanh(tf.gather(states, parents) @ RECURRENT + tf.gather(EMBEDDING, tokens))
    return best, best_score


def exact_search(context):
    """Always extend the likeliest prefix. Extending never makes one likelier, so the first to end is the best."""
    queue = [(0.0, [], context)]
    while True:
        cost, sentence, state = heapq.heappop(queue)
        if sentence[-1:] == [END]:
            return sentence[:-1], -cost
        logits = state @ OUTPUT
        for token, score in enumerate(logits - np.logaddexp.reduce(logits)):
            if token != END or len(sentence) >= SHORTEST:
                following = np.tanh(state @ RECURRENT + EMBEDDING[token])
                heapq.heappush(queue, (cost - score, [*sentence, token], following))


def main():
    for context in generator.normal(size=(4, WIDTH)):
        expected, expected_score = exact_search(context)
        print(f"exact      {expected_score:7.3f}  {expected}")
        for beams in (1, 4, 256):
            sentence, score = beam_search(context, tf.constant(beams))
            print(f"{beams:3} beams  {float(score):7.3f}  {sentence.numpy().tolist()}")
        print()
        np.testing.assert_array_equal(sentence, expected)
        np.testing.assert_allclose(score, expected_score)


if __name__ == "__main__":
    main()
