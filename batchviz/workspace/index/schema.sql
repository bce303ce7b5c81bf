-- The current format of workspace.db. Each change here needs a step in migrations.py.
-- docs/team.md describes the folder around it.

CREATE TABLE entries (
    position      INTEGER PRIMARY KEY AUTOINCREMENT,  -- order of arrival
    id            TEXT NOT NULL UNIQUE,
    name          TEXT NOT NULL,
    run           TEXT NOT NULL,
    time          REAL NOT NULL,
    size          INTEGER NOT NULL,
    state         TEXT NOT NULL DEFAULT 'decoding',
    severity      TEXT NOT NULL DEFAULT '',           -- an unreadable file counts as an error
    healthy       INTEGER NOT NULL DEFAULT 0,         -- no fault, and understood well enough to say so
    streamed      INTEGER NOT NULL,                   -- from a Recorder or a followed folder: evictable
    pinned        INTEGER NOT NULL DEFAULT 0,         -- among its run's first with a finding: evicted last
    slow          INTEGER NOT NULL DEFAULT 0,         -- small, but took too long for the quick queue
    cache_size    INTEGER NOT NULL DEFAULT 0,         -- bytes of cache/<id>.h5, if it exists
    digest        TEXT NOT NULL,                      -- the source is sources/<digest>/<filename> ...
    filename      TEXT NOT NULL,
    path          TEXT NOT NULL,                      -- ... or, with no digest, this path outside,
    stamp         TEXT NOT NULL,                      -- for as long as it has this size and time
    member        TEXT NOT NULL,                      -- which file or dataset of a zip
    dataset       TEXT NOT NULL,                      -- and which kind of dataset
    patient_until REAL NOT NULL,                      -- till then, unreadable means unfinished
    settings_json TEXT NOT NULL,
    problem       TEXT NOT NULL DEFAULT '',
    summary       TEXT NOT NULL DEFAULT '{}',
    run_key       TEXT NOT NULL DEFAULT '',           -- shared by the entries that are checked as one run
    run_order     TEXT NOT NULL DEFAULT '',           -- sorts a run, for checking and for showing
    repeats_from  TEXT,                               -- the run_order of the first whose steps it repeats
    checked_by    TEXT NOT NULL DEFAULT '',           -- checking.fingerprint(); empty if known to be stale
    has_adopted   INTEGER NOT NULL DEFAULT 0,         -- the notes in its report have been copied
    step          INTEGER,                            -- the trainer's, if it was recorded
    trends        TEXT NOT NULL DEFAULT '{}'          -- `Measured.lines`; null for what is not finite
);
CREATE INDEX entries_by_run ON entries (run, run_order, position, state, severity, healthy, time);
CREATE INDEX entries_by_state ON entries (state, position);
CREATE INDEX entries_by_digest ON entries (digest, state);
CREATE INDEX entries_cached ON entries (position, cache_size) WHERE cache_size > 0;
CREATE INDEX entries_in_order ON entries (run_key, state, run_order);
CREATE INDEX entries_repeating ON entries (run_key, run_order) WHERE repeats_from IS NOT NULL;
CREATE INDEX entries_stale ON entries (run_key, run_order)
    WHERE checked_by = '' AND +state IN ('ready', 'unreadable');

-- Each ready entry's results, as bundle/checked.py packs them. New results get a new number.
CREATE TABLE results (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    entry  TEXT NOT NULL UNIQUE,
    data   BLOB NOT NULL
);

-- What a run remembers of each entry, as bundle/records.py packs it. See run_history.py.
CREATE TABLE records (
    position  INTEGER PRIMARY KEY,                    -- these four are the entry's
    entry     TEXT NOT NULL,
    run_key   TEXT NOT NULL,
    run_order TEXT NOT NULL,
    batches   INTEGER NOT NULL,                       -- how many records,
    steps     INTEGER NOT NULL,                       -- with how many step hashes
    digest    TEXT NOT NULL,                          -- of shapes and hashes
    until     INTEGER,                                -- the newest position when the entry was deleted
    shapes    BLOB NOT NULL,
    hashes    BLOB,
    unfinished BLOB                                   -- open episodes; dropped with the hashes
);
CREATE INDEX records_in_order ON records (run_key, run_order);
CREATE INDEX records_with_hashes ON records (run_key, run_order) WHERE hashes IS NOT NULL;

-- Stored files. A size of -1 marks one that no entry needs and that is about to be removed.
CREATE TABLE sources (digest TEXT PRIMARY KEY, size INTEGER NOT NULL) WITHOUT ROWID;
CREATE INDEX sources_by_size ON sources (size);

-- Files outside the workspace that have been taken in, so that none is taken in twice.
CREATE TABLE seen (path TEXT PRIMARY KEY, stamp TEXT NOT NULL, entries TEXT NOT NULL);

-- How many captures each run has had. The count names the next, so no name is used twice.
CREATE TABLE captures (run TEXT PRIMARY KEY, count INTEGER NOT NULL);

-- The run that each followed folder feeds. `wanted` is the name it would have if no other had it.
CREATE TABLE folders (path BLOB, wanted TEXT, run TEXT NOT NULL, PRIMARY KEY (path, wanted));

-- How many batches of a run have had each finding.
CREATE TABLE findings (run TEXT, code TEXT, batches INTEGER NOT NULL, PRIMARY KEY (run, code));

-- The most batches that each Recorder has reported as dropped, and when it did.
CREATE TABLE writers (
    run     TEXT,
    writer  TEXT,
    dropped INTEGER NOT NULL,
    time    REAL NOT NULL DEFAULT 0,
    PRIMARY KEY (run, writer)
);

CREATE TABLE notes (
    id       INTEGER PRIMARY KEY AUTOINCREMENT,
    entry    TEXT NOT NULL REFERENCES entries (id),
    parent   INTEGER REFERENCES notes (id),
    author   TEXT NOT NULL,
    text     TEXT NOT NULL,
    time     REAL NOT NULL,
    pin      TEXT NOT NULL,
    resolved INTEGER NOT NULL DEFAULT 0,
    edited   INTEGER NOT NULL DEFAULT 0,
    key      TEXT                                     -- its writer's, so that it is added only once
);
CREATE INDEX notes_by_entry ON notes (entry);
CREATE UNIQUE INDEX notes_by_key ON notes (key);

CREATE TABLE revisions (topic TEXT PRIMARY KEY, revision INTEGER NOT NULL);
INSERT INTO revisions VALUES ('entries', 0), ('notes', 0);
