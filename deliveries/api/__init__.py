"""The API's views. Each parses its input and calls one write in `deliveries.endpoints`."""
