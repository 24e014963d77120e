"""An exact solver for small plans, by brute force over whole seconds. It shares no code with the plan."""

from itertools import combinations_with_replacement, product


def matches(where, labels):
    return where is None or where in labels


def packs(nodes, jobs):
    """Whether all jobs, each a stage and the seconds that it takes, have nodes for all of their containers."""
    used = {}

    def take(stage, seconds, names, sign):
        fits = True
        for name, second, (resource, amount) in product(names, seconds, stage["resources"].items()):
            key = (name, second, resource)
            used[key] = used.get(key, 0) + sign * amount
            fits = fits and used[key] <= nodes[name]["resources"][resource]
        return fits

    def choices(stage):
        names = [name for name, node in nodes.items() if matches(stage["where"], node["labels"])]
        return list(combinations_with_replacement(names, stage["count"]))

    def place(left):
        if not left:
            return True
        stage, seconds, options = left[0]
        for names in options:
            if take(stage, seconds, names, 1) and place(left[1:]):
                return True
            take(stage, seconds, names, -1)
        return False

    # Only the seconds in which something starts can be the fullest.
    telling = {second for _, seconds in jobs for second in seconds if second - 1 not in seconds}
    ready = [(stage, seconds & telling, choices(stage)) for stage, seconds in jobs]
    return place(sorted(ready, key=lambda job: (len(job[2]), -sum(job[0]["resources"].values()))))


def seconds_of(stage, start, every, horizon):
    return {second for at in range(start, horizon, every or horizon) for second in range(at, at + stage["duration"])}


def schedules(message):
    """Every way to time the stages that the mode allows, each as {stage: start}."""
    stages, mode = message["stages"], message["mode"]
    options = [range(message["earliest"], message["deadline"] - stage["duration"] + 1) for stage in stages]
    if mode == "any":
        yield from ({index: start} for index, starts in enumerate(options) for start in starts)
        return
    for starts in product(*options):
        gaps = [starts[i + 1] - starts[i] - stages[i]["duration"] for i in range(len(stages) - 1)]
        if mode == "all" or all(gap == 0 if mode == "order_no_gap" else gap >= 0 for gap in gaps):
            yield dict(enumerate(starts))


def jobs_of(message, schedule, horizon):
    stages, every = message["stages"], message["every"]
    return [(stages[index], seconds_of(stages[index], start, every, horizon)) for index, start in schedule.items()]


def possible(nodes, granted, message, horizon):
    """With the granted jobs at their times, on any nodes."""
    alone = {}

    def fits_alone(index, start):
        if (index, start) not in alone:
            alone[index, start] = packs(nodes, granted + jobs_of(message, {index: start}, horizon))
        return alone[index, start]

    return any(
        all(fits_alone(*item) for item in schedule.items())
        and packs(nodes, granted + jobs_of(message, schedule, horizon))
        for schedule in schedules(message)
    )
