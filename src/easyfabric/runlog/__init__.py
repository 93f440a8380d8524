"""The identifiers of a run, and the rows that it adds to `Meta.dbo.logs`."""

from easyfabric.runlog.identity import current_run_id, init_logging, set_run_id, start_run
from easyfabric.runlog.rows import LOG_COLUMNS, RunLog, log_table

__all__ = ["LOG_COLUMNS", "RunLog", "current_run_id", "init_logging", "log_table", "set_run_id", "start_run"]
