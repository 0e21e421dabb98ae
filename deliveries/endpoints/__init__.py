"""Every write that a person or a script can make to this app, and the routing of messages to channels."""
