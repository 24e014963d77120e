from treadle.bus import read_to


def plain(*values):
    return [(None, value) for value in values]


async def read(bus, topic, ends=None):
    """Every record of the topic, up to its present end or to `ends`."""
    reader = await bus.reader(await bus.starts(topic))
    ends = {partition: end for partition, end in (ends or await bus.ends(topic)).items() if partition[0] == topic}
    records = [record async for batch in read_to(reader, ends) for record in batch]
    await reader.close()
    return records


async def values(bus, topic, ends=None):
    return [record.value for record in await read(bus, topic, ends)]
