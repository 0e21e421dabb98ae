"""The processes that send. Start with `drain`, whose loop claims, loads, sends and records."""
