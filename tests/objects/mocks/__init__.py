"""Strict loopback stand-ins for services that cannot be installed."""
