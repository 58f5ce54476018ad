"""Every stated bound, in one place."""

COMMAND_BYTES = 1 << 20
"""The largest command that an outside program may send."""

MESSAGE_BYTES = 16 << 20
"""The largest body that a stock RabbitMQ takes. It closes the channel of a larger one."""

LAUNCH_BYTES = 12 << 20
"""The command lines and variables of all of a job's processes, kept under MESSAGE_BYTES."""

NESTING = 32
"""How deep the JSON of a command may nest."""

REPLICAS = 8192
PORTS_PER_PROCESS = 64
POOLS = 1000
ARRAY_TASKS = 10_000_000
LANES = 10_000
"""How many of one array's tasks run at once."""

RETRIES = 10_000

RETRY_WAIT_SECONDS = 60
"""The longest that a retry waits for another node than the one on which it failed."""

SUSPENSION_SECONDS = 300
"""How long a broken node gets no work, or none of the one command that fails there."""

PARTITIONS = 10_000
"""Files of one data set on one node."""

SYNC_BYTES = 256 << 20
SYNC_FILES = 50_000
"""What a synced folder may hold, before compression."""

REPEAT_WINDOW = 10_000
"""A command is recognised as a repeat until this many others were answered after it.

It is part of the log's format: with another value, an old log would fold differently.
"""

OPEN_JOBS = 200_000
"""Jobs that are waiting or running."""

ENDED_JOBS = 10_000
"""Ended jobs that `show` and `jobs` still know. Older ones remain in the log."""

RERUNNABLE_BYTES = 8 << 20
"""The environments and lines that jobs keep after their success. Other ended jobs keep theirs."""

LARGE_BYTES = 16 << 10
"""A job, command or answer is large above this. Counts bound the small, and bytes the large."""

BACKLOG_BYTES = 256 << 20
"""Large commands that await their answer. It and LARGE_BYTES are part of the log's format."""

OPEN_BYTES = 256 << 20
"""Large jobs that are waiting or running, and likewise outside callers' allocations."""

ENDED_BYTES = 48 << 20
"""Large jobs that have ended, and likewise the answers that are kept for repeats."""

UNSENT_BYTES = 4 << 20
"""A service's replies that the broker is not known to have taken. Further callers take turns."""

UNCLEARED_PROCESSES = 100_000
"""Processes started with `process.start` and not yet cleared."""

PIECE_BYTES = 512 << 10
"""What one message carries of a forwarded connection."""

FORWARDED_CONNECTIONS = 1024
"""Those that one node carries, and those that one forward serves."""

ABANDONED_SECONDS = 120.0
"""A node resets a forwarded connection that no query has named for so long."""

USAGE_NAMES = 5000
"""Users, nodes, or values of one label, that the accounts tell apart."""

USAGE_ACCOUNTS = 50_000
"""Past so many names in all, no further value of a label is told apart."""

USAGE_LABEL_KEYS = 256

WATCH_SECONDS = 10.0
"""The longest that a query may wait for news before it is answered anyway."""
