"""How long stages tell whoever is listening how far they are."""

import logging
from collections.abc import Callable
from itertools import count

log = logging.getLogger("nimrod_ml")


def stage(title: str, steps: int = 1) -> Callable[[], None]:
    """Announce a stage, and return the function to call after each of its steps.

    Progress travels as log records with the attribute ``progress = (title, done, steps)``.
    """
    log.info(title, extra={"progress": (title, 0, steps)})
    done = count(1)
    return lambda: log.debug(title, extra={"progress": (title, next(done), steps)})
