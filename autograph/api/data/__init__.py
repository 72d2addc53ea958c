"""Datasets. A pipeline is a tree of stages, each written once and run either by Python or in a graph."""
