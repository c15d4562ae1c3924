"""Requests that a user's own Python function answers."""
