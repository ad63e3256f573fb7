-- Packed and archived documents, and what a retention pass leaves for the next if it is killed.

CREATE TABLE raw.archives (
    id       integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    -- A folder or s3://BUCKET/PREFIX.
    location text NOT NULL UNIQUE
);

-- A pack never changes. It holds the document of each listed transaction that is compacted or archived
-- and whose pack_id names it; its other entries are dead.
CREATE TABLE raw.packs (
    id              bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    first_slot      bigint NOT NULL,
    first_arrival   timestamptz NOT NULL,
    size_bytes      bigint NOT NULL,
    -- Both null while the pack is in raw.pack_bodies.
    archive_id      integer REFERENCES raw.archives,
    file_name       text,
    -- Worth joining with others.
    is_small        boolean NOT NULL,
    -- Has dead entries, and is to be written again without them.
    is_stale        boolean NOT NULL,
    transaction_ids bigint[] NOT NULL
);
ALTER TABLE raw.packs ALTER transaction_ids SET COMPRESSION lz4, ALTER transaction_ids SET STATISTICS 0;
CREATE INDEX ON raw.packs ((archive_id IS NOT NULL), first_slot, id);
CREATE INDEX ON raw.packs (first_slot, id) WHERE is_stale OR is_small;

CREATE TABLE raw.pack_bodies (
    -- The pack's first slot.
    slot    bigint NOT NULL,
    pack_id bigint NOT NULL,
    body    bytea NOT NULL,
    PRIMARY KEY (slot, pack_id)
) PARTITION BY RANGE (slot);
ALTER TABLE raw.pack_bodies ALTER body SET STORAGE EXTERNAL;
COMMENT ON TABLE raw.pack_bodies IS 'Partitioned by slot. The packs that are not archived.';

-- Archive files that no pack names: those being written, and those of packs that have gone.
CREATE TABLE ops.loose_files (
    archive_id integer NOT NULL REFERENCES raw.archives,
    file_name  text NOT NULL,
    PRIMARY KEY (archive_id, file_name)
);

-- Buckets of core.address_index that list transactions whose core rows have gone.
CREATE TABLE ops.stale_buckets (slot bigint PRIMARY KEY);

-- The highest stored slot, or -1, at some past instants. What arrived by then is no higher, which lets a rule
-- by age pass over newer slots without an index on the time of arrival.
CREATE TABLE ops.slot_marks (
    marked_at timestamptz PRIMARY KEY DEFAULT now(),
    max_slot  bigint NOT NULL
);

-- Sightings that must be merged with a document in an archive that is away.
CREATE TABLE ops.deferred_sightings (
    id        bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    signature text COLLATE "C" NOT NULL,
    -- A bus batch of this one sighting.
    payload   bytea NOT NULL
);
CREATE INDEX ON ops.deferred_sightings (signature);

-- An SQL expression for the bytes that a row of `relation` takes as it is stored, indexes aside.
CREATE FUNCTION ops.stored_size_expression(relation regclass) RETURNS text
LANGUAGE sql STABLE
RETURN (
    SELECT '28 + ' || string_agg(format('coalesce(pg_column_size(%I), 0)', attname), ' + ')
    FROM pg_attribute
    WHERE attrelid = relation AND attnum > 0 AND NOT attisdropped
);
