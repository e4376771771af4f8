"""The one reader of users' tables: text files, NumPy files, data frames and arrays.

Only what turns those into named columns of numbers or text may enter.
docs/formats.md gives the rules.
"""

from bitneuron.support.tables.source import Data, DataSource, Reading, read_table
from bitneuron.support.tables.table import Batch, DataTable

__all__ = ["Batch", "Data", "DataSource", "DataTable", "Reading", "read_table"]
