"""The state format. Script N takes a database from format N-1 to format N.

A released script never changes: add another. New fields of the JSON documents need none, as
long as they have a default.
"""

MIGRATIONS = (
    """
    CREATE TABLE runs (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        project TEXT NOT NULL,
        variant TEXT NOT NULL,
        ref TEXT NOT NULL,
        state TEXT NOT NULL,
        queued_at TEXT NOT NULL,
        document TEXT NOT NULL  -- model.Run
    );
    CREATE INDEX runs_by_state ON runs (state);
    CREATE INDEX runs_by_project ON runs (project);
    CREATE INDEX runs_by_variant ON runs (project, variant);
    CREATE INDEX runs_by_ref ON runs (ref, project, variant);

    -- Small documents by name: the refs already queued, a run's checkpoint, the last inventory.
    CREATE TABLE notes (
        kind TEXT NOT NULL,
        key TEXT NOT NULL,
        document TEXT NOT NULL,
        PRIMARY KEY (kind, key)
    ) WITHOUT ROWID;

    CREATE TABLE deliveries (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        event_id TEXT NOT NULL,
        endpoint TEXT NOT NULL,  -- a hash: the URL is a secret
        label TEXT NOT NULL,
        project TEXT NOT NULL,
        run_id INTEGER,
        type TEXT NOT NULL,
        topic TEXT,  -- a commit status: of those with one topic, only the newest may be sent
        document TEXT NOT NULL,  -- model.Event
        state TEXT NOT NULL,
        attempts INTEGER NOT NULL DEFAULT 0,
        created REAL NOT NULL,
        due REAL NOT NULL,
        expires REAL NOT NULL,
        error TEXT
    );
    CREATE INDEX deliveries_by_state ON deliveries (state);
    CREATE INDEX deliveries_in_line ON deliveries (state, endpoint) WHERE state = 'pending';
    CREATE INDEX deliveries_by_topic ON deliveries (topic) WHERE topic IS NOT NULL;
    CREATE INDEX deliveries_by_run ON deliveries (run_id)
    """,
    """
    CREATE INDEX runs_by_outcome ON runs (project, variant, state);
    CREATE INDEX runs_by_end ON runs (json_extract(document, '$.finished_at'));

    -- One note for each ref, where each variant had one for all of its refs.
    INSERT INTO notes
        SELECT 'queued', notes.key || '/' || refs.key, json_quote(refs.value)
        FROM notes, json_each(notes.document) AS refs WHERE notes.kind = 'tips';
    DELETE FROM notes WHERE kind = 'tips'
    """,
)
