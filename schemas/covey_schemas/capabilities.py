"""What a node may be able to do beyond the first release. Its report lists those that it can."""

PARTITION_LISTS = "partition_lists"
"""It reads `partitions` in a process's specification, and gives the process their paths."""

DISK_RESERVE = "disk_reserve"
"""It stops a process whose output would take the last room of the node's disk."""

DRAIN_NOTICE = "drain_notice"
"""It reads `node.drain_notice`, and lets go of its GPUs while it is drained."""

SIGNAL_ALL = "signal_all"
"""It reads `signal_all`, and without that sends the stop signal to the program first."""

OWNERS = "owners"
"""It runs each process as the owner in its launch. Only a root node of such a cluster has this."""

ADJUST = "adjust"
"""It reads `warn`, and obeys `process.adjustments`."""

BESIDE = "beside"
"""It starts a process `beside` another."""

IMAGES = "images"
"""It has a container engine, and runs a process in its `image`."""

OF_RUNTIME = (PARTITION_LISTS, DRAIN_NOTICE)
"""What this release's runtime does with any keeper."""

OF_KEEPER = (DISK_RESERVE, SIGNAL_ALL, ADJUST, BESIDE)
"""What this release's keeper does. A node has these only while its keeper lists them."""
