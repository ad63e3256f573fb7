-- The store's identity, its partitions, and the state that lets any process die at any time.

CREATE SCHEMA ops;
CREATE SCHEMA raw;
CREATE SCHEMA core;
-- Holds the slot partitions of raw and core, so that those two list only what people query.
CREATE SCHEMA parts;

CREATE TABLE ops.store (
    only_row        boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    id              uuid NOT NULL DEFAULT gen_random_uuid(),
    network         text NOT NULL,
    genesis_hash    text NOT NULL,
    -- A whole number of address index buckets, so that no bucket straddles two partitions.
    partition_slots bigint NOT NULL CHECK (partition_slots > 0 AND partition_slots % 1024 = 0),
    -- What was last asked of the streams, so that whoever finds them lost makes them alike.
    stream_bytes    bigint CHECK (stream_bytes > 0),
    stream_replicas bigint CHECK (stream_replicas > 0),
    created_at      timestamptz NOT NULL DEFAULT now()
);

-- Gives each partitioned table of a schema its partition that starts at first_slot.
-- Attaching a finished table, unlike CREATE TABLE ... PARTITION OF, blocks no reader or writer.
CREATE FUNCTION ops.ensure_partitions(of_schema text, first_slot bigint) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    parent record;
    bulky name;
BEGIN
    FOR parent IN
        SELECT c.oid::regclass AS name, format('%s_%s_%s', of_schema, c.relname, first_slot) AS part
        FROM pg_partitioned_table p
        JOIN pg_class c ON c.oid = p.partrelid
        WHERE c.relnamespace = of_schema::regnamespace
        ORDER BY c.relname
    LOOP
        -- First, because every commit comes this way and the next check is slow.
        CONTINUE WHEN to_regclass('parts.' || quote_ident(parent.part)) IS NOT NULL;
        CONTINUE WHEN coalesce(obj_description(parent.name, 'pg_class'), '') NOT LIKE 'Partitioned by slot.%';
        EXECUTE format('LOCK TABLE ONLY %s IN SHARE UPDATE EXCLUSIVE MODE', parent.name);
        CONTINUE WHEN EXISTS (
            SELECT FROM pg_class WHERE relnamespace = 'parts'::regnamespace AND relname = parent.part::name
        );
        EXECUTE format(
            'CREATE TABLE parts.%I (LIKE %s INCLUDING ALL EXCLUDING COMMENTS) %s',
            parent.part,
            parent.name,
            -- Rows arrive compact, so only one that fits in no page is worth compressing. Long lists of ids shrink.
            CASE WHEN parent.name::text = 'core.address_index' THEN '' ELSE 'WITH (toast_tuple_target = 8160)' END
        );
        -- Statistics of these are slow to gather, and no plan needs them.
        FOR bulky IN
            SELECT attname FROM pg_attribute
            WHERE attrelid = parent.name AND NOT attisdropped AND (attndims > 0 OR atttypid = 'bytea'::regtype)
        LOOP
            EXECUTE format('ALTER TABLE parts.%I ALTER %I SET STATISTICS 0', parent.part, bulky);
        END LOOP;
        EXECUTE format(
            'ALTER TABLE %s ATTACH PARTITION parts.%I FOR VALUES FROM (%s) TO (%s)',
            parent.name,
            parent.part,
            first_slot,
            first_slot + (SELECT partition_slots FROM ops.store)
        );
    END LOOP;
END
$$;

-- Committed with a batch's rows. Its producer sends the batch again until it finds this.
CREATE TABLE ops.receipts (
    producer        uuid NOT NULL,
    sequence        bigint NOT NULL,
    inserted        bigint NOT NULL DEFAULT 0,
    already_present bigint NOT NULL DEFAULT 0,
    enriched        bigint NOT NULL DEFAULT 0,
    conflicts       bigint NOT NULL DEFAULT 0,
    purged          bigint NOT NULL DEFAULT 0,
    -- Records that became dead letters, and transactions that could not be extracted.
    failed          bigint NOT NULL DEFAULT 0,
    -- Records that wait in ops.deferred_sightings.
    deferred        bigint NOT NULL DEFAULT 0,
    created_at      timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (producer, sequence)
);

-- The `received` transactions of each batch; a row goes in the commit that extracts them.
-- It stands in for an index on processing_state, which would make each state change rewrite every index.
CREATE TABLE ops.extraction_queue (
    id              bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    producer        uuid,
    sequence        bigint,
    transaction_ids bigint[] NOT NULL,
    created_at      timestamptz NOT NULL DEFAULT now()
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000);
ALTER TABLE ops.extraction_queue ALTER transaction_ids SET COMPRESSION lz4;
CREATE INDEX ON ops.extraction_queue (producer, sequence);

-- The fence rises with each new holder, so a holder that was paused past its term can write nothing.
CREATE TABLE ops.leases (
    name       text PRIMARY KEY,
    fence      bigint NOT NULL,
    expires_at timestamptz NOT NULL
);

CREATE TABLE ops.dead_letters (
    id         bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    -- The subject that the work came from, and that a retry sends it to.
    lane       text NOT NULL,
    signature  text COLLATE "C",
    slot       bigint,
    error_code text NOT NULL,
    reason     text NOT NULL,
    -- A bus message that holds just this work.
    payload    bytea NOT NULL,
    -- Null while it needs a person. Its slot stays a gap until its transaction is stored.
    resolution text CHECK (resolution IN ('discarded', 'stored')),
    created_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX ON ops.dead_letters (signature);
CREATE INDEX ON ops.dead_letters (id) WHERE resolution IS DISTINCT FROM 'stored';

-- The latest snapshot of each running service.
CREATE TABLE ops.instances (
    process  uuid NOT NULL,
    role     text NOT NULL,
    snapshot jsonb NOT NULL,
    seen_at  timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (process, role)
);
