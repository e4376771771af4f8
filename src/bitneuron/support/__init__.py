"""The ground floor: errors, files, the cache, progress, outside tools and users' tables.

Only what knows nothing of stochastic computing may enter.
"""
