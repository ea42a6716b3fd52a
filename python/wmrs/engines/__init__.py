"""Scanning on other frameworks: Ray Data and datatrove."""
