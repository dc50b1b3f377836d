"""The dummy secrets in use, so that every command's output is searched for all of them."""

import uuid

_known = set()


def secret(value):
    _known.add(value)
    return value


def new_secret(kind):
    return secret(f"{kind}{uuid.uuid4().hex}")


def leaked_in(text):
    return [value for value in list(_known) if value in text]
