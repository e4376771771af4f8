"""The one reader of users' tables: text files, NumPy files, data frames and arrays.

Only what turns those into named columns of numbers or text may enter.
docs/formats.md gives the rules.
"""

from bitneuron.support.tables.source import Data, Reading, Source, read_table
from bitneuron.support.tables.table import Batch, Table

__all__ = ["Batch", "Data", "Reading", "Source", "Table", "read_table"]
