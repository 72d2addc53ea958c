"""The loop language: all that a back end has to know."""
