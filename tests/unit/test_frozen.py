"""`@frozen` is held to the standard library's frozen dataclasses."""

import copy
import pickle
from dataclasses import FrozenInstanceError, asdict, dataclass, field, replace
from functools import cached_property
from typing import Generic, TypeVar

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rayfleet._host.frozen import frozen
from rayfleet._host.wire.entry import secret

T = TypeVar("T")


def classes_made_by(decorator):
    @decorator
    class Empty:
        pass

    @decorator
    class One(Empty):
        amount: float

    @decorator
    class Several(One):
        password: str = field(default="", repr=False)
        origin: str = field(default="", compare=False)
        tags: tuple = field(default_factory=tuple)

    return Empty, One, Several


OURS, USUAL = classes_made_by(frozen), classes_made_by(dataclass(frozen=True))
amounts, words = st.sampled_from([0, 1, 1.0]), st.sampled_from("ab")
recipes = st.one_of(
    st.tuples(st.just(0)),
    st.tuples(st.sampled_from([1, 2]), amounts),
    st.tuples(st.just(2), amounts, words, words),
)


@given(st.lists(recipes, min_size=2, max_size=4))
def test_values_are_compared_hashed_and_shown_as_usual(recipes):
    def behaviour(classes):
        values = [classes[which](*arguments) for which, *arguments in recipes]
        equal = [one == other for one in values for other in (*values, None)]
        return equal, len(set(values)), list(map(repr, values)), list(map(asdict, values))

    assert behaviour(OURS) == behaviour(USUAL)


@pytest.mark.parametrize("name", ["amount", "password", "tags", "unknown"])
def test_nothing_can_be_set_or_deleted(name):
    value = OURS[2](1)
    with pytest.raises(FrozenInstanceError):
        setattr(value, name, 2)
    with pytest.raises(FrozenInstanceError):
        delattr(value, name)
    assert vars(value) == {"amount": 1, "password": "", "origin": "", "tags": ()}


@pytest.mark.parametrize("arguments", [{}, {"amount": 1, "unknown": 2}])
def test_wrong_fields_are_a_type_error_which_tells_readers_that_a_file_is_damaged(arguments):
    with pytest.raises(TypeError):
        OURS[1](**arguments)


@pytest.mark.parametrize("again", [replace, copy.deepcopy, lambda e: pickle.loads(pickle.dumps(e))])
def test_a_copy_is_equal_and_frozen_and_shows_no_secret(again):
    entry = again(secret("/etc/ray/token", "hush"))
    assert entry == secret("/etc/ray/token", "hush") != secret("/etc/ray/token", "other")
    assert "hush" not in repr(entry)
    with pytest.raises(FrozenInstanceError):
        entry.mode = 0o644


def test_a_class_may_be_generic_and_keep_what_it_has_worked_out():
    @frozen
    class Box(Generic[T]):
        content: T

        @cached_property
        def twice(self):
            return [self.content] * 2

    box = Box[int](1)
    assert box.twice is box.twice
    assert box == Box(1)
