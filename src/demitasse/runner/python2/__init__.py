"""Python 2 programs, on Python 3.

`syntax` turns their text into a tree, `meaning` makes that tree call `operations` where the two languages differ, and
the code then runs among built-in names of its own. All other code in the process stays Python 3.
"""
