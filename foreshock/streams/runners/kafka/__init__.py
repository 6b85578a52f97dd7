"""The runner on Kafka. Ingest turns users' topics into a journal, and each shard is a function of its journal."""
