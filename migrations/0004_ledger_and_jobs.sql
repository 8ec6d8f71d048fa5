-- What tfchurn has read, and the work that remains. One text serves Postgres and SQLite.
-- Times are Unix milliseconds, and `is_`, `has_` and `needs_` columns are 0 or 1. An `id` is a hash (see `store::ids`).
-- A BYTEA column holds the record that is named beside it (see `store::records`). No column holds an attribute value.

-- `format` is the version of the stored records, and `key` identifies the fingerprint key.
CREATE TABLE meta (
    name TEXT PRIMARY KEY,
    value TEXT NOT NULL
);

-- The settings that every process analyzes with. It has at most one row.
CREATE TABLE settings (
    id BIGINT PRIMARY KEY CHECK (id = 1),
    analysis TEXT NOT NULL, -- `thresholds`, `retention` and `plans`, as JSON
    analyzer_version TEXT NOT NULL,
    reader_version BIGINT NOT NULL,
    -- The configured retention is not known, so nothing is compacted.
    is_provisional BIGINT NOT NULL,
    -- When a `serve` process with these settings was last running. NULL if none ever has been.
    service_seen_at BIGINT
);

CREATE TABLE jobs (
    id BIGINT PRIMARY KEY, -- the id of the workspace, object or source, so that each has one job at a time
    kind TEXT NOT NULL,
    target TEXT NOT NULL,
    source TEXT NOT NULL,
    -- When it can be claimed: the end of its backoff, or of its lease.
    run_at BIGINT NOT NULL,
    enqueued_at BIGINT NOT NULL,
    updated_at BIGINT NOT NULL,
    started_at BIGINT,
    lease_token BIGINT,
    -- Rises when it is enqueued again, which makes a running job run once more.
    request_count BIGINT NOT NULL DEFAULT 1,
    attempts BIGINT NOT NULL DEFAULT 0,
    last_error TEXT
);
CREATE INDEX jobs_by_kind ON jobs (kind, run_at);
CREATE INDEX jobs_by_target ON jobs (target, kind);

CREATE TABLE sources (
    source TEXT PRIMARY KEY,
    scheduled_at BIGINT NOT NULL DEFAULT 0,
    last_success_at BIGINT,
    error TEXT,
    has_plans BIGINT NOT NULL DEFAULT 0,
    sweep_state BYTEA -- SweepState
);

-- The sources that a process works on, so that a statement filters by one id and not by a list.
CREATE TABLE source_sets (
    set_id BIGINT NOT NULL,
    member TEXT NOT NULL,
    -- The member is another process's source, and lies inside one of this set.
    is_nested BIGINT NOT NULL,
    PRIMARY KEY (set_id, member)
);

-- Problems and notices.
CREATE TABLE diagnostics (
    subject_id BIGINT NOT NULL, -- the id of a workspace, object or source
    url TEXT NOT NULL,
    source TEXT NOT NULL,
    is_problem BIGINT NOT NULL,
    message TEXT NOT NULL
);
CREATE INDEX diagnostics_by_subject ON diagnostics (subject_id);

CREATE TABLE workspaces (
    id BIGINT PRIMARY KEY,
    state TEXT NOT NULL,
    state_bytes BYTEA NOT NULL, -- `state` in UTF-8, for prefix ranges that no collation affects
    source TEXT NOT NULL,
    -- Digests of all listed versions, and of the live ones. NULL requests a new listing.
    listing_digest BIGINT,
    live_digest BIGINT,
    needs_retry BIGINT NOT NULL DEFAULT 0,
    reread_count BIGINT NOT NULL DEFAULT 0,
    ingest_count BIGINT NOT NULL DEFAULT 0,
    -- The ledger's header.
    read_since BIGINT,
    read_watermark BIGINT,
    deleted_at BIGINT,
    thinned_through BIGINT,
    compacted_through BIGINT,
    compact_at BIGINT,
    -- What linking needs. `link_index` lacks the state versions from `unindexed_from` on.
    started_at BIGINT,
    ended_at BIGINT,
    is_unreadable BIGINT NOT NULL DEFAULT 0,
    unindexed_from BIGINT
);
CREATE INDEX workspaces_by_prefix ON workspaces (state_bytes);
CREATE INDEX workspaces_by_source ON workspaces (source, compact_at);
CREATE INDEX workspaces_unindexed ON workspaces (id) WHERE unindexed_from IS NOT NULL;

-- Large records of which a workspace has at most one: `listing`, `snapshot`, `checkpoint` and `totals`.
CREATE TABLE workspace_records (
    workspace_id BIGINT NOT NULL REFERENCES workspaces ON DELETE CASCADE,
    kind TEXT NOT NULL,
    covers_through BIGINT, -- the time of the last version that a snapshot or checkpoint depends on
    record BYTEA NOT NULL,
    PRIMARY KEY (workspace_id, kind)
);

-- The ledger: a row for each version of a state. It has either `facts` or a `skip_reason`.
CREATE TABLE state_versions (
    workspace_id BIGINT NOT NULL REFERENCES workspaces ON DELETE CASCADE,
    created_at BIGINT NOT NULL,
    sequence BIGINT NOT NULL,
    version_id TEXT NOT NULL,
    is_baseline BIGINT NOT NULL,
    skip_reason TEXT,
    skip_message TEXT,
    facts BYTEA, -- StateFacts
    PRIMARY KEY (workspace_id, created_at, sequence)
);
CREATE INDEX state_versions_by_time ON state_versions (created_at);

-- The ledger: a row for each command that locked a state. It has either a `command` or a `skip_reason`.
CREATE TABLE operations (
    workspace_id BIGINT NOT NULL REFERENCES workspaces ON DELETE CASCADE,
    created_at BIGINT NOT NULL,
    sequence BIGINT NOT NULL,
    version_id TEXT NOT NULL,
    ended_at BIGINT,
    skip_reason TEXT,
    skip_message TEXT,
    command TEXT,
    who TEXT,
    requested_at TEXT, -- by the client's clock, in RFC 3339 with nanoseconds
    PRIMARY KEY (workspace_id, created_at, sequence)
);
CREATE INDEX operations_by_time ON operations (created_at);

-- Every version that is no state or lock, so that none is inspected twice.
CREATE TABLE objects (
    id BIGINT PRIMARY KEY,
    url TEXT NOT NULL,
    version_id TEXT NOT NULL,
    source TEXT NOT NULL,
    needs_retry BIGINT NOT NULL DEFAULT 0,
    version BYTEA NOT NULL -- Version
);
CREATE INDEX objects_by_source ON objects (source, needs_retry);

-- A row for each plan or log in an object. Compaction keeps the row and clears `record`.
CREATE TABLE plans (
    id BIGINT PRIMARY KEY, -- `object_id` plus its position in the object
    object_id BIGINT NOT NULL,
    url TEXT NOT NULL,
    source TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    sequence BIGINT NOT NULL,
    serial BIGINT, -- of the state that it was made on
    change_count BIGINT NOT NULL,
    -- Hashes of the URL up to the first dot of its name, and up to its last slash.
    stem_id BIGINT NOT NULL,
    directory_id BIGINT NOT NULL,
    workspace_id BIGINT,
    unlinked_reason TEXT,
    needs_link BIGINT NOT NULL DEFAULT 1,
    -- It is linked again until then, because states that are read later can change the result.
    provisional_until BIGINT NOT NULL,
    -- Its link rests on a setting, its backend or its content, and so is evidence for the files beside it.
    is_certain BIGINT NOT NULL DEFAULT 0,
    was_compacted BIGINT NOT NULL DEFAULT 0,
    -- It was first linked after its run was compacted.
    is_late BIGINT NOT NULL DEFAULT 0,
    match_keys BYTEA, -- PlanMatchKeys
    record BYTEA -- PlanRecord
);
CREATE INDEX plans_by_workspace ON plans (workspace_id, created_at) WHERE workspace_id IS NOT NULL;
CREATE INDEX plans_by_object ON plans (object_id);
CREATE INDEX plans_by_stem ON plans (stem_id, workspace_id);
CREATE INDEX plans_by_directory ON plans (directory_id, workspace_id);
CREATE INDEX plans_provisional ON plans (provisional_until) WHERE match_keys IS NOT NULL;
CREATE INDEX plans_unlinked ON plans (created_at) WHERE workspace_id IS NULL AND record IS NOT NULL;
CREATE INDEX plans_to_link ON plans (source) WHERE needs_link = 1;
CREATE INDEX plans_late ON plans (workspace_id) WHERE is_late = 1;

-- The workspaces whose states have held each lineage or instance fingerprint.
CREATE TABLE link_index (
    match_key BIGINT NOT NULL,
    workspace_id BIGINT NOT NULL REFERENCES workspaces ON DELETE CASCADE,
    PRIMARY KEY (match_key, workspace_id)
);
CREATE INDEX link_index_by_workspace ON link_index (workspace_id);

-- Fingerprints of the cloud ids that a workspace has changed lately, which reveal two owners of one object.
CREATE TABLE changed_objects (
    workspace_id BIGINT NOT NULL REFERENCES workspaces ON DELETE CASCADE,
    fingerprint BIGINT NOT NULL,
    lineage TEXT NOT NULL,
    first_at BIGINT NOT NULL,
    last_at BIGINT NOT NULL,
    updated_at BIGINT NOT NULL,
    PRIMARY KEY (workspace_id, fingerprint)
);
CREATE INDEX changed_objects_by_fingerprint ON changed_objects (fingerprint);
CREATE INDEX changed_objects_by_time ON changed_objects (updated_at);

-- Another workspace that changes the same cloud object.
CREATE TABLE co_owners (
    workspace_id BIGINT NOT NULL REFERENCES workspaces ON DELETE CASCADE,
    fingerprint BIGINT NOT NULL,
    other_state TEXT NOT NULL,
    PRIMARY KEY (workspace_id, fingerprint)
);

-- The reports that were sent, by the end of their period. A channel's first row only marks its start.
CREATE TABLE deliveries (
    channel TEXT NOT NULL,
    period BIGINT NOT NULL,
    sent_at BIGINT NOT NULL,
    is_start BIGINT NOT NULL,
    PRIMARY KEY (channel, period)
);
