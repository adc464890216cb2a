"""The module beside inventory.py."""


def half(count):
    return count / 2


class Tagged(type):
    tag = "tagged"


class Price(object):
    __metaclass__ = Tagged

    def __init__(self, cents):
        self.cents = cents

    def __cmp__(self, other):
        return cmp(self.cents, other.cents)

    def __nonzero__(self):
        return self.cents != 0

    def __div__(self, parts):
        self.__share = self.cents
        self.__share /= parts
        return Price(self.__share)


class Countdown(object):
    def __init__(self, left):
        self.left = left

    def __iter__(self):
        return self

    def next(self):
        if not self.left:
            raise StopIteration
        self.left -= 1
        return self.left

    def __eq__(self, other):
        return self is other



class Shelf(dict):
    def keys(self):
        return ["first"] + super(Shelf, self).keys()


def pairs(items):
    items = iter(items)
    while True:
        yield items.next(), next(items)


def late_global():
    total = 4
    global total
    return globals()["total"]


def star():
    from math import *
    return floor(pi)


def tabbed(count):
    if count:
	count += 1
        count += 1
    return count
