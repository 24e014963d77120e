-- The audit store; docs/audit.md describes it. A step numbers an event: steps rise in the order of the decisions.
-- Each index is paid for with every container, so there is none that a command does not need.

CREATE TABLE entries (
    entry INTEGER PRIMARY KEY,
    time_ms INTEGER NOT NULL,
    step INTEGER NOT NULL, -- the last so far
    seq INTEGER NOT NULL, -- the last so far
    facts BLOB -- null where a snapshot stands in for entries that were trimmed
);
CREATE INDEX entries_by_time ON entries (time_ms);
CREATE INDEX entries_by_step ON entries (step);

CREATE TABLE specs (
    spec INTEGER PRIMARY KEY, -- a hash of `fields`
    queue TEXT NOT NULL,
    user TEXT,
    priority INTEGER NOT NULL,
    cpu REAL NOT NULL,
    memory INTEGER NOT NULL,
    gpu REAL NOT NULL,
    fields TEXT NOT NULL
);

CREATE TABLE requests (
    number INTEGER PRIMARY KEY,
    app TEXT NOT NULL,
    id TEXT NOT NULL,
    spec INTEGER NOT NULL,
    count INTEGER NOT NULL,
    fields TEXT,
    author TEXT,
    note TEXT,
    accepted INTEGER NOT NULL,
    accepted_ms INTEGER NOT NULL,
    finished INTEGER,
    finished_ms INTEGER,
    status TEXT,
    final_count INTEGER
);
CREATE INDEX requests_by_id ON requests (app, id);
CREATE INDEX requests_by_accepted ON requests (accepted);
CREATE INDEX requests_by_finished ON requests (finished);

CREATE TABLE containers (
    number INTEGER PRIMARY KEY,
    container TEXT AS ('c' || number),
    request INTEGER NOT NULL,
    ordinal INTEGER NOT NULL,
    attempt INTEGER NOT NULL,
    failures INTEGER NOT NULL,
    node TEXT NOT NULL,
    seq INTEGER NOT NULL,
    placed INTEGER NOT NULL,
    placed_ms INTEGER NOT NULL,
    due_ms INTEGER,
    gpus TEXT,
    locality TEXT,
    woken_by INTEGER,
    ended INTEGER,
    ended_ms INTEGER,
    reason TEXT,
    exit_code INTEGER,
    requeued INTEGER,
    ended_by TEXT
);
CREATE INDEX containers_by_request ON containers (request);
CREATE INDEX containers_by_node ON containers (node);
CREATE INDEX containers_by_placed ON containers (placed);
CREATE INDEX containers_by_ended ON containers (ended) WHERE ended IS NOT NULL;
CREATE INDEX containers_by_due ON containers (due_ms) WHERE due_ms IS NOT NULL;

-- All that happens but a request's start and end and a container's, which stand in their own rows.
CREATE TABLE events (
    step INTEGER PRIMARY KEY,
    time_ms INTEGER NOT NULL,
    type TEXT NOT NULL,
    app TEXT,
    request TEXT,
    container TEXT,
    node TEXT,
    queue TEXT,
    author TEXT,
    note TEXT,
    cause INTEGER,
    detail TEXT NOT NULL
);
CREATE INDEX events_by_request ON events (app, request) WHERE request IS NOT NULL;
CREATE INDEX events_by_container ON events (container) WHERE container IS NOT NULL;
CREATE INDEX events_by_node ON events (node) WHERE node IS NOT NULL;

CREATE TABLE nodes (
    node TEXT NOT NULL,
    step INTEGER NOT NULL,
    time_ms INTEGER NOT NULL,
    resources TEXT NOT NULL,
    labels TEXT NOT NULL,
    PRIMARY KEY (node, step)
) WITHOUT ROWID;

CREATE TABLE queue_use (
    queue TEXT NOT NULL,
    time_ms INTEGER NOT NULL,
    cpu REAL NOT NULL,
    memory INTEGER NOT NULL,
    gpu REAL NOT NULL,
    waiting INTEGER NOT NULL,
    PRIMARY KEY (queue, time_ms)
) WITHOUT ROWID;

-- The `open_` columns are the part of the sums that the newest window gave, and that its next version replaces.
CREATE TABLE usage_sums (
    container TEXT NOT NULL,
    partition INTEGER NOT NULL,
    samples INTEGER NOT NULL,
    cpu REAL NOT NULL,
    memory REAL NOT NULL,
    cpu_peak REAL NOT NULL,
    memory_peak REAL NOT NULL,
    open_start REAL NOT NULL,
    open_samples INTEGER NOT NULL,
    open_cpu REAL NOT NULL,
    open_memory REAL NOT NULL,
    PRIMARY KEY (container, partition)
) WITHOUT ROWID;
CREATE VIEW usage AS
SELECT container, sum(samples) AS samples, sum(cpu) / sum(samples) AS cpu, max(cpu_peak) AS cpu_peak,
    sum(memory) / sum(samples) AS memory, max(memory_peak) AS memory_peak
FROM usage_sums GROUP BY container;

-- The blocks of steps in which an app, a queue or an author appears. One such row does the work of an index entry
-- for each of the events in the block.
CREATE TABLE mentions (name TEXT NOT NULL, block INTEGER NOT NULL, PRIMARY KEY (name, block)) WITHOUT ROWID;

-- What follows depends on when the store was written, and not on the journal alone.

CREATE TABLE progress (id INTEGER PRIMARY KEY CHECK (id = 1), data BLOB NOT NULL);

-- A partial state after an entry. One that is not `lasting` gives way to the next.
CREATE TABLE checkpoints (entry INTEGER PRIMARY KEY, step INTEGER NOT NULL, lasting INTEGER NOT NULL, data BLOB NOT NULL);

-- How a request stood when a checkpoint left it out, unless all its containers were simply running.
CREATE TABLE shelf (request INTEGER NOT NULL, entry INTEGER NOT NULL, data BLOB NOT NULL, PRIMARY KEY (request, entry))
WITHOUT ROWID;
