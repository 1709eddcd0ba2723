-- Format 1 as it was released for PostgreSQL. Never change it.

CREATE TABLE format AS SELECT CAST(1 AS BIGINT) AS version;

-- The document holds the task; the other columns repeat what queries filter and sort by.
CREATE TABLE tasks (
    id BIGINT PRIMARY KEY,
    state TEXT NOT NULL,
    lane TEXT COLLATE "C" NOT NULL,
    rank BIGINT NOT NULL,
    position DOUBLE PRECISION NOT NULL,
    project BIGINT NOT NULL,
    ended_at BIGINT,
    machine TEXT,
    busy BIGINT NOT NULL,
    place TEXT NOT NULL,
    model TEXT NOT NULL,
    title TEXT NOT NULL,
    prompt TEXT NOT NULL,
    doc TEXT NOT NULL
);
CREATE INDEX tasks_in_line ON tasks (state, lane, rank, position, id) WHERE ended_at IS NULL;
CREATE INDEX tasks_ended ON tasks (ended_at, id, state, lane) WHERE ended_at IS NOT NULL;
CREATE INDEX tasks_of_project ON tasks (project, position, id, state) WHERE project > 0;
CREATE INDEX tasks_with_work ON tasks (busy, machine) WHERE machine IS NOT NULL;

CREATE TABLE links (task BIGINT NOT NULL, prerequisite BIGINT NOT NULL, PRIMARY KEY (task, prerequisite));
CREATE TABLE tallies (
    lane TEXT COLLATE "C" NOT NULL, project BIGINT NOT NULL, state TEXT NOT NULL, n BIGINT NOT NULL,
    PRIMARY KEY (lane, project, state)
);
CREATE TABLE projects (id BIGINT PRIMARY KEY, deleted BIGINT NOT NULL, doc TEXT NOT NULL);

CREATE TABLE events (
    id BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY, at BIGINT NOT NULL, task BIGINT NOT NULL, notable BIGINT NOT NULL,
    kind TEXT NOT NULL, en TEXT NOT NULL, ja TEXT NOT NULL
);
CREATE INDEX events_of_task ON events (task, id);

CREATE TABLE logs (task BIGINT NOT NULL, start BIGINT NOT NULL, text TEXT NOT NULL, PRIMARY KEY (task, start));
CREATE TABLE diffs (task BIGINT PRIMARY KEY, text TEXT NOT NULL);
CREATE TABLE samples (id BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY, account TEXT NOT NULL, at BIGINT NOT NULL, doc TEXT NOT NULL);
CREATE TABLE records (kind TEXT NOT NULL, name TEXT COLLATE "C" NOT NULL, doc TEXT NOT NULL, PRIMARY KEY (kind, name));
