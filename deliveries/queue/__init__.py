"""The deliveries table as a queue. Start with `transitions`, which has every change of a delivery's status."""
