"""Views of a record."""

from pathlib import Path

DOCS = Path(__file__).resolve().parents[3] / "docs"


def names(record):
    return [host["name"] for host in record["hosts"]]


def shares(record, figure):
    """In the order of the ranks."""
    return [host["share"][figure] for host in record["hosts"]]


def warnings(record):
    return {warning["code"] for warning in record["warnings"]}
