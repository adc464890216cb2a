"""Detection's arithmetic in plain loops."""

import itertools
import math

import numpy as np


def overlap(a, b, extra=0):
    width, height = min(a[2], b[2]) - max(a[0], b[0]), min(a[3], b[3]) - max(a[1], b[1])
    if width < 0 or height < 0 or (shared := (width + extra) * (height + extra)) == 0:
        return 0.0
    return shared / (sum((box[2] - box[0] + extra) * (box[3] - box[1] + extra) for box in (a, b)) - shared)


def detections(boxes, scores, max_overlap, min_score=None, candidates=None, keep=None, decay=1, background=None,
               inclusive=False):  # fmt: skip
    """Rows of (picture, class, place, score, left, top, right, bottom)."""
    rows = []
    for picture in range(len(scores)):
        found = []
        for label in range(scores.shape[1]):
            own, line = boxes[picture, label if boxes.shape[1] > 1 else 0], scores[picture, label]
            places = [place for place, score in enumerate(line) if min_score is None or score > min_score]
            kept, limit = [], max_overlap
            for place in sorted(places, key=lambda place: -line[place])[:candidates] if label != background else []:
                if all(overlap(own[place], own[other], int(inclusive)) <= limit for other in kept):
                    kept.append(place)
                    limit *= decay if decay < 1 and limit > 0.5 else 1
            found += [(picture, label, place, line[place], *own[place]) for place in kept]
        rows += sorted(sorted(found, key=lambda row: -row[3])[:keep], key=lambda row: row[1])
    return np.array(rows, float).reshape(-1, 8)


def decoded(offsets, prior, coding, extra=0):
    width, height = prior[2] - prior[0] + extra, prior[3] - prior[1] + extra
    if coding == "corners":
        return [corner + offset for corner, offset in zip(prior, offsets, strict=True)]
    if coding == "scaled_corners":
        return [prior[i] + offsets[i] * (height if i % 2 else width) for i in range(4)]
    x, y = prior[0] + width * (0.5 + offsets[0]), prior[1] + height * (0.5 + offsets[1])
    width, height = width * math.exp(offsets[2]), height * math.exp(offsets[3])
    return [x - width / 2, y - height / 2, x + width / 2 - extra, y + height / 2 - extra]


def region_max_pool(x, regions, size, scale=1.0):
    def pixels(first, last, index, count, length):
        step = np.float32(max(last - first + 1, 1)) / np.float32(count)
        start, stop = math.floor(np.float32(index) * step), math.ceil(np.float32(index + 1) * step)
        return [pixel for pixel in range(first + start, first + stop) if 0 <= pixel < length]

    y = np.zeros((len(regions), x.shape[1], *size), x.dtype)
    for r, c, i, j in np.ndindex(y.shape):
        left, top, right, bottom = (int(math.copysign(int(abs(v * scale) + 0.5), v)) for v in regions[r][1:])
        inside = itertools.product(
            pixels(top, bottom, i, size[0], x.shape[2]), pixels(left, right, j, size[1], x.shape[3])
        )
        y[r, c, i, j] = max((x[int(regions[r][0]), c, row, column] for row, column in inside), default=0)
    return y


def spread(x, indices, length):
    y = np.zeros((*x.shape[:-1], length), x.dtype)
    for place in np.ndindex(x.shape):
        y[(*place[:-1], int(indices[place]))] = x[place]
    return y
