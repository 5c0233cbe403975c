"""Packages and Pythons: resolved once per cluster, fetched once per platform."""
