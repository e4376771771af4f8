"""van Daalen, Kosel, Jeavons and Shawe-Taylor (1995).

Only that paper's experiments and its sections of the report may enter.
"""
