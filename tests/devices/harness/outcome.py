"""Sizes, and views of a record."""

KIB, MIB = 1 << 10, 1 << 20


def warnings(record):
    return {warning["code"] for warning in record["warnings"]}


def of_devices(record, field):
    return [device[field] for device in record["devices"]]


def settings(record, *names):
    """Of each point of a sweep."""
    points = record["points"]
    return [tuple(point["settings"][name] for name in names) for point in points]
