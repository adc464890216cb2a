from __future__ import division

import json
from rates import RATE


def half(count):
    return count / 2


def rate():
    return RATE
