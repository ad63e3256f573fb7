-- One canonical document per signature, and every sighting of it.
-- There are no foreign keys: they would double the cost of writing, and `slotkeep verify` checks the links.

-- The part that changes, kept narrow and apart from the document. Half of each page is left free
-- so that the state change after extraction stays in its page and touches no index.
CREATE TABLE raw.transactions (
    id               bigint GENERATED ALWAYS AS IDENTITY (CACHE 1024) PRIMARY KEY,
    slot             bigint NOT NULL,
    created_at       timestamptz NOT NULL DEFAULT now(),
    updated_at       timestamptz NOT NULL DEFAULT now(),
    tx_index         integer,
    format_version   smallint NOT NULL,
    -- Whether fetching it again could add nothing.
    is_complete      boolean NOT NULL,
    signature        text COLLATE "C" NOT NULL UNIQUE,
    content_hash     bytea NOT NULL,
    retention_state  text NOT NULL DEFAULT 'full'
        CHECK (retention_state IN ('full', 'compacted', 'archived', 'purged')),
    processing_state text NOT NULL DEFAULT 'received'
        CHECK (processing_state IN ('received', 'core_extracted', 'decoded', 'materialized', 'failed')),
    lifecycle_reason text,
    -- The pack that holds its document, or that held the one before an enrichment.
    pack_id          bigint
) WITH (fillfactor = 50);
CREATE INDEX ON raw.transactions (slot);

CREATE TABLE raw.documents (
    slot           bigint NOT NULL,
    transaction_id bigint NOT NULL,
    body           bytea NOT NULL,
    PRIMARY KEY (slot, transaction_id)
) PARTITION BY RANGE (slot);
ALTER TABLE raw.documents ALTER body SET STORAGE MAIN, ALTER body SET COMPRESSION lz4;
COMMENT ON TABLE raw.documents IS 'Partitioned by slot. The compressed canonical documents.';

CREATE TABLE raw.slots (
    slot        bigint PRIMARY KEY,
    parent_slot bigint,
    block_time  timestamptz
);
CREATE INDEX ON raw.slots (block_time);

-- What many observations share.
CREATE TABLE raw.provenances (
    -- The leading bytes of a hash of the other columns, so that writers need not look it up.
    id                 bigint PRIMARY KEY,
    provider           text NOT NULL,
    endpoint_code      text NOT NULL,
    protocol           text NOT NULL,
    acquisition_method text NOT NULL,
    origin             text NOT NULL CHECK (origin IN ('live', 'backfill', 'replay', 'repair', 'migration')),
    commitment         text CHECK (commitment IN ('confirmed', 'finalized')),
    capture_session_id uuid,
    filter_code        text
);

-- Sightings that agree with a stored transaction, and so need no signature of their own.
CREATE TABLE raw.matched_observations (
    slot                bigint NOT NULL,
    transaction_id      bigint NOT NULL,
    provenance_id       bigint NOT NULL,
    detected_at         timestamptz,
    received_at         timestamptz NOT NULL,
    normalized_at       timestamptz,
    persisted_at        timestamptz NOT NULL DEFAULT now(),
    observation_key     uuid NOT NULL,
    payload_size_bytes  integer,
    source_payload_hash bytea,
    -- inserted, already_present or enriched
    status              text NOT NULL,
    PRIMARY KEY (slot, transaction_id, observation_key)
) PARTITION BY RANGE (slot);
COMMENT ON TABLE raw.matched_observations IS 'Partitioned by slot. Read it through raw.observations.';

CREATE TABLE raw.unmatched_observations (
    observation_key     uuid PRIMARY KEY,
    transaction_id      bigint,
    signature           text COLLATE "C" NOT NULL,
    slot                bigint,
    provenance_id       bigint NOT NULL,
    detected_at         timestamptz,
    received_at         timestamptz NOT NULL,
    normalized_at       timestamptz,
    persisted_at        timestamptz NOT NULL DEFAULT now(),
    payload_size_bytes  integer,
    source_payload_hash bytea,
    status              text NOT NULL CHECK (status IN ('conflict', 'missing', 'error')),
    error_code          text,
    error_message       text
);
CREATE INDEX ON raw.unmatched_observations (signature);
CREATE INDEX ON raw.unmatched_observations (slot);

CREATE VIEW raw.observations AS
SELECT o.observation_key, o.transaction_id AS raw_transaction_id, t.signature, o.slot,
       p.provider, p.endpoint_code, p.protocol, p.acquisition_method, p.origin, p.commitment,
       p.capture_session_id, p.filter_code,
       o.detected_at, o.received_at, o.normalized_at, o.persisted_at,
       o.payload_size_bytes, o.source_payload_hash,
       o.status, NULL::text AS error_code, NULL::text AS error_message
FROM raw.matched_observations o
LEFT JOIN raw.transactions t ON t.id = o.transaction_id AND t.slot = o.slot
LEFT JOIN raw.provenances p ON p.id = o.provenance_id
UNION ALL
SELECT o.observation_key, o.transaction_id, o.signature, o.slot,
       p.provider, p.endpoint_code, p.protocol, p.acquisition_method, p.origin, p.commitment,
       p.capture_session_id, p.filter_code,
       o.detected_at, o.received_at, o.normalized_at, o.persisted_at,
       o.payload_size_bytes, o.source_payload_hash,
       o.status, o.error_code, o.error_message
FROM raw.unmatched_observations o
LEFT JOIN raw.provenances p ON p.id = o.provenance_id;

-- What arrived and contradicts the store, kept whole. Only a person replaces the stored side,
-- which then gets a row of its own here.
CREATE TABLE raw.conflicts (
    id                 bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    -- Both null when the conflict is over a slot's block time.
    raw_transaction_id bigint,
    signature          text COLLATE "C",
    field              text NOT NULL,
    -- The rest describes the side that arrived, or was displaced.
    slot               bigint NOT NULL,
    tx_index           integer,
    block_time         timestamptz,
    content_hash       bytea,
    body               bytea,
    observation_keys   uuid[] NOT NULL DEFAULT '{}',
    created_at         timestamptz NOT NULL DEFAULT now(),
    -- What became of this side; null while the conflict is open.
    resolution         text CHECK (resolution IN ('rejected', 'taken', 'displaced')),
    resolved_at        timestamptz,
    UNIQUE NULLS NOT DISTINCT (signature, field, slot, tx_index, block_time, content_hash)
);

-- Logs and cost counters may differ between honest nodes. The merge picks one side by a fixed rule,
-- and the other is kept here.
CREATE TABLE raw.disagreements (
    raw_transaction_id bigint NOT NULL,
    content_hash       bytea NOT NULL,
    field              text NOT NULL,
    body               bytea NOT NULL,
    created_at         timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (raw_transaction_id, content_hash)
);
