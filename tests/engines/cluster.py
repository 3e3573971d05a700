"""Spark with two executor processes, on loopback."""

import contextlib
import os
import sys
from pathlib import Path
from unittest import mock

import pyspark
from pyspark.sql import SparkSession

from tests.engines.common import child_path

STORE = "spark.sql.streaming.stateStore.providerClass"
ROCKSDB = "org.apache.spark.sql.execution.streaming.state.RocksDBStateStoreProvider"


@contextlib.contextmanager
def session(folder, more_settings=None):
    """Spark writes only under `folder`, which is also where its relative paths start."""
    home = Path(folder) / "spark-home"  # its workers keep their logs there
    home.mkdir(parents=True)
    for part in ("bin", "jars", "python"):
        (home / part).symlink_to(Path(pyspark.__file__).parent / part)
    (home / "RELEASE").touch()
    environment = {
        "SPARK_HOME": str(home),
        "SPARK_LOCAL_IP": "127.0.0.1",
        "SPARK_LOCAL_DIRS": str(home / "scratch"),
        "SPARK_SCALA_VERSION": "2.13",
        "PYSPARK_PYTHON": sys.executable,
        "PYTHONPATH": child_path(),
    }
    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.session.timeZone": "UTC",
        "spark.scheduler.minRegisteredResourcesRatio": "1",
        "spark.scheduler.maxRegisteredResourcesWaitingTime": "300s",
        "spark.log.level": "ERROR",
        **(more_settings or {}),
    }
    with mock.patch.dict(os.environ, environment), contextlib.chdir(folder):
        builder = SparkSession.builder.master("local-cluster[2,1,1024]").config(map=settings)
        with builder.getOrCreate() as spark:
            yield spark
