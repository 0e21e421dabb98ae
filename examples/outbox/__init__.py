"""A transactional outbox for a Django project that publishes to Capture. See docs/integrating.md."""
