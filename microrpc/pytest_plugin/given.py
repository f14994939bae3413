"""Make Hypothesis's `@given` work on a device."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

_SETTINGS = "_hypothesis_internal_use_settings"  # the decorator refuses to be applied twice


def is_given(test: object) -> bool:
    return hasattr(getattr(test, "hypothesis", None), "inner_test")


def relax_settings(test: Any) -> None:
    """Drop the default deadline, which would time the link and the compiler, and the health check
    against fixtures that outlive an example, as a loaded module is meant to.
    """
    from hypothesis import HealthCheck, settings

    test = getattr(test, "__func__", test)
    if (own := getattr(test, _SETTINGS, None)) is None:
        return
    chosen = own.deadline != settings.get_profile("default").deadline
    relaxed = settings(
        own,
        deadline=own.deadline if chosen else None,
        suppress_health_check={*own.suppress_health_check, HealthCheck.function_scoped_fixture},
    )
    setattr(test, _SETTINGS, relaxed)


@contextlib.contextmanager
def before_each_example(test: Any, prepare: Callable[[], object]) -> Iterator[None]:
    inner = test.hypothesis.inner_test

    @functools.wraps(inner)
    def example(*args: object, **kwargs: object) -> object:
        __tracebackhide__ = True
        prepare()
        return inner(*args, **kwargs)

    test.hypothesis.inner_test = example
    try:
        yield
    finally:
        test.hypothesis.inner_test = inner
