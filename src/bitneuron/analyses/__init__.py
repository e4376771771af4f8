"""Analyses: each measures any `Design`, by asking it questions and never by testing its kind."""
