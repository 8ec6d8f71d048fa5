-- The read model: the result of each workspace's analysis, as rows. Every output is a query on these tables.
-- One text for Postgres and SQLite. Times are Unix milliseconds, and booleans are 0 or 1.
-- `workspace_id` is a hash of the state URL (`WorkspaceId`). Only the views are a public interface: see docs/sql.md.

CREATE TABLE workspace_summaries (
    workspace_id BIGINT PRIMARY KEY,
    state TEXT NOT NULL,
    lineage TEXT,
    serial BIGINT,
    deleted BIGINT NOT NULL,
    runs BIGINT NOT NULL,
    runs_with_plans BIGINT NOT NULL,
    skipped_runs BIGINT NOT NULL,
    replacements BIGINT NOT NULL,
    unconfirmed_replacements BIGINT NOT NULL,
    instances BIGINT,
    traceless_instances BIGINT NOT NULL,
    history_from BIGINT,
    last_run_at BIGINT,
    has_locks BIGINT NOT NULL,
    -- The lock that is held now. All three are NULL if there is none.
    lock_holder TEXT,
    lock_operation TEXT,
    locked_at BIGINT,
    -- The number of its resources that have a replacement or an open finding.
    churning_resources BIGINT NOT NULL,
    -- The maximum of its resources' `in_fault_until`.
    in_fault_until BIGINT NOT NULL,
    -- A stored record of the resources that an open fault may include, without the details that no fleet-wide output
    -- shows. It repeats `resource_summaries`, so that a scrape decodes one short record for each workspace.
    open_fault_resources BYTEA NOT NULL,
    -- A JSON array of [object, message] pairs, or NULL if there is no notice.
    notices TEXT,
    -- 12 bytes for each run, oldest first: its end in Unix seconds (i64) and its replacement count (u32), both
    -- little-endian. Unlike `runs`, it includes the recent runs that were compacted.
    activity BYTEA NOT NULL
);

-- Each resource with a replacement, or with a finding now or in the past.
CREATE TABLE resource_summaries (
    workspace_id BIGINT NOT NULL,
    -- Its position among the resources of its workspace, which are sorted by address.
    resource_index BIGINT NOT NULL,
    address TEXT NOT NULL,
    -- Indexed in place of `address`, which can exceed the size limit of a Postgres index entry.
    address_hash BIGINT NOT NULL,
    type TEXT NOT NULL,
    replacements BIGINT NOT NULL,
    unconfirmed_replacements BIGINT NOT NULL,
    streak BIGINT NOT NULL,
    -- The open findings, separated by commas.
    findings TEXT NOT NULL,
    cause TEXT,
    intended BIGINT NOT NULL,
    last_replaced_at BIGINT,
    last_replaced_by TEXT,
    -- No fault that holds after this time includes the resource. The maximum BIGINT while an open fault may.
    in_fault_until BIGINT NOT NULL,
    -- The whole resource, in the stored record format.
    record BYTEA NOT NULL,
    PRIMARY KEY (workspace_id, resource_index)
);
CREATE INDEX resource_summaries_by_address ON resource_summaries (address_hash);

CREATE TABLE resource_findings (
    workspace_id BIGINT NOT NULL,
    resource_index BIGINT NOT NULL,
    kind TEXT NOT NULL,
    cause TEXT,
    started_at BIGINT NOT NULL,
    ended_at BIGINT
);
CREATE INDEX resource_findings_by_workspace ON resource_findings (workspace_id);

-- Maps the key in an event to its resource. A key survives a move to another address, so a move rewrites no event.
-- A resource that moved to the address of an earlier one has both keys.
CREATE TABLE resource_keys (
    workspace_id BIGINT NOT NULL,
    resource_key BIGINT NOT NULL,
    resource_index BIGINT NOT NULL,
    PRIMARY KEY (workspace_id, resource_key)
);

-- The runs that retention keeps.
CREATE TABLE runs (
    workspace_id BIGINT NOT NULL,
    run BIGINT NOT NULL,
    started_at BIGINT NOT NULL,
    ended_at BIGINT NOT NULL,
    who TEXT,
    replacements BIGINT NOT NULL,
    plan_url TEXT,
    matches_plan BIGINT NOT NULL,
    -- The outcome of each resource that has no event in this run, coded as in `run_events`.
    default_outcome BIGINT NOT NULL,
    -- A JSON array of the distinct lists of changed attribute paths among its events.
    path_lists TEXT NOT NULL,
    -- A hash of the run and its events. A run whose digest is unchanged is not written again.
    digest BIGINT NOT NULL,
    PRIMARY KEY (workspace_id, run)
);

CREATE TABLE run_events (
    workspace_id BIGINT NOT NULL,
    run BIGINT NOT NULL,
    resource_key BIGINT NOT NULL,
    -- 0 replaced, 1 updated, 2 untouched, 3 skipped, 4 planned (an unconfirmed replacement).
    outcome BIGINT NOT NULL,
    -- An index into `runs.path_lists`.
    path_list BIGINT NOT NULL
);
CREATE INDEX run_events_by_run ON run_events (workspace_id, run);

CREATE VIEW resource_replacements AS
SELECT w.state, r.address, r.type, r.replacements, r.streak, r.findings, r.cause, r.intended = 1 AS intended,
       r.last_replaced_at / 1000 AS last_replaced_unix, r.last_replaced_by, r.unconfirmed_replacements
FROM resource_summaries r
JOIN workspace_summaries w ON w.workspace_id = r.workspace_id
WHERE r.replacements > 0 OR r.unconfirmed_replacements > 0 OR r.findings <> '';

CREATE VIEW workspace_runs AS
SELECT w.state, n.run, n.started_at / 1000 AS started_unix, n.ended_at / 1000 AS ended_unix, n.who, n.replacements
FROM runs n
JOIN workspace_summaries w ON w.workspace_id = n.workspace_id;

CREATE VIEW replacement_events AS
SELECT w.state, r.address, r.type, n.run, n.ended_at / 1000 AS replaced_unix, n.who AS replaced_by
FROM runs n
JOIN workspace_summaries w ON w.workspace_id = n.workspace_id
JOIN run_events e ON e.workspace_id = n.workspace_id AND e.run = n.run
JOIN resource_keys k ON k.workspace_id = e.workspace_id AND k.resource_key = e.resource_key
JOIN resource_summaries r ON r.workspace_id = k.workspace_id AND r.resource_index = k.resource_index
WHERE e.outcome = 0;

CREATE VIEW finding_intervals AS
SELECT w.state, r.address, f.kind, f.cause, f.started_at / 1000 AS started_unix, f.ended_at / 1000 AS ended_unix
FROM resource_findings f
JOIN workspace_summaries w ON w.workspace_id = f.workspace_id
JOIN resource_summaries r ON r.workspace_id = f.workspace_id AND r.resource_index = f.resource_index;
