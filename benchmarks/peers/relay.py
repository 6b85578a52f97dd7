"""The least that any consumer can do: read every message, and pass on those that hold a marker, unparsed."""

import asyncio
import sys

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer


async def relay(broker, source, target, marker):
    consumer = AIOKafkaConsumer(source, bootstrap_servers=broker, auto_offset_reset="latest")
    async with consumer, AIOKafkaProducer(bootstrap_servers=broker, acks="all") as producer:
        while True:
            for messages in (await consumer.getmany(timeout_ms=1_000)).values():
                for message in messages:
                    if marker in message.value:
                        await producer.send(target, message.value)


asyncio.run(relay(*sys.argv[1:4], sys.argv[4].encode()))
