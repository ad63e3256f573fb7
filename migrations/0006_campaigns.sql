-- Replay campaigns, and the messages of the `extracted` feed that are not published yet.

CREATE TABLE ops.campaigns (
    id                   text PRIMARY KEY,
    processor_id         smallint NOT NULL,
    -- With its defaults filled in. Null if it was rejected.
    request              jsonb,
    state                text NOT NULL CHECK (state IN ('running', 'finished', 'cancelled', 'rejected')),
    reason               text,
    cancelled            boolean NOT NULL DEFAULT false,

    selected             bigint NOT NULL DEFAULT 0,
    started              bigint NOT NULL DEFAULT 0,
    completed            bigint NOT NULL GENERATED ALWAYS AS (skipped + extracted + failed) STORED,
    skipped              bigint NOT NULL DEFAULT 0,
    extracted            bigint NOT NULL DEFAULT 0,
    failed               bigint NOT NULL DEFAULT 0,
    cancelled_candidates bigint NOT NULL DEFAULT 0,
    not_started          bigint NOT NULL DEFAULT 0,
    -- Those of skipped and failed whose document was purged.
    unavailable          bigint NOT NULL DEFAULT 0,
    -- Listed signatures that are not stored, and the first thousand of them.
    missing              bigint NOT NULL DEFAULT 0,
    missing_signatures   text[] NOT NULL DEFAULT '{}',

    -- Selection goes on from next_slot, and ends at last_slot.
    next_slot            bigint,
    last_slot            bigint,
    selecting            boolean NOT NULL GENERATED ALWAYS AS (next_slot IS NOT NULL) STORED,
    -- Chunks are numbered from 0, and admitted in that order.
    chunks               bigint NOT NULL DEFAULT 0,
    chunks_admitted      bigint NOT NULL DEFAULT 0,
    chunks_in_flight     bigint NOT NULL DEFAULT 0,
    -- After a chunk has met an archive that is away: when to go on, and why, until a chunk completes.
    retry_at             timestamptz NOT NULL DEFAULT '-infinity',
    archive_outage       text,

    -- Whether the latest change, and whether any at all, has been published as an event.
    announced            boolean NOT NULL DEFAULT false,
    ever_announced       boolean NOT NULL DEFAULT false,
    created_at           timestamptz NOT NULL DEFAULT now(),
    updated_at           timestamptz NOT NULL DEFAULT now(),
    ended_at             timestamptz,

    CHECK (completed + cancelled_candidates <= started AND started <= selected),
    CHECK (state = 'running' OR selected = completed + cancelled_candidates + not_started)
);
CREATE INDEX ON ops.campaigns (id) WHERE state = 'running';
CREATE INDEX ON ops.campaigns (id) WHERE NOT announced;

-- The candidates that wait. A worker holds a row's lock while it works, and the row goes in the same commit.
CREATE TABLE ops.campaign_chunks (
    campaign_id     text NOT NULL,
    number          bigint NOT NULL,
    transaction_ids bigint[] NOT NULL,
    PRIMARY KEY (campaign_id, number)
);
ALTER TABLE ops.campaign_chunks ALTER transaction_ids SET COMPRESSION lz4;

-- The signatures that a request lists, until they have been looked up.
CREATE TABLE ops.campaign_lists (
    campaign_id text NOT NULL,
    digest      text NOT NULL,
    part        integer NOT NULL,
    signatures  text[] COLLATE "C" NOT NULL,
    created_at  timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (campaign_id, digest, part)
);
ALTER TABLE ops.campaign_lists ALTER signatures SET STORAGE EXTERNAL;

-- A row commits with the core rows that it tells of, and goes once the stream has it.
CREATE TABLE ops.feed_outbox (
    id      bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    message bytea NOT NULL
) WITH (
    autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000,
    toast.autovacuum_vacuum_scale_factor = 0, toast.autovacuum_vacuum_threshold = 5000
);
-- Signatures and hashes do not compress.
ALTER TABLE ops.feed_outbox ALTER message SET STORAGE EXTERNAL;
