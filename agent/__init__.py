"""Turns each commit of a native Android library into a verified, published AAR."""

__version__ = "0.2.0"
