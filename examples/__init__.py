"""An example application on Aftercommit: a scripted demo, a live page and a browser client."""
