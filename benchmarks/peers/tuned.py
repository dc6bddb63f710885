"""The tuned stack: confluent-kafka batches, implicit's item kNN, one MGET and one MSET."""

import sys
from typing import Any

import msgspec
import redis

from benchmarks.peers.batches import batches
from benchmarks.peers.knn import Setup, by_reader, history_key, list_key


def run(setup: Setup) -> None:
    recommender = setup.recommender()
    store: Any = redis.Redis.from_url(setup.redis_url, protocol=2)
    for records in filter(None, batches(setup)):
        readers = by_reader(record.value() for record in records)
        keys = list(map(history_key, readers))
        values = {}
        for (user, views), key, old in zip(readers.items(), keys, store.mget(keys), strict=True):
            values[key], values[list_key(user)] = recommender.update(old, views)
        store.mset(values)


if __name__ == "__main__":
    run(msgspec.json.decode(sys.argv[1], type=Setup))
