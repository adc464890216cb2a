"""`paddle.dataset.conll05`, with the labels numbered by their lines."""

from demitasse.paddle.dataset import conll05
from demitasse.paddle.reader.protocol import Reader
from demitasse.paddle.v2.dataset._edition import make_edition_of

make_edition_of(conll05, __name__)


def get_dict() -> conll05._Dictionaries:
    """The ids of words, of verbs and of labels: the numbers of their lines, from 0."""
    return conll05._by_line_numbers()


def test() -> Reader:
    """The predicates of the Wall Street Journal's test section."""
    return conll05._reader(get_dict)
