"""One real Ray cluster of two nodes, confined to loopback, which all these tests share."""

import logging
import os

import pytest

import autograph as tf
from autograph.distribute import cluster as settings


@pytest.fixture(scope="session")
def cluster(private_code_cache):
    with settings.confined(), pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOME", os.environ["AUTOGRAPH_RAY_HOME"])
        import ray.cluster_utils

        node = {"num_cpus": 1, "node_ip_address": "127.0.0.1", "object_store_memory": 200 << 20}
        nodes = ray.cluster_utils.Cluster(initialize_head=True, head_node_args={**node, "include_dashboard": False})
        try:
            nodes.add_node(**node)
            nodes.wait_for_nodes()
            ray.init(address=nodes.address, logging_level=logging.ERROR, log_to_driver=False)
            yield ray
        finally:
            ray.shutdown()
            nodes.shutdown()


@pytest.fixture(scope="session")
def strategy(cluster):
    """A replica on each node."""
    return tf.distribute.MultiWorkerMirroredStrategy()
