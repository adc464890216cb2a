"""A binary is its source, so a cache of this stand-in's kernels holds all that was generated."""

import itertools

import card

_programs, _numbers = {}, itertools.count(1)


class NVRTCError(RuntimeError):
    pass


def getVersion():
    return 0, 0


def createProgram(src, name, headers, include_names):
    _programs[number := next(_numbers)] = src
    return number


def compileProgram(prog, options):
    card.counts["compilations"] += 1


def getCUBIN(prog):
    return _programs[prog].encode()


def destroyProgram(prog):
    del _programs[prog]
