"""The support pages for deliveries, endpoints and suppressions, and the page for unsubscribing."""
