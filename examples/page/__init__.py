"""A live page on which to try the services by hand."""
