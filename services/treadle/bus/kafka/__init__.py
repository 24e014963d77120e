"""The bus on Apache Kafka, through aiokafka."""

import logging

from treadle.bus.kafka.bus import KafkaBus

__all__ = ["KafkaBus"]

# aiokafka logs every failed retry as an error, and at debug level the login and every record. This package says
# what went wrong itself, once.
logging.getLogger("aiokafka").setLevel(logging.CRITICAL)
