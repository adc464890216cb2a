"""A million ratings of films.

A sample is the list [user id, gender, age index, job, film id, [genre ids], [title word ids], [stars * 2 - 5]].
"""

import math
import re
import zipfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from demitasse.core.errors import ArgumentError
from demitasse.data import downloads
from demitasse.data.blocks import Array
from demitasse.data.formats import reporting_damage
from demitasse.io.unpacking import require_modest
from demitasse.paddle.dataset._files import data_file, lines_of, remembered
from demitasse.paddle.dataset._words import words_of
from demitasse.paddle.reader.protocol import Reader, Samples
from demitasse.paddle.unsupported import refusing

__all__ = [
    "MovieInfo",
    "UserInfo",
    "age_table",
    "fetch",
    "get_movie_title_dict",
    "max_job_id",
    "max_movie_id",
    "max_user_id",
    "movie_categories",
    "movie_info",
    "test",
    "train",
    "user_info",
]
__getattr__ = refusing(__name__, __all__)

URL = "https://dataset.bj.bcebos.com/movielens%2Fml-1m.zip"
MD5 = "c4d9eecfca2ab87c1945afe126590906"

age_table = [1, 18, 25, 35, 45, 50, 56]

_YEAR = re.compile(r"\(\d+\)$")
_FIELDS = {
    "movies.dat": ("id", "title", "genres"),
    "users.dat": ("id", "gender", "age", "job", "postcode"),
    "ratings.dat": ("user", "movie", "stars", "time"),
}

_Record = TypeVar("_Record")
_Draw = Callable[[int], Iterable[float]]


class MovieInfo:
    """A film's id, genres and title."""

    def __init__(self, index: int | str, categories: list[str], title: str) -> None:
        self.index, self.categories, self.title = int(index), categories, title

    def value(self) -> list[Any]:
        """Return the three items that describe the film in a sample."""
        return _tables().described(self)

    def __repr__(self) -> str:
        return f"<MovieInfo id({self.index}), title({self.title}), categories({self.categories})>"


class UserInfo:
    """A user's id, gender, job, and place in `age_table`."""

    def __init__(self, index: int | str, gender: str, age: int | str, job_id: int | str) -> None:
        if gender not in ("M", "F") or int(age) not in age_table:
            raise ArgumentError(f"got the gender {gender!r} and the age {age}, but needs M or F and one of {age_table}")
        self.index, self.is_male, self.job_id = int(index), gender == "M", int(job_id)
        self.age = age_table.index(int(age))

    def value(self) -> list[Any]:
        """Return the first four items of the user's samples."""
        return [self.index, 0 if self.is_male else 1, self.age, self.job_id]

    def __repr__(self) -> str:
        gender = "M" if self.is_male else "F"
        return f"<UserInfo id({self.index}), gender({gender}), age({age_table[self.age]}), job({self.job_id})>"


def train(*, rand_seed: int = 0, test_ratio: float = 0.1) -> Reader:
    """The ratings that `test` leaves."""
    return _reader(_drawing(rand_seed), test_ratio, is_test=False)


def test(*, rand_seed: int = 0, test_ratio: float = 0.1) -> Reader:
    """The ratings for which a uniform number, drawn line by line, is below `test_ratio`."""
    return _reader(_drawing(rand_seed), test_ratio, is_test=True)


def user_info() -> dict[int, UserInfo]:
    """The users, by id."""
    return _tables().users


def movie_info() -> dict[int, MovieInfo]:
    """The films, by id."""
    return _tables().movies


def movie_categories() -> dict[str, int]:
    """The ids of the genres, in alphabetical order."""
    return _tables().genre_ids


def get_movie_title_dict() -> dict[str, int]:
    """The ids of the titles' words, in lower case and alphabetical order."""
    return _tables().word_ids


def max_user_id() -> int:
    """The highest id of a user."""
    return max(user_info())


def max_movie_id() -> int:
    """The highest id of a film."""
    return max(movie_info())


def max_job_id() -> int:
    """The highest id of a job."""
    return max(user.job_id for user in user_info().values())


def fetch() -> None:
    """Download the archive if it is not there."""
    downloads.fetch(_data_files())


def _data_files() -> list[downloads.DataFile]:
    return [data_file(URL, "movielens", MD5)]


def _drawing(seed: int) -> _Draw:
    """1.8 reseeds NumPy's global generator. One of our own gives its split, and leaves the program's numbers alone."""
    return lambda count: np.random.RandomState(seed).random_sample(count).tolist()


def _reader(draw: _Draw, test_ratio: float, is_test: bool) -> Reader:
    (path,) = downloads.fetch(_data_files())

    def ratings() -> Samples:
        tables, rows = _read_tables(path), _read_ratings(path)
        for row, number in zip(rows, draw(len(rows)), strict=True):
            if (number < test_ratio) == is_test:
                user, movie, stars = row.item()
                yield [*tables.users[user].value(), *tables.described(tables.movies[movie]), [stars * 2 - 5.0]]

    return ratings


@dataclass(frozen=True)
class _Tables:
    users: dict[int, UserInfo]
    movies: dict[int, MovieInfo]
    genre_ids: dict[str, int]
    word_ids: dict[str, int]

    def described(self, movie: MovieInfo) -> list[Any]:
        genres = [self.genre_ids[genre] for genre in movie.categories]
        return [movie.index, genres, [self.word_ids[word] for word in words_of(movie.title.lower())]]


def _tables() -> _Tables:
    return _read_tables(*downloads.fetch(_data_files()))


@remembered
def _read_tables(path: Path) -> _Tables:
    def movie(index: str, title: str, genres: str) -> MovieInfo:
        return MovieInfo(index, genres.split("|"), _YEAR.sub("", title))

    users = {user.index: user for user in _records(path, "users.dat", lambda *fields: UserInfo(*fields[:4]))}
    movies = {movie.index: movie for movie in _records(path, "movies.dat", movie)}
    # Paddle numbers these in the order of a set, so a saved model would not fit the next run.
    genres = sorted({genre for movie in movies.values() for genre in movie.categories})
    words = sorted({word for movie in movies.values() for word in words_of(movie.title.lower())})
    genre_ids, word_ids = ({name: number for number, name in enumerate(names)} for names in (genres, words))
    return _Tables(users, movies, genre_ids, word_ids)


@remembered
def _read_ratings(path: Path) -> Array:
    tables = _read_tables(path)

    def rating(user: str, movie: str, stars: str, _time: str) -> tuple[int, int, float]:
        if int(user) not in tables.users:
            raise ValueError(f"users.dat has no user {user}")
        if int(movie) not in tables.movies:
            raise ValueError(f"movies.dat has no movie {movie}")
        if not math.isfinite(float(stars)):
            raise ValueError("its stars need to be a number")
        return int(user), int(movie), float(stars)

    return np.fromiter(_records(path, "ratings.dat", rating), "i8,i8,f8")


def _unzipped(path: Path, member: str) -> bytes:
    try:
        with zipfile.ZipFile(path) as archive:
            require_modest(archive.getinfo(member).file_size, path.stat().st_size, path)
            return archive.read(member)
    except KeyError:
        raise KeyError(member) from None
    except (zipfile.BadZipFile, RuntimeError) as error:  # the latter for a password or an unknown compression
        raise ValueError(error) from error


def _records(path: Path, member: str, make: Callable[..., _Record]) -> Iterator[_Record]:
    with reporting_damage(path):
        if not (lines := lines_of(_unzipped(path, f"ml-1m/{member}").decode("latin-1"))):
            raise ValueError(f"{member} is empty")
        for number, line in enumerate(lines, 1):
            if line := line.strip():
                try:
                    if len(fields := line.split("::")) != len(_FIELDS[member]):
                        raise ValueError(f"it needs the form {'::'.join(_FIELDS[member])}")
                    yield make(*fields)
                except ValueError as error:
                    raise ValueError(f"line {number} of {member} is {line[:80]!r} ({error})") from error
