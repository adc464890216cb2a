"""BLEU over a whole corpus (Papineni et al., 2002), without smoothing."""

import math
from collections import Counter


def grams(words, n):
    return Counter(tuple(words[start : start + n]) for start in range(len(words) - n + 1))


def bleu(captions, references, order=4):
    """From 0 to 1. A caption is a list of words, and has a list of references."""
    matched, total, length, wanted_length = [0] * order, [0] * order, 0, 0
    for caption, truths in zip(captions, references, strict=True):
        length += len(caption)
        wanted_length += min((abs(len(truth) - len(caption)), len(truth)) for truth in truths)[1]
        for n in range(order):
            allowed = Counter()  # an n-gram counts as often as any one reference has it
            for truth in truths:
                allowed |= grams(truth, n + 1)
            matched[n] += (grams(caption, n + 1) & allowed).total()
            total[n] += grams(caption, n + 1).total()
    if not all(matched):
        return 0.0
    brevity = math.exp(min(0, 1 - wanted_length / length))
    return brevity * (math.prod(matched) / math.prod(total)) ** (1 / order)
