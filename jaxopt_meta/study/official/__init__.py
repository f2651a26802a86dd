"""The CEC competitions: their rules, their complexity measure and their result files."""
