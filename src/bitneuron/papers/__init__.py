"""Each paper's experiments, and the report that they make.

Only what joins the papers' sections may stand loose here.
"""
