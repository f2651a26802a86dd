"""The search loop: its steps, the engines that compile them, and the driver that runs an engine."""
